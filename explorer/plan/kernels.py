"""Kernels: what one program does to a G × M × N × K space. Operators are fused into them here."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from explorer.engine.tiling import G, K, M, N, mask
from explorer.formats import BITS
from explorer.hardware.machine import Unit
from explorer.plan.options import Formats
from explorer.workload.graph import Attention, Collective, Elementwise, Kind, MatMul, Operator, Tensor

SUM_BYTES = 4  # partial sums and scores are 32-bit
_SOFTMAX_OPS = 4  # scale, maximum, subtract and sum, beside the exponential
_MASK_TILE = 128  # a causal kernel skips masked work in tiles of this many tokens


class Access(NamedTuple):
    """A tensor, or a part of one, spread over some of a kernel's dimensions."""

    tensor: Tensor
    size_bytes: int
    dims: int
    in_epilogue: bool = False
    converted_elements: int = 0


class Step(NamedTuple):
    """One unit's work in a turn."""

    unit: Unit
    dims: int
    axes: tuple[int, int, int] = (M, N, K)  # of a matrix product
    ops: float = 0  # for each point, as are the next two
    nonlinear: float = 0
    fed_bytes: float = 0
    is_local: bool = False  # a central vector unit does it without the block leaving its tile


@dataclass(frozen=True)
class Kernel:
    name: str
    shape: str  # in words
    sizes: tuple[int, ...]
    inputs: tuple[Access, ...]
    outputs: tuple[Access, ...]
    steps: tuple[Step, ...]
    formats: Formats
    epilogue: Step | None = None  # on each finished block of results
    splittable: int = mask(G, M, N, K)
    blockable: int = mask(G, M, N, K)
    scratch_bytes: float = 0  # for each point of M × K, between steps
    unmasked: Fraction = Fraction(1)  # the share of the products that is useful work
    fused: tuple[str, ...] = ()
    is_sparse: bool = False

    @property
    def products(self) -> list[Step]:
        return [step for step in self.steps if step.unit is Unit.MATRIX]

    @property
    def flops(self) -> int:
        return int(2 * math.prod(self.sizes) * len(self.products) * self.unmasked)

    def points(self, dims: int) -> int:
        return math.prod(size for dim, size in enumerate(self.sizes) if dims >> dim & 1)

    def bytes_per_point(self, access: Access) -> float:
        return access.size_bytes / self.points(access.dims)


@dataclass(frozen=True)
class Exchange:
    """A collective, or with the pattern `evict` a tensor's move to DRAM."""

    name: str
    pattern: str
    chips: int
    inputs: tuple[Access, ...]
    outputs: tuple[Access, ...]
    formats: Formats
    fused = ()
    flops = 0


Work = Kernel | Exchange


def build_work(operators: tuple[Operator, ...], formats: Formats, fuses: bool) -> list[Work]:
    """The kernels and exchanges of one layer."""
    work: list[Work] = []
    for at, operator in enumerate(operators):
        previous = work[-1] if work and fuses else None
        if isinstance(operator, Elementwise) and isinstance(previous, Kernel) and _can_follow(previous, operator):
            work[-1] = _fuse(previous, operator, _read_before_written(operators[at + 1 :]))
        elif isinstance(operator, Elementwise):
            work.append(_elementwise(operator, formats))
        elif isinstance(operator, MatMul):
            work.append(_matmul(operator, formats))
        elif isinstance(operator, Attention):
            work += [_fused_attention(operator, formats)] if fuses else _attention_in_parts(operator, formats)
        else:
            work.append(exchange(operator, formats))
    return work


def exchange(operator: Collective, formats: Formats) -> Exchange:
    inputs, outputs = _accesses(operator.inputs, formats, 0), _accesses(operator.outputs, formats, 0)
    return Exchange(operator.name, operator.pattern, operator.chips, inputs, outputs, formats)


def _accesses(tensors: tuple[Tensor, ...], formats: Formats, dims: int = mask(G, M, N)) -> tuple[Access, ...]:
    return tuple(Access(tensor, formats.size_bytes(tensor), dims) for tensor in tensors)


def _operand(tensor: Tensor, dims: int, formats: Formats) -> Access:
    """An input of the matrix unit, which a vector unit first converts if it is stored in another format."""
    converted = tensor.elements if formats.dtype(tensor) != formats.arithmetic else 0
    return Access(tensor, formats.size_bytes(tensor), dims, converted_elements=converted)


def _matmul(operator: MatMul, formats: Formats) -> Kernel:
    a, b = operator.inputs
    sizes = (operator.groups, operator.m, operator.n, operator.k)
    return Kernel(
        operator.name,
        "GEMM " + " × ".join(f"{size:,}" for size in sizes[operator.groups == 1 :]),
        sizes,
        (_operand(a, mask(G, M, K), formats), _operand(b, mask(G, N, K), formats)),
        _accesses(operator.outputs, formats),
        (Step(Unit.MATRIX, mask(G, M, N, K)),),
        formats,
        is_sparse=formats.is_sparse and b.kind is Kind.WEIGHT,
    )


def _elementwise_inputs(operator: Elementwise, formats: Formats) -> tuple[Access, ...]:
    return tuple(
        Access(tensor, formats.size_bytes(tensor), mask(G, N) if tensor == operator.gains else mask(G, M, N))
        for tensor in operator.inputs
    )


def _elementwise(operator: Elementwise, formats: Formats) -> Kernel:
    inputs, outputs = _elementwise_inputs(operator, formats), _accesses(operator.outputs, formats)
    fed_bytes = sum(access.size_bytes for access in inputs + outputs) / (operator.rows * operator.width)
    return Kernel(
        operator.name,
        f"{operator.rows:,} × {operator.width:,} elements",
        (1, operator.rows, operator.width, 1),
        inputs,
        outputs,
        (Step(Unit.VECTOR, mask(G, M, N), ops=operator.ops, nonlinear=operator.nonlinear, fed_bytes=fed_bytes),),
        formats,
        splittable=mask(M) if operator.needs_whole_rows else mask(M, N),
    )


