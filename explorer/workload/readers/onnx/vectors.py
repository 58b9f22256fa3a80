"""The ONNX operators that run on the vector and layout units, or cost nothing."""

import math
from collections.abc import Callable
from functools import partial

from explorer.workload.readers.onnx.site import Site, is_weight
from explorer.workload.vision.convolution import BATCH_NORM_OPS

# Adds and multiplies, then non-linear functions, for each element.
_MAPS = {
    (1, 0): "Abs Add And BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast Ceil Equal Floor Greater "
    "GreaterOrEqual IsInf IsNaN Less LessOrEqual Mul Neg Not Or Relu Round Sign Sub ThresholdedRelu Trilu Where Xor",
    (2, 0): "Clip LeakyRelu PRelu Shrink",
    (4, 0): "HardSigmoid",
    (5, 0): "HardSwish",
    (0, 1): "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Div Erf Exp Expm1 Log Log1p Mod Pow Reciprocal Sigmoid "
    "Sin Sinh Sqrt Tan Tanh",
    (2, 1): "Celu Elu Selu Softsign Swish",
    (1, 2): "Softplus",
    (2, 3): "Mish",
    (5, 1): "Gelu",
}
# The same for each element that they read.
_REDUCTIONS = {
    (1, 0): "ArgMax ArgMin GlobalAveragePool GlobalMaxPool ReduceLogSum ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum",
    (2, 0): "GlobalLpPool ReduceL1 ReduceL2 ReduceSumSquare",
    (1, 1): "ReduceLogSumExp",
}
_ALIASES = "Dropout Flatten Identity Reshape Squeeze Unsqueeze"
_REARRANGEMENTS = "CenterCropPad Col2Im DepthToSpace Expand OneHot Pad ReverseSequence SpaceToDepth Tile Transpose"
_INTERPOLATION_TAPS = {b"linear": 2, b"bilinear": 2, b"cubic": 4}


def _map(ops: float, nonlinear: float, site: Site, count: int | None = None) -> None:
    site.vector(site.operands(count), site.result(), ops, nonlinear)


def _combine(site: Site) -> None:
    _map(max(len(site.node.inputs) - 1, 1), 0, site)


def _reduce(ops: float, nonlinear: float, site: Site) -> None:
    source = site.operand(0)
    result = site.result()
    each = source.elements / max(result.elements, 1)
    site.vector([source], result, ops * each, nonlinear * each, stands_alone=True)


def _pool(site: Site) -> None:
    site.vector([site.operand(0)], site.result(), math.prod(site.get("kernel_shape", ())), stands_alone=True)


def _local_response_norm(site: Site) -> None:
    site.vector([site.operand(0)], site.result(), 2 * site.get("size", 1) + 2, 1, stands_alone=True)


def _along_rows(ops: float, nonlinear: float, width: Callable[[Site], int], site: Site) -> None:
    site.vector(site.operands(), site.result(), ops, nonlinear, width=width(site), needs_whole_rows=True)


def _one_axis(site: Site) -> int:
    return site.shape(0)[site.get("axis", -1)]


def _last_axes(site: Site) -> int:
    return math.prod(site.shape(0)[site.get("axis", -1) :])


def _softmax_axes(site: Site) -> int:
    return _one_axis(site) if site.node.opsets[""] >= 13 else math.prod(site.shape(0)[site.get("axis", 1) :])


def _channel_group(site: Site) -> int:
    shape = site.shape(0)
    return math.prod(shape[1:]) // site.get("num_groups", shape[1])


def _given_axes(site: Site) -> int:
    return math.prod(site.shape(0)[axis] for axis in site.get("axes", (0, 2, 3)))


def _scan(site: Site) -> None:
    site.vector([site.operand(0)], site.result(), 1, stands_alone=True)


def _top_k(site: Site) -> None:
    source = site.operand(0)
    site.vector([source], site.result(), source.elements / max(site.result().elements, 1), stands_alone=True)


def _resize(site: Site) -> None:
    resized = sum(before != after for before, after in zip(site.shape(0), site.result_shape(), strict=True))
    taps = _INTERPOLATION_TAPS.get(site.get("mode", b"nearest"), 0)
    site.vector([site.operand(0)], site.result(), taps and 2 * taps**resized, stands_alone=True, is_layout=not taps)


def _alias(site: Site) -> None:
    if site.value(0).is_constant:
        _rearrange(site)
    else:
        site.alias(site.node.outputs[0], site.node.inputs[0])


def _rearrange(site: Site, count: int | None = 1) -> None:
    site.vector(site.operands(count) or [site.operand(0)], site.result(), 0, is_layout=True)


def _select(site: Site) -> None:
    """It reads only the part that it writes."""
    source = site.operand(0)
    for at in range(len(site.node.outputs)):
        result = site.result(at)
        site.vector([source._replace(elements=min(source.elements, result.elements))], result, 0, is_layout=True)


def _gather(site: Site) -> None:
    source = site.operand(0, "embedding rows")
    result = site.result()
    indices = [] if site.value(1).is_constant else [site.operand(1)]
    if is_weight(source):
        rows = source._replace(elements=result.elements)
        site.vector([rows, *indices], result, 1, name="Embedding", stands_alone=True)
    else:
        site.vector(
            [source._replace(elements=min(source.elements, result.elements)), *indices], result, 0, is_layout=True
        )


def _each(kinds: str, rule: Callable[[Site], None]) -> dict[str, Callable[[Site], None]]:
    return dict.fromkeys(kinds.split(), rule)


VECTORS: dict[str, Callable[[Site], None]] = {
    **{kind: partial(_map, *costs) for costs, kinds in _MAPS.items() for kind in kinds.split()},
    **{kind: partial(_reduce, *costs) for costs, kinds in _REDUCTIONS.items() for kind in kinds.split()},
    **_each("Max Mean Min Sum", _combine),
    **_each("QuantizeLinear DequantizeLinear", partial(_map, 2, 0, count=1)),
    "DynamicQuantizeLinear": partial(_map, 4, 0),
    "CastLike": partial(_map, 1, 0, count=1),
    "RotaryEmbedding": partial(_map, 3, 0, count=1),
    "BatchNormalization": partial(_map, BATCH_NORM_OPS, 0, count=3),
    "LayerNormalization": partial(_along_rows, 7, 0, _last_axes),
    "RMSNormalization": partial(_along_rows, 4, 0, _last_axes),
    "LpNormalization": partial(_along_rows, 3, 0, _one_axis),
    "MeanVarianceNormalization": partial(_along_rows, 5, 0, _given_axes),
    **_each("GroupNormalization InstanceNormalization", partial(_along_rows, 7, 0, _channel_group)),
    **_each("Softmax LogSoftmax", partial(_along_rows, 4, 1, _softmax_axes)),
    "Hardmax": partial(_along_rows, 2, 0, _softmax_axes),
    "LRN": _local_response_norm,
    **_each("AveragePool LpPool MaxPool", _pool),
    **_each("CumProd CumSum", _scan),
    "TopK": _top_k,
    **_each("Resize Upsample", _resize),
    **_each(_ALIASES, _alias),
    **_each(_REARRANGEMENTS, _rearrange),
    **_each("Concat Scatter ScatterElements ScatterND TensorScatter", partial(_rearrange, count=None)),
    **_each("Slice Split", _select),
    **_each("Gather GatherElements GatherND", _gather),
}
