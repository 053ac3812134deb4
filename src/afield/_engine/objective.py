"""A network and its methods as one module, whose call returns a step's losses."""

import contextlib
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from afield._console import log
from afield._methods.base import Losses, Method, Needs
from afield._methods.step import PassInfo, Step
from afield._model.hardware import Hardware
from afield._model.network import Network
from afield._model.sites import Site, Slot, attach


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
            losses |= {
                term if term == "task" and not self._own_task_loss else f"{name}.{term}": value
                for term, value in method(step).items()
            }
        return losses

    def statistics(self) -> list[Tensor]:
        """The running means and variances of every BatchNorm that trains."""
        skipped = "network.backbone." if self._frozen else "\0"
        return [
            buffer
            for name, buffer in self.named_buffers()
            if name.endswith(("running_mean", "running_var")) and not name.startswith(skipped)
        ]

    # What follows is the Runner that a Step calls.

    @property
    def head(self) -> nn.Module:
        return self.network.head

    def run(
        self, inputs: Tensor, styling: PassInfo | None, update_statistics: bool
    ) -> tuple[Tensor, Tensor]:
        with contextlib.nullcontext() if update_statistics else _statistics_held(self.network):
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


@contextlib.contextmanager
def _statistics_held(network: nn.Module) -> Iterator[None]:
    """BatchNorm uses the batch's statistics and forgets them."""
    layers = [
        m
        for m in network.modules()
        if isinstance(m, nn.modules.batchnorm._BatchNorm) and m.track_running_stats
    ]
    for layer in layers:
        layer.track_running_stats = False
    try:
        yield
    finally:
        for layer in layers:
            layer.track_running_stats = True
