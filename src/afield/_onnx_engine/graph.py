"""Writing an ONNX graph, one operator at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from afield._arrays import Array
from afield._encoders.onnx_runtime import OPSET

Value = str | Array | Sequence[int]  # the name of a result, or a constant


class Graph:
    def __init__(self) -> None:
        version = helper.make_opsetid("", OPSET)
        self._model = helper.make_model(
            helper.make_graph([], "afield", [], []),
            opset_imports=[version],
            ir_version=helper.find_min_ir_version_for([version]),
        )
        self._graph = self._model.graph

    def input(self, name: str, kind: type, *shape: int) -> str:
        number = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        self._graph.input.append(helper.make_tensor_value_info(name, number, shape))
        return name

    def __call__(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Value, **attributes: Any) -> list[str]:
        names = [f"encoder.{len(self._graph.node)}.{index}" for index in range(count)]
        node = helper.make_node(operator, [*map(self._name_of, inputs)], names, **attributes)
        self._graph.node.append(node)
        return names

    def finished(self, outputs: Mapping[str, str]) -> ModelProto:
        """`outputs` has a result for each name."""
        for name, result in outputs.items():
            self._graph.node.append(helper.make_node("Identity", [result], [name]))
            self._graph.output.add(name=name)
        return self._model

    def _name_of(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array, name = np.asarray(value), f"encoder.constant.{len(self._graph.initializer)}"
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name
