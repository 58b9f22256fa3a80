"""An ONNX file's constants: their shapes, the values of small ones, and which are weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from explorer.workload.onnx_graph import Parameter, Shape, Value, check_shape

LARGEST_KEPT = 256  # a constant of more elements than this is no shape, axis or scale
_INDEX_TYPES = (TensorProto.INT64, TensorProto.BOOL)
_FORMATS = {"INT8": "int8", "INT4": "int4", "FLOAT8": "fp8", "FLOAT4": "fp4"}


def read_initializers(graph: onnx.GraphProto, rename: Callable[[str], str], source: str) -> dict[str, Value]:
    """A sparse one counts as the dense tensor that a runtime makes of it."""
    tensors = [(tensor, tensor.dims) for tensor in graph.initializer]
    tensors += [(sparse.values, sparse.dims) for sparse in graph.sparse_initializer]
    return {rename(tensor.name): _stored(rename(tensor.name), tensor, tuple(dims), source) for tensor, dims in tensors}


def as_parameter(name: str, shape: Shape, element_type: int) -> frozenset[Parameter]:
    """Scalars, indices and masks are not parameters."""
    if not shape or element_type in _INDEX_TYPES or element_type not in TensorProto.DataType.values():
        return frozenset()
    type_name = TensorProto.DataType.Name(element_type).removeprefix("U")
    quantised_as = next((label for prefix, label in _FORMATS.items() if type_name.startswith(prefix)), None)
    return frozenset([Parameter(name, math.prod(shape), quantised_as)])


def _stored(name: str, tensor: TensorProto, shape: Shape, source: str) -> Value:
    check_shape(name, shape, source)
    data = None
    is_here = tensor.data_location != TensorProto.EXTERNAL and tensor.data_type != TensorProto.STRING
    if is_here and math.prod(shape) <= LARGEST_KEPT:
        try:
            data = numpy_helper.to_array(tensor).reshape(shape)
        except (ValueError, TypeError, KeyError):
            data = None  # some tools strip the values and keep the shape
    return Value(shape, tensor.data_type, True, data, as_parameter(name, shape, tensor.data_type))


def read_constant(name: str, content: Any, source: str) -> Value:
    if isinstance(content, onnx.SparseTensorProto):
        return _stored(name, content.values, tuple(content.dims), source)
    if not isinstance(content, TensorProto):
        array = np.array(content)
        if array.dtype.kind not in "if":
            return Value(array.shape, TensorProto.STRING, True)
        content = numpy_helper.from_array(array.astype(np.float32 if array.dtype.kind == "f" else np.int64))
    return _stored(name, content, tuple(content.dims), source)
