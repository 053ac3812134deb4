"""A network and its methods as one module, whose call returns a step's losses."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from afield._console import log
from afield._errors import UserError
from afield._methods.base import Losses, Method, Needs
from afield._methods.step import PassInfo, Step
from afield._model.hardware import Hardware
from afield._model.network import Network
from afield._model.sites import Site, Slot, attach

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
        label_smoothing: float,
    ) -> None:
        super().__init__()
        self.network = network
        # A list, since a ModuleDict refuses names such as "train" or "values".
        self.layers, self.methods = nn.ModuleList(methods.values()), dict(methods)
        self.separate_passes = needs.separate_passes
        self._own_task_loss = not needs.replaces_task_loss
        self._hardware, self._frozen, self._label_smoothing = hardware, frozen, label_smoothing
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
        self._slot = attach(network.backbone, sites) if self._restyler else Slot()
        if self._restyler:
            log.info(
                "Style sites: "
                + ", ".join(f"{n} = {sites[n - 1].name}" for n in self._restyler.sites)
            )

    def forward(self, step: Step) -> Losses:
        losses = {"task": step.task_loss(step.main.source.logits)} if self._own_task_loss else {}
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

    def task_loss(self, logits: Tensor, labels: Tensor, reduction: str) -> Tensor:
        return functional.cross_entropy(
            logits, labels, reduction=reduction, label_smoothing=self._label_smoothing
        )

    def normalize(self, images: Tensor) -> Tensor:
        return self.network.backbone.normalize(images)

    def autocast(self) -> torch.autocast:
        return self._hardware.autocast()

    @contextlib.contextmanager
    def _styled(self, info: PassInfo | None) -> Iterator[None]:
        if info and (method := self._restyler) and self.training:
            self._slot.restyler = lambda x, site: (
                method.restyle(x, site, info) if site in method.sites else x
            )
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
