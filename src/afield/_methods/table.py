"""Every method by name, and the rules for a list of them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from afield._errors import UserError, suggest
from afield._methods.base import Method, Needs
from afield._methods.coral import Coral
from afield._methods.dann import Dann
from afield._methods.dsn import Dsn
from afield._methods.fixmatch import FixMatch
from afield._methods.mixstyle import MixStyle
from afield._methods.mmd import Mmd
from afield._methods.neophile import Neophile
from afield._methods.osbp import Osbp
from afield._methods.svb import Svb


class Entry(NamedTuple):
    method: type[Method]
    advice: str


ERM = "erm"  # the empty list
ERM_ADVICE = "Plain training. The baseline that any other method must beat."
TABLE = {
    "mixstyle": Entry(
        MixStyle, "The new place differs in colour, texture or lighting. Costs almost nothing."
    ),
    "neophile": Entry(Neophile, "As mixstyle, with styles beyond those of the sources. Slower."),
    "dsn": Entry(Dsn, "Small images whose background or colour differs in the target."),
    "dann": Entry(Dann, "The target has the same classes, in like shares."),
    "mmd": Entry(Mmd, "As dann, with no critic to train."),
    "coral": Entry(Coral, "The gentlest alignment: means and covariances only."),
    "osbp": Entry(Osbp, "The target also holds classes that no source has."),
    "svb": Entry(Svb, "As osbp, and also aligns the known classes."),
    "fixmatch": Entry(
        FixMatch, "Few labels or a new domain, and many unlabelled images. Add +mixstyle."
    ),
}
Methods = Mapping[str, type[Method]]


def known_methods(own: Iterable[type[Method]] = ()) -> dict[str, type[Method]]:
    """afield's methods and a user's own, which go by their class names in lower case."""
    known = {name: entry.method for name, entry in TABLE.items()}
    for method in own:
        if not (isinstance(method, type) and issubclass(method, Method)):
            raise UserError(f"A method is a name or a subclass of afield.Method, not {method!r}.")
        known[method.__name__.lower()] = method
    return known


def look_up(spec: str, known: Methods) -> dict[str, type[Method]]:
    """The methods of a list such as `fixmatch+mixstyle`, once they are known to combine."""
    names = [name for part in spec.lower().split("+") if (name := part.strip()) != ERM]
    for name in names:
        if name not in known:
            raise UserError(
                f"There is no method '{name}'. {suggest(name, [ERM, *known])} See: afield methods"
            )
        if names.count(name) > 1:
            raise UserError(f"The method '{name}' is listed twice. List it once.")
    for need, what in (
        ("restyles", "restyle the backbone's features"),
        ("replaces_task_loss", "replace the classification loss"),
        ("unknown_output", "train the output for unknown classes"),
    ):
        if len(rivals := [name for name in names if getattr(known[name].needs, need)]) > 1:
            raise UserError(
                f"{rivals[0]} and {rivals[1]} cannot combine, because both {what}. Keep one."
            )
    return {name: known[name] for name in names}


def needs_of(methods: Methods) -> Needs:
    """What any of them needs."""
    return Needs(
        **{
            need: True
            for method in methods.values()
            for need, on in vars(method.needs).items()
            if on
        }
    )


def check_needs(
    methods: Methods, *, target: bool, unlabeled: bool, domains: int, frozen: bool
) -> None:
    for name, method in methods.items():
        needs = method.needs
        if needs.target and not target:
            raise UserError(
                f"{name} adapts to images from where the model will be used. Name them with"
                " --target PATH."
            )
        if needs.second_domain and not target and domains < 2:
            raise UserError(
                f"{name} aligns two domains or more, and there is one. Add --target PATH or a"
                " second source."
            )
        if needs.unlabeled and not (target or unlabeled):
            raise UserError(
                f"{name} learns from unlabelled images. Add --target, --unlabeled or"
                " --labels-per-class."
            )
        if needs.backbone_passes and frozen:
            raise UserError(
                f"{name} runs the backbone at every step, so it cannot use the cached features of"
                " --freeze. Drop one."
            )


def describe(needs: Needs) -> str:
    wants = {
        "--target": needs.target,
        "--target or 2 sources": needs.second_domain,
        "unlabelled images": needs.unlabeled,
        "no --freeze": needs.backbone_passes,
    }
    return ", ".join(want for want, on in wants.items() if on) or "nothing more"
