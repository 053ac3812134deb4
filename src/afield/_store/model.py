"""A saved model: `model.json` says what it is, and `model.safetensors` holds its weights."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from afield._arrays import Array, unit_rows
from afield._errors import UserError, suggest
from afield._files import damaged
from afield._linear import Linear
from afield._store import formats
from afield._store.architecture import Architecture
from afield._store.card import SOURCES, Card, SiteCard
from afield._store.run_folder import CARD, WEIGHTS
from afield._store.state import (
    AdaptationState,
    Density,
    Domain,
    Router,
    SiteState,
    StateReader,
    flattened,
    short_checksum,
)
from afield._store.tensors import read_tensors, write_tensors

Tensors = Mapping[str, Array]
_BACKBONE = "backbone."
_EPSILON, _LEAK = 1e-5, 0.01  # torch's, for BatchNorm and LeakyReLU


class Neck(NamedTuple):
    """The layers between the encoder and the head, as the training loop left them."""

    architecture: Architecture
    tensors: Tensors = {}

    @property
    def width(self) -> int:
        """Of the embedding."""
        return [self.architecture.width, *self.architecture.neck][-1]

    def embedding(self, features: Array) -> Array:
        """Rows of unit length, for matching by cosine."""
        return unit_rows(self._before_hidden_layers(features))

    def rows(self, features: Array) -> Array:
        """What reaches the head."""
        rows = self._before_hidden_layers(features)
        for index in range(0, self.architecture.last_layer, 2):
            rows = _layer(self.tensors, index).logits(rows).clip(min=0)
        return rows

    def _before_hidden_layers(self, features: Array) -> Array:
        shape = self.architecture
        rows = unit_rows(features) * shape.width**0.5 if shape.normalize else features
        for index in range(0, 3 * len(shape.neck), 3):
            rows = self._standardized(rows @ self.tensors[f"neck.{index}.weight"].T, index + 1)
            rows = np.maximum(rows, _LEAK * rows)
        return self._standardized(rows, 3 * len(shape.neck)) if shape.standardize else rows

    def _standardized(self, rows: Array, index: int) -> Array:
        names = ("running_mean", "running_var", "weight", "bias")
        mean, variance, weight, bias = (self.tensors[f"neck.{index}.{name}"] for name in names)
        standardized: Array = (rows - mean) * (weight / np.sqrt(variance + _EPSILON)) + bias
        return standardized


class SiteHead(NamedTuple):
    card: SiteCard
    head: Linear
    state: SiteState | None


class FittedModel(NamedTuple):
    """All of a model but its encoder.

    It has a head for each site, and usually one for its sources. `card`, `head` and `site` are of
    one of them, which `at` chooses.
    """

    card: Card
    neck: Neck
    head: Linear
    state: AdaptationState = AdaptationState()
    site: SiteState | None = None  # None for the sources' head
    others: tuple[SiteHead, ...] = ()
    router: Router | None = None  # with none, every image gets this head

    @property
    def heads(self) -> list[SiteHead]:
        return [*self.others, SiteHead(self.card.of_site, self.head, self.site)]

    @property
    def names(self) -> list[str]:
        return [own.card.site for own in self.heads]

    @property
    def sites(self) -> dict[str, SiteState]:
        return {own.card.site: own.state for own in self.heads if own.state}

    @property
    def in_use(self) -> list["FittedModel"]:
        """A model with one head, for each head that an image can get."""
        return [*map(self.at, self.names)] if self.router else [self]

    @property
    def outputs(self) -> int:
        """How many of its labels have a probability, at any site that is in use."""
        return max(own.card.architecture.outputs for own in self.in_use)

    @property
    def domains(self) -> dict[str, Domain]:
        """The newest site first, and the sources last. Each has a density."""
        every = {k: Domain(own.densities, own.plain) for k, own in reversed(self.sites.items())}
        every[SOURCES] = Domain(self.state.sources, self.state.plain)
        return {name: own for name, own in every.items() if own.densities}

    @property
    def densities(self) -> list[Density]:
        return [density for own in self.domains.values() for density in own.densities]

    def routes(self, rows: Array) -> Array:
        """For each row, the index in `in_use` of the head that suits it."""
        return self.router.routes(rows) if self.router else np.zeros(len(rows), int)

    def learnt_among(self, digests: Iterable[str]) -> set[str]:
        """The images whose labels any of its heads has learnt."""
        learnt = frozenset[int]().union(*(own.learnt for own in self.sites.values()))
        return {digest for digest in digests if learnt and short_checksum(digest) in learnt}

    def at(self, site: str) -> "FittedModel":
        if site not in self.names:
            raise UserError(f"The model has no site '{site}'. {suggest(site, self.names)}")
        return self.with_site(self.heads[self.names.index(site)])

    def with_site(self, own: SiteHead) -> "FittedModel":
        """With that as its head, beside those of other sites."""
        spare = len(own.head.bias) - len(self.card.classes)
        shape = {"outputs": len(self.card.classes) + bool(spare), "unknown_parts": max(spare, 1)}
        others = tuple(other for other in self.heads if other.card.site != own.card.site)
        return self._replace(head=own.head, site=own.state, others=others, router=None).updated(
            **dict(own.card), architecture=self.card.architecture.model_copy(update=shape)
        )

    def logits(self, rows: Array) -> Array:
        """Of what the neck gives. `unknown` is not one class, so it is the best of its parts."""
        logits, parts = self.head.logits(rows), self.card.architecture.unknown_parts
        if parts == 1:
            return logits
        return np.hstack([logits[:, :-parts], logits[:, -parts:].max(1, keepdims=True)])

    def layers(self) -> dict[str, Array]:
        """The neck's and the head's tensors, under the names that the network has for them."""
        last = f"head.{self.card.architecture.last_layer}"
        head = {f"{last}.weight": self.head.weight.T, f"{last}.bias": self.head.bias}
        return {name: _narrowed(own) for name, own in {**self.neck.tensors, **head}.items()}

    def updated(self, **card: object) -> "FittedModel":
        return self._replace(card=self.card.model_copy(update=card))


def split_layers(tensors: Tensors, architecture: Architecture) -> tuple[Neck, Linear]:
    """From a network's tensors."""
    last = architecture.last_layer
    kept = {
        name: own
        for name, own in tensors.items()
        if name.startswith(("neck.", "head.")) and not name.startswith(f"head.{last}.")
    }
    return Neck(architecture, kept), _layer(tensors, last)