def _fused_attention(operator: Attention, formats: Formats) -> Kernel:
    """Rows are the queries of one KV head, and K the keys that a row sees on average.

    Under a mask, each block of rows also needs keys on its own diagonal. They are an operand apart, so
    that all blocks together touch each key once, and the rest of their reads are rereads.
    """
    query, memory = operator.inputs
    span = min(operator.keys, -(-operator.positions // operator.queries) + _MASK_TILE // 2)
    rows = operator.queries * operator.heads // operator.kv_heads
    sizes = (operator.batch * operator.kv_heads, rows, operator.head_dim, span)
    whole = _operand(memory, mask(G, N, K), formats)
    streamed = whole._replace(size_bytes=-(-whole.size_bytes * span // operator.keys))
    diagonal = Access(memory, whole.size_bytes - streamed.size_bytes, mask(G, M, N))
    value_bytes = BITS[formats.arithmetic] / 8
    return Kernel(
        operator.name,
        f"{operator.batch * operator.heads:,} heads of {operator.queries:,} × {operator.keys:,} × {operator.head_dim}",
        sizes,
        (_operand(query, mask(G, M, N), formats), streamed, *[diagonal] * bool(diagonal.size_bytes)),
        _accesses(operator.outputs, formats),
        (
            Step(Unit.LAYOUT, mask(G, N, K), fed_bytes=2 * value_bytes),  # transposes the keys
            Step(Unit.MATRIX, mask(G, M, N, K), axes=(M, K, N)),
            Step(Unit.VECTOR, mask(G, M, K), ops=_SOFTMAX_OPS, nonlinear=1, fed_bytes=SUM_BYTES + value_bytes),
            Step(Unit.MATRIX, mask(G, M, N, K)),
        ),
        formats,
        epilogue=Step(Unit.VECTOR, mask(G, M, N), ops=1, fed_bytes=SUM_BYTES + value_bytes),
        splittable=mask(G, M, K),
        blockable=mask(G, M, K),
        scratch_bytes=SUM_BYTES,
        unmasked=Fraction(operator.positions, operator.queries * span),
    )


def _attention_in_parts(operator: Attention, formats: Formats) -> list[Kernel]:
    (query, memory), keys, width = operator.inputs, operator.keys, operator.head_dim
    groups, rows = operator.batch * operator.kv_heads, operator.queries * operator.heads // operator.kv_heads
    half = memory._replace(elements=memory.elements // 2)
    transposed = Tensor("transposed keys", half.elements, Kind.CACHE)
    scores, shares = Tensor("scores", groups * rows * keys), Tensor("probabilities", groups * rows * keys)
    transpose = _elementwise(Elementwise("Transpose keys", groups * keys, width, (half,), (transposed,), 0), formats)
    softmax = Elementwise("Softmax", groups * rows, keys, (scores,), (shares,), _SOFTMAX_OPS + 1, 1, True)
    first = MatMul("Attention scores", rows, keys, width, (query, transposed), (scores,), groups)
    second = MatMul("Attention values", rows, width, keys, (shares, half), operator.outputs, groups)
    unmasked = Fraction(operator.positions, operator.queries * keys)
    return [
        replace(transpose, steps=(transpose.steps[0]._replace(unit=Unit.LAYOUT),)),
        replace(_matmul(first, formats), unmasked=unmasked),
        _elementwise(softmax, formats),
        replace(_matmul(second, formats), unmasked=unmasked),
    ]


def _can_follow(kernel: Kernel, operator: Elementwise) -> bool:
    reads_result = operator.inputs[0] in (access.tensor for access in kernel.outputs)
    return reads_result and kernel.sizes[M] == operator.rows and not (operator.needs_whole_rows and kernel.products)


def _read_before_written(operators: tuple[Operator, ...]) -> set[str]:
    needed: set[str] = set()
    for operator in reversed(operators):
        needed -= {tensor.name for tensor in operator.outputs}
        needed |= {tensor.name for tensor in operator.inputs}
    return needed


def _fuse(kernel: Kernel, operator: Elementwise, still_needed: set[str]) -> Kernel:
    passed, formats = operator.inputs[0], kernel.formats
    others = _elementwise_inputs(operator, formats)[1:]
    outputs = _accesses(operator.outputs, formats)
    kept = tuple(access for access in kernel.outputs if access.tensor != passed or passed.name in still_needed)
    points = kernel.points(mask(G, M, N))
    before = (
        (kernel.epilogue or Step(Unit.VECTOR, mask(G, M, N), fed_bytes=SUM_BYTES))
        if kernel.products
        else kernel.steps[0]
    )
    scale = operator.rows * operator.width / points
    step = before._replace(
        ops=before.ops + operator.ops * scale,
        nonlinear=before.nonlinear + operator.nonlinear * scale,
        fed_bytes=before.fed_bytes + sum(access.size_bytes for access in others + outputs) / points,
    )
    return replace(
        kernel,
        name=kernel.name if kernel.products else f"{kernel.name} + {operator.name}",
        inputs=kernel.inputs + tuple(access._replace(in_epilogue=bool(kernel.products)) for access in others),
        outputs=kept + outputs,
        steps=kernel.steps if kernel.products else (step,),
        epilogue=step if kernel.products else None,
        splittable=mask(M) if operator.needs_whole_rows else kernel.splittable,
        fused=(*kernel.fused, operator.name) if kernel.products else (),
    )
