"""The class proportions that a user expects in a target, which are taken as rough."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import TypeAdapter, ValidationError

from afield._arrays import Array
from afield._errors import UserError
from afield._heads.self_training import logit_deviation, prior_bias
from afield._linear import Linear
from afield._names import by_class

_LEAST, _SLACK = 1e-4, 0.1  # of a class; and by how much all together may miss 1
_SHARPNESS, _PULL = 3.0, 4.0
_SHARES = TypeAdapter(dict[str, float], config={"coerce_numbers_to_str": True})


def as_priors(given: object) -> dict[str, float]:
    """Of an argument in Python."""
    try:
        return _SHARES.validate_python(given or {})
    except ValidationError:
        raise UserError('priors takes classes and their shares, as in {"cracked": 0.02}.') from None


def checked(priors: Mapping[str, float], classes: Sequence[str], is_open: bool) -> dict[str, float]:
    """With each class as the model spells it."""
    if priors and is_open:
        raise UserError("--priors is for a model that cannot answer 'unknown'. Leave it out.")
    named = {name: float(share) for name, share in by_class(priors, classes, "--priors").items()}
    for name, share in named.items():
        if not 0 <= share <= 1:
            raise UserError(f"--priors takes a share from 0 to 1, such as {name}=0.02 for 2%.")
    total, is_every = sum(named.values()), len(named) == len(classes)
    if total > 1 + _SLACK or (is_every and total < 1 - _SLACK):
        raise UserError(f"The class proportions add up to {total:.0%}, and not to 100%. Mend them.")
    return named


def of_every_class(named: Mapping[str, float], classes: Sequence[str], counts: Array) -> Array:
    """Those that are not named share the rest as they do in the sources."""
    given = np.array([named.get(name, 0) for name in classes])
    rest = np.array([name not in named for name in classes]) * counts.clip(min=1)
    shares = (given + rest / max(rest.sum(), 1) * max(1 - given.sum(), 0)).clip(min=_LEAST)
    return np.asarray(shares / shares.sum(), np.float32)


def drawn_towards(head: Linear, rows: Array, priors: Array) -> Linear:
    """Any head, with the biases that bring its predictions on these rows near those proportions."""
    bias = head.bias + bias_towards(head.logits(rows), priors)
    return head._replace(bias=bias.astype(np.float32))


def bias_towards(logits: Array, priors: Array) -> Array:
    middle = logits.mean(0)
    scale = _SHARPNESS / max(logit_deviation(logits - middle), 1e-6)
    return np.asarray(prior_bias(scale * (logits - middle), priors, _PULL) / scale - middle)