def save_model(folder: Path, model: FittedModel, backbone: Tensors) -> None:
    parts: dict[str, object] = {"site": model.site and model.site.tensors(), "router": model.router}
    for index, (_, head, site) in enumerate(model.others):
        parts |= {f"other{index}.head": head, f"other{index}": site and site.tensors()}
    state = {k: _narrowed(own) for k, own in (model.state.tensors() | flattened(parts)).items()}
    tensors = {_BACKBONE + name: own for name, own in backbone.items()} | model.layers() | state
    digest = write_tensors(folder / WEIGHTS, tensors, formats.WEIGHTS)
    card = model.updated(weights_digest=digest, other_sites=[own.card for own in model.others]).card
    formats.CARD.write_json(folder / CARD, card.model_dump(mode="json"))


def load_model(folder: Path, card: Card) -> tuple[FittedModel, Tensors]:
    """Also returns the tensors of its backbone."""
    tensors, digest = read_tensors(folder / WEIGHTS, formats.WEIGHTS)
    if digest != card.weights_digest:
        raise UserError(
            f"{folder / WEIGHTS} is not the file that {CARD} was saved with. Copy both again."
        )
    shape = card.architecture
    try:
        if broken := next((k for k, own in tensors.items() if not np.isfinite(own).all()), None):
            raise ValueError(f"{broken} is not finite")
        neck, head = split_layers(tensors, shape)
        stored = StateReader(tensors, _check_shapes(neck, head), len(card.classes))
        model = _with_state(FittedModel(card, neck, head), stored)
    except (KeyError, ValueError, TypeError) as error:
        raise damaged(folder / CARD, f"it does not fit {WEIGHTS}: {error}") from None
    return model, {k[len(_BACKBONE) :]: v for k, v in tensors.items() if k.startswith(_BACKBONE)}


def _with_state(model: FittedModel, stored: StateReader) -> FittedModel:
    others = tuple(
        SiteHead(card, stored.head(f"other{index}.head"), stored.site(f"other{index}"))
        for index, card in enumerate(model.card.other_sites)
    )
    if any((len(h.bias) > stored.classes) != (c.unknown.kind == "output") for c, h, _ in others):
        raise ValueError("the classes do not match a site's outputs")
    site = stored.site("site")
    return model._replace(
        state=stored.state(), site=site, others=others, router=stored.router(len(others) + 1)
    ).updated(site=model.card.site if site else SOURCES)


def _check_shapes(neck: Neck, head: Linear) -> int:
    """Returns the width of the rows that reach the head."""
    shape = neck.architecture
    wanted: dict[str, list[int]] = {}
    widths = [shape.width, *shape.neck, *shape.head]
    norms = {3 * index + 1: units for index, units in enumerate(shape.neck)}
    norms |= {3 * len(shape.neck): widths[len(shape.neck)]} if shape.standardize else {}
    for index, units in norms.items():
        names = ("running_mean", "running_var", "weight", "bias")
        wanted |= {f"neck.{index}.{name}": [units] for name in names}
        wanted[f"neck.{index}.num_batches_tracked"] = []
        if (neck.tensors[f"neck.{index}.running_var"] < 0).any():
            raise ValueError("a variance is negative")
    for index, units in enumerate(shape.neck):
        wanted[f"neck.{3 * index}.weight"] = [units, widths[index]]
    for index, units in enumerate(shape.head):
        wanted[f"head.{2 * index}.weight"] = [units, widths[len(shape.neck) + index]]
        wanted[f"head.{2 * index}.bias"] = [units]
    last = (widths[-1], shape.outputs + shape.unknown_parts - 1)
    found = {name: list(own.shape) for name, own in neck.tensors.items()}
    if found != wanted or (head.weight.shape, head.bias.shape) != (last, last[1:]):
        raise ValueError("its layers have other shapes")
    return last[0]


def _layer(tensors: Tensors, index: int) -> Linear:
    return Linear(tensors[f"head.{index}.weight"].T, tensors[f"head.{index}.bias"])


def _narrowed(array: Array) -> Array:
    return np.asarray(array, np.float32 if array.dtype.kind == "f" else None)
