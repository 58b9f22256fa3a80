"""The ONNX operators that run on the matrix units."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from explorer.workload.graph import MatMul, Tensor
from explorer.workload.readers.onnx.attention import attend
from explorer.workload.readers.onnx.graph import Shape
from explorer.workload.readers.onnx.site import Site, is_weight
from explorer.workload.vision.convolution import Convolution

Axes = dict[str | int, int]  # sizes by Einsum letter, or by distance from the last broadcast axis
# Where an operator takes the scales and zero points of its weights.
_SCALES = {"QLinearConv": (4, 5), "QLinearMatMul": (4, 5), "ConvInteger": (3,), "MatMulInteger": (3,)}


def _with_bias(site: Site, weights: Tensor, bias_at: int | None) -> tuple[Tensor, Tensor | None]:
    """A stored bias travels with the weights. Any other is returned, to be added afterwards."""
    if bias_at is None or not site.has(bias_at):
        return weights, None
    bias = site.operand(bias_at, "bias")
    if is_weight(bias) and is_weight(weights):
        return weights._replace(elements=weights.elements + bias.elements), None
    return weights, bias


def _convolve(weights_at: int, bias_at: int | None, site: Site) -> None:
    image = site.shape(0)
    kernel = site.shape(weights_at)
    groups = site.get("group", 1)
    is_transposed = site.node.kind == "ConvTranspose"
    channels, filters = (kernel[0], kernel[1] * groups) if is_transposed else (kernel[1] * groups, kernel[0])
    if image[1] != channels or channels % groups or filters % groups:
        raise ValueError(f"{image[1]} channels in {groups} groups meet filters of {' × '.join(map(str, kernel))}")
    weights, addend = _with_bias(site, site.factor(weights_at, "filters", _SCALES.get(site.node.kind, ())), bias_at)
    source = site.operand(0)
    taps = math.prod(kernel[2:])
    result = site.temporary(site.result().elements) if addend else site.result()
    if not (result.elements and weights.elements):
        raise ValueError("its filters or its result are empty")
    if is_transposed:
        # Each input position scatters a whole filter, so no product with an inserted zero is counted.
        form = "Transposed convolution"
        m = image[0] * math.prod(image[2:]) * site.flow.copies
        product = MatMul(form, m, kernel[1] * taps, channels // groups, (source, weights), (result,), groups, form)
    else:
        shape = Convolution(channels, filters, taps, result.elements // filters, groups)
        product = shape.product(source, weights, result)
    site.emit(product, product.m)
    if addend:
        site.vector([result, addend], site.result(), 1, name="Add")


def _contract(site: Site, a: Tensor, a_axes: Axes, b: Tensor, b_axes: Axes, kept: set, result: Tensor) -> None:
    """An axis that only one operand spans adds rows or columns, so the other is reused along it."""
    if is_weight(a) and not is_weight(b):
        a, a_axes, b, b_axes = b, b_axes, a, a_axes
    groups = m = n = k = 1
    for axis in a_axes | b_axes:
        in_a = a_axes.get(axis, 1)
        in_b = b_axes.get(axis, 1)
        if in_a != in_b and 1 not in (in_a, in_b):
            raise ValueError(f"an axis is {in_a:,} long in one operand and {in_b:,} in the other")
        if axis not in kept:
            k *= max(in_a, in_b) if axis in a_axes and axis in b_axes else 1
        elif in_a == in_b:
            groups *= in_a
        else:
            m = m * in_a
            n = n * in_b
    if not (a.elements and b.elements):
        return  # as with a past of length 0
    groups, m = (groups, m * site.flow.copies) if is_weight(b) else (groups * site.flow.copies, m)
    site.emit(MatMul(site.node.kind, m, n, k, (a, b), (result,), groups), m)


def _axes(labels: Sequence[str], shape: Shape) -> Axes:
    """The label "." stands for all the axes that the others leave."""
    spare = range(len(shape) - len(labels), -1, -1)
    spelt = [axis for label in labels for axis in (spare if label == "." else [label])]
    return dict(zip(spelt, shape, strict=True))


def _matmul(b_at: int, site: Site) -> None:
    a = site.shape(0)
    b = site.shape(b_at)
    a_axes = _axes(".mk" if len(a) > 1 else "k", a)
    b_axes = _axes(".kn" if len(b) > 1 else "k", b)
    kept = {*a_axes, *b_axes} - {"k"}
    right = site.factor(b_at, scales_at=_SCALES.get(site.node.kind, ()))
    _contract(site, site.factor(0), a_axes, right, b_axes, kept, site.result())


def _gemm(site: Site) -> None:
    a_axes = _axes("km" if site.get("transA", 0) else ".k", site.shape(0))
    b_axes = _axes("nk" if site.get("transB", 0) else "kn", site.shape(1))
    b, addend = _with_bias(site, site.factor(1), 2)
    result = site.temporary(site.result().elements) if addend else site.result()
    _contract(site, site.factor(0), a_axes, b, b_axes, {*a_axes, "n"} - {"k"}, result)
    if addend:
        site.vector([result, addend], site.result(), 1, name="Add")


def _einsum(site: Site) -> None:
    """Operands are contracted in pairs, from the left."""
    equation = "".join(site.get("equation", b"").decode().split()).replace("...", ".")
    left, arrow, right = equation.partition("->")
    terms = [_axes(term, site.shape(at)) for at, term in enumerate(left.split(","))]
    letters = set(right) if arrow else {letter for letter in left if left.count(letter) == 1} | {"."}
    final = {axis for term in terms for axis in term if (axis if isinstance(axis, str) else ".") in letters}
    tensor = site.factor(0)
    axes = terms[0]
    if len(terms) == 1:
        summed = math.prod(size for axis, size in axes.items() if axis not in final)
        site.vector([tensor], site.result(), summed - 1, stands_alone=True, is_layout=summed == 1)
    for at, term in enumerate(terms[1:], start=1):
        kept = final.union(*terms[at + 1 :])
        made = {axis: max(axes.get(axis, 1), term.get(axis, 1)) for axis in axes | term if axis in kept}
        is_last = at == len(terms) - 1
        result = site.result() if is_last else site.temporary(math.prod(made.values()) * site.flow.copies)
        if (axes.keys() | term.keys()) <= kept:
            site.vector([tensor, site.operand(at)], result, 1)
        else:
            _contract(site, tensor, axes, site.factor(at), term, kept, result)
        tensor = result
        axes = made


PRODUCTS: dict[str, Callable[[Site], None]] = {
    "Conv": partial(_convolve, 1, 2),
    "ConvTranspose": partial(_convolve, 1, 2),
    "ConvInteger": partial(_convolve, 1, None),
    "QLinearConv": partial(_convolve, 3, 8),
    "MatMul": partial(_matmul, 1),
    "MatMulInteger": partial(_matmul, 1),
    "QLinearMatMul": partial(_matmul, 3),
    "Gemm": _gemm,
    "Einsum": _einsum,
    "Attention": attend,
}
