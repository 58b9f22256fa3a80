"""Tell the uncosted nodes that matter, which hold weights or may hide a matrix product, from those that do not."""

import math
import re
from typing import Any

import onnx

from explorer.workload.readers.onnx.graph import OnnxNode, Value

# In the names of operators, standard or not. A context or an engine is a compiled part of a model.
_PRODUCT = re.compile(
    r"matmul|gemm|conv(?!ert)|att(entio)?n|einsum|lstm|gru|rnn|moe|svm|^linear|dense|context|engine", re.IGNORECASE
)
# ONNX Runtime's, which take several activations and work on them element by element.
_ELEMENT_WISE = re.compile(r"com\.microsoft\.(QLinear(Add|Mul|Concat|Where)|BiasAdd|BiasSoftmax|RotaryEmbedding)")
# A standard operator's constant of up to so many elements is a setting: a scale or a padding for each axis, or a box.
_LARGEST_SETTING = 8


def is_essential(node: OnnxNode, values: dict[str, Value]) -> bool:
    return any(_holds_weights(one, values) or _may_multiply(one, values) for one in node.with_bodies())


def _is_standard(node: OnnxNode) -> bool:
    return onnx.defs.has(node.proto.op_type, node.proto.domain)


def _holds_weights(node: OnnxNode, values: dict[str, Value]) -> bool:
    if node.kind in ("Shape", "Size"):
        return False
    inputs = [values[name] for name in node.inputs if name in values]
    if node.kind in ("QuantizeLinear", "DequantizeLinear"):
        inputs = inputs[:1]  # the others are scales and zero points
    stored = [parameter.elements for value in inputs for parameter in value.weights]
    if not _is_standard(node):
        # Nothing says what its constants are for, and weights may be packed into integers of any width.
        sizes = [math.prod(value.shape or ()) for value in inputs if value.is_constant and not value.follows_sizes]
        stored += [size for size in sizes if size > _LARGEST_SETTING]
    largest_setting = _LARGEST_SETTING if _is_standard(node) else 1
    in_attributes = max(map(_count_numbers, node.attributes.values()), default=0)
    return max(stored, default=0) > largest_setting or in_attributes > _LARGEST_SETTING


def _count_numbers(attribute: Any) -> int:
    """Classical models, and some custom operators, keep their coefficients in attributes."""
    if isinstance(attribute, onnx.TensorProto | onnx.SparseTensorProto):
        return math.prod(attribute.dims)
    return sum(isinstance(item, float) for item in attribute) if isinstance(attribute, list) else 0


def _may_multiply(node: OnnxNode, values: dict[str, Value]) -> bool:
    if _PRODUCT.search(node.proto.op_type):
        return True
    if _is_standard(node) or _ELEMENT_WISE.fullmatch(node.kind):
        return False
    # An unknown operator could be the product of any two of its inputs that are more than a number.
    shapes = [values[name].shape if name in values else None for name in node.inputs if name]
    return sum(shape is None or len(shape) > 1 for shape in shapes) > 1
