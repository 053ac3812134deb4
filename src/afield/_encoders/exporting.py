"""Putting ONNX graphs together."""

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

_AXIS = "scan.axis"


def chained(encoder: ModelProto, head: ModelProto) -> ModelProto:
    """The head's first input has the name of the encoder's one output."""
    whole = ModelProto()
    whole.CopyFrom(head)
    graph = whole.graph
    graph.input[0].CopyFrom(encoder.graph.input[0])
    del graph.node[:]
    graph.node.extend([*encoder.graph.node, *head.graph.node])
    graph.initializer.extend(encoder.graph.initializer)
    return whole


def an_image_at_a_time(model: ModelProto) -> ModelProto:
    """In a loop, since int8 scales whatever it gets as one, and a batch would share that scale."""
    outer, images = model.graph, model.graph.input[0]
    body = helper.make_graph([], "one image", [], [])
    body.initializer.extend([*outer.initializer, numpy_helper.from_array(np.array([0]), _AXIS)])
    inside = {own.name: f"scan.{own.name}" for own in (images, *outer.output)}
    body.node.append(helper.make_node("Unsqueeze", ["scan.image", _AXIS], [inside[images.name]]))
    body.input.append(helper.make_tensor_value_info("scan.image", _type_of(images), None))
    for node in outer.node:
        for names in (node.input, node.output):
            names[:] = [inside.get(name, name) for name in names]
        body.node.append(node)
    for own in outer.output:
        row = f"scan.one.{own.name}"
        body.node.append(helper.make_node("Squeeze", [inside[own.name], _AXIS], [row]))
        body.output.append(helper.make_tensor_value_info(row, _type_of(own), None))
    for own in (images, *outer.output):
        own.type.tensor_type.shape.dim[0].dim_param = "batch"
    for field in ("node", "initializer", "value_info"):
        outer.ClearField(field)
    outputs = [own.name for own in outer.output]
    outer.node.append(
        helper.make_node("Scan", [images.name], outputs, body=body, num_scan_inputs=1)
    )
    return model


def _type_of(value: ValueInfoProto) -> int:
    return int(value.type.tensor_type.elem_type)
