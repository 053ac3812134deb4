"""A network and its methods as one module, whose call returns a step's losses."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn

from afield._console import log
from afield._errors import UserError
from afield._needs import Needs
from afield._torch_engine.hardware import Hardware
from afield._torch_engine.network import Network
from afield._torch_engine.sites import Restyler, Site, Slot, attach
from afield._training.methods.base import Losses, Method
from afield._training.methods.step import PassInfo, Step
from afield.nn._neophile import consistency_loss
from afield.nn._style import style_of
from afield.nn._triplet import batch_hard_triplet_loss

_ADD_A_NECK = "Add a neck with --set model.neck=256"


class Objective(nn.Module):
    def __init__(
        self,
        network: Network,
        methods: Mapping[str, Method],
        *,
        needs: Needs,
        sites: list[Site],
        hardware: Hardware,
        frozen: bool,
        loss: Callable[[Tensor, Tensor, str], Tensor],
        consistency: Callable[[Tensor, Tensor, float], Tensor] = consistency_loss,
        triplet_weight: float = 0.0,
        stem: Site | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        # A list, since a ModuleDict refuses names such as "train" or "values".
        self.layers, self.methods = nn.ModuleList(methods.values()), dict(methods)
        self.separate_passes = needs.separate_passes
        self._own_task_loss = not needs.replaces_task_loss
        self._hardware, self._frozen, self._loss = hardware, frozen, loss
        self._triplet_weight, self.consistency = triplet_weight, consistency
        trained = [network.neck, network.head] if frozen else [network]
        self._batch_norms = [
            layer
            for part in trained
            for layer in part.modules()
            if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.track_running_stats
        ]
        self._check_network()
        self._restyler = next(
            (method for method in methods.values() if method.needs.restyles), None
        )
        numbered = ({0: stem} if stem else {}) | dict(enumerate(sites, 1))
        self._slot = attach(network.backbone, numbered) if self._restyler else Slot()
        if self._restyler:
            named = (f"{number} = {numbered[number].name}" for number in self._restyler.sites)
            log.info(f"Style sites: {', '.join(named)}")

    def forward(self, step: Step) -> Losses:
        losses = {"task": step.task_loss(step.main.source.logits)} if self._own_task_loss else {}
        if self._triplet_weight:
            triplet = batch_hard_triplet_loss(step.main.source.features, step.source.labels)
            losses["triplet"] = self._triplet_weight * triplet
        for name, method in self.methods.items():
            for term, value in _checked(name, method(step)).items():
                is_task = term == "task" and method.needs.replaces_task_loss
                losses[term if is_task else f"{name}.{term}"] = value
        return losses

    def statistics(self) -> list[Tensor]:
        """The running means and variances of every BatchNorm that trains."""
        skipped = "network.backbone." if self._frozen else "\0"
        return [
            buffer
            for name, buffer in self.named_buffers()
            if name.endswith(("running_mean", "running_var")) and not name.startswith(skipped)
        ]

    def _check_network(self) -> None:
        for name, method in self.methods.items():
            if method.needs.batch_norm and not self._batch_norms:
                other_way = "drop --freeze" if self._frozen else "choose a ResNet as --backbone"
                raise UserError(
                    f"{name} works on BatchNorm layers, and this network has none that trains."
                    f" {_ADD_A_NECK}, or {other_way}."
                )
            if method.needs.trained_features and self._frozen and not len(self.network.neck):
                log.warning(
                    f"{name} works by changing the features, and with --freeze and no neck they"
                    f" are fixed. {_ADD_A_NECK}."
                )

    # What follows is the Runner that a Step calls.

    @property
    def head(self) -> nn.Module:
        return self.network.head

    def run(
        self,
        inputs: Tensor,
        styling: PassInfo | None,
        update_statistics: bool,
        momentum: float | None = None,
    ) -> tuple[Tensor, Tensor]:
        with contextlib.ExitStack() as changes:
            if not update_statistics:  # BatchNorm uses the batch's statistics and forgets them
                changes.enter_context(_set_on(self._batch_norms, "track_running_stats", False))
            elif momentum is not None:
                changes.enter_context(_set_on(self._batch_norms, "momentum", momentum))
            if not self._frozen:
                with self._styled(styling), self.autocast():
                    inputs = self.network.backbone(inputs)
            return self.network.classify(inputs)

    def styles(self, inputs: Tensor) -> dict[int, Tensor]:
        """Each row's means and deviations side by side, at every site that the pass meets."""
        found = {}

        def note(x: Tensor, site: int) -> Tensor:
            found[site] = torch.cat(style_of(x), 1)
            return x

        with self._filled(note), self.autocast():
            self.network.backbone(inputs)
        return found

    def task_loss(self, logits: Tensor, labels: Tensor, reduction: str) -> Tensor:
        return self._loss(logits, labels, reduction)

    def normalize(self, images: Tensor) -> Tensor:
        return self.network.backbone.normalize(images)

    def autocast(self) -> torch.autocast:
        return self._hardware.autocast()

    def _styled(self, info: PassInfo | None) -> contextlib.AbstractContextManager[None]:
        if not (info and (method := self._restyler) and self.training):
            return contextlib.nullcontext()
        return self._filled(
            lambda x, site: method.restyle(x, site, info) if site in method.sites else x
        )

    @contextlib.contextmanager
    def _filled(self, restyler: Restyler) -> Iterator[None]:
        self._slot.restyler = restyler
        try:
            yield
        finally:
            self._slot.restyler = None


def _checked(name: str, losses: object) -> Losses:
    if not isinstance(losses, dict) or not all(
        isinstance(value, Tensor) and value.ndim == 0 for value in losses.values()
    ):
        raise UserError(
            f"The forward of the method '{name}' must return a dict of scalar tensors, such as"
            ' {"penalty": values.mean()}.'
        )
    return losses


@contextlib.contextmanager
def _set_on(layers: Sequence[nn.Module], attribute: str, value: object) -> Iterator[None]:
    before = [getattr(layer, attribute) for layer in layers]
    for layer in layers:
        setattr(layer, attribute, value)
    try:
        yield
    finally:
        for layer, own in zip(layers, before, strict=True):
            setattr(layer, attribute, own)
