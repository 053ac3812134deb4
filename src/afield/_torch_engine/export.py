"""A model as an ONNX graph, through torch's exporter."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from afield._arrays import Array
from afield._encoders.onnx_runtime import OPSET
from afield._errors import RunError
from afield._store.model import FittedModel
from afield._torch_engine.network import Network

if TYPE_CHECKING:
    from onnx import ModelProto


class _Exported(nn.Module):
    def __init__(self, network: Network, model: FittedModel, outputs: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self._model, self._outputs = network, model, outputs

    def forward(self, features: Tensor, site: Tensor | None = None) -> Any:
        if features.ndim > 2:
            features = self.network.backbone(features.float().permute(0, 3, 1, 2) / 255)
        return self._outputs(self.network, self._model, features, *[site] * (site is not None))


def to_onnx(
    network: Network,
    model: FittedModel,
    outputs: Callable[..., Any],
    names: Sequence[str],
    example: Array,
) -> "ModelProto":
    """From images, or from features if the example is such. A second input chooses the head."""
    inputs = 1 + bool(model.router)
    try:
        program = torch.onnx.export(
            _Exported(network, model, outputs).eval(),
            (torch.from_numpy(example), torch.tensor(-1))[:inputs],
            input_names=["images" if example.ndim > 2 else "features", "site"][:inputs],
            output_names=list(names),
            dynamic_shapes=({0: "batch"}, None)[:inputs],
            opset_version=OPSET if example.ndim == 2 else None,
            dynamo=True,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise RunError(f"torch cannot turn this backbone into ONNX: {cause}") from None
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this installation
    return program.model_proto
