"""An ONNX graph with its weights' shapes but not their values."""

import math
from collections.abc import Iterator
from pathlib import Path

import onnx

from explorer.workload.readers.onnx.constants import LARGEST_KEPT
from explorer.workload.readers.onnx.file import graphs_in, parse_graph

_VALUES = ("raw_data", "float_data", "int32_data", "int64_data", "double_data", "uint64_data", "string_data")


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for graph in graphs_in(model):
        attributes = [attribute for node in graph.node for attribute in node.attribute]
        sparse = [attribute.sparse_tensor for attribute in attributes if attribute.HasField("sparse_tensor")]
        if isinstance(graph, onnx.GraphProto):
            yield from graph.initializer
            sparse += graph.sparse_initializer
        else:
            attributes += graph.attribute_proto
        yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
        for tensor in sparse:
            yield from (tensor.values, tensor.indices)


def without_weights(path: Path) -> bytes:
    """Small constants stay, as the reader takes shapes, axes and scales from them."""
    model = parse_graph(path)
    for tensor in _tensors(model):
        if math.prod(tensor.dims) > LARGEST_KEPT:
            for name in _VALUES:
                tensor.ClearField(name)
    return model.SerializeToString()
