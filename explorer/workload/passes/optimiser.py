"""The update of a layer's weights. Chips that hold the same weights each update, and keep state for, a share."""

from typing import NamedTuple

from explorer.workload.graph import Elementwise, Group, Kind, Layer, MatMul, Operator, Tensor, divide_up, weight
from explorer.workload.passes.backward import gradient
from explorer.workload.sizes import Sizes

ROW = 1024  # the width given to work that has no shape of its own
_SHAMPOO_BLOCK = 1024
_STATE_BYTES = 4


class _Optimiser(NamedTuple):
    moments: int  # values kept for each weight, beside its 32-bit master copy
    ops: int


OPTIMISERS = {"adam": _Optimiser(2, 12), "adagrad": _Optimiser(0, 5), "shampoo": _Optimiser(2, 14)}


class Update(NamedTuple):
    reductions: tuple[Operator, ...]  # of the gradients, among the chips that hold the same weights
    operators: tuple[Operator, ...]
    training_bytes: int  # gradients and the optimiser's state


class _Holding(NamedTuple):
    """Weights that every chip of a group has."""

    weights: Tensor
    products: list[MatMul]
    group: Group
    owner: str = ""  # begins its operators' names


def optimise(layer: Layer, sizes: Sizes, shards: int, element_bits: int) -> Update:
    count = layer.weight_elements - layer.shared_elements
    if layer.tables:
        # Tables always take row-wise Adagrad, during the backward pass: one value for each row.
        return Update((), (), _STATE_BYTES * count // layer.tables.width)
    reductions: list[Operator] = []
    operators: list[Operator] = []
    state_elements = 0
    for holding in _holdings(layer, count, sizes, shards):
        weights, _, group, owner = holding
        slopes = gradient(weights)
        updated = weights
        if group.chips > 1:
            updated = weight(f"share of {weights.name}", divide_up(weights.elements, group.chips))
            own = gradient(updated)
            if layer.is_replicated:
                summed = own._replace(name=f"{slopes.name}, summed", elements=slopes.elements)
                reductions.append(group.collective("All-reduce gradients", "all_reduce", slopes, summed))
                own = own._replace(name=summed.name)
            else:
                reductions.append(group.collective(f"{owner}Reduce-scatter gradients", "reduce_scatter", slopes, own))
            slopes = own
        steps, elements = _step(sizes.optimiser, holding, slopes, updated)
        operators = operators + steps
        state_elements = state_elements + elements
        if group.chips > 1:
            operators.append(group.collective(f"{owner}All-gather weights", "all_gather", updated, weights))
    return Update(tuple(reductions), tuple(operators), count * element_bits // 8 + _STATE_BYTES * state_elements)


def _holdings(layer: Layer, count: int, sizes: Sizes, shards: int) -> list[_Holding]:
    dp = sizes.sharing.dp
    ep = sizes.sharing.ep
    products = [op for op in layer.operators if isinstance(op, MatMul) and op.inputs[1].kind is Kind.WEIGHT]
    group = Group(shards * dp) if layer.is_replicated else Group(dp, shards)
    if ep <= shards or not layer.expert_elements:
        return [_Holding(weight("weights", count), products, group)] if count else []
    dense = [op for op in products if not op.is_routed]
    routed = [op for op in products if op.is_routed]
    same_hand = Group(divide_up(dp * shards, ep), ep)
    return [
        _Holding(weight("weights", count - layer.expert_elements), dense, group),
        _Holding(weight("experts' weights", layer.expert_elements), routed, same_hand, "Experts: "),
    ]


def _state(name: str, elements: int) -> Tensor:
    return Tensor(name, elements, is_stored=True, dtype="fp32")


def _step(name: str, holding: _Holding, slopes: Tensor, updated: Tensor) -> tuple[list[Operator], int]:
    """The work on one chip's share, and the elements of its state."""
    optimiser = OPTIMISERS[name]
    chips = holding.group.chips
    rows = sum(product.groups * product.k for product in holding.products) if name == "adagrad" else 0
    state = _state("optimiser state", (1 + optimiser.moments) * updated.elements + divide_up(rows, chips))
    operators: list[Operator] = []
    factors = 0
    for product in holding.products if name == "shampoo" else ():
        slope = gradient(product.inputs[1])
        steps, elements = _precondition(product, slope._replace(name=slopes.name) if chips > 1 else slope, chips)
        operators = operators + steps
        factors = factors + elements
    title = holding.owner + ("Row-wise Adagrad" if name == "adagrad" else f"{name.capitalize()} update")
    rows = divide_up(updated.elements, ROW)
    update = Elementwise(title, rows, ROW, (slopes, state), (state, updated), optimiser.ops, 1, stands_alone=True)
    return [*operators, update], state.elements + factors


def _precondition(product: MatMul, slope: Tensor, chips: int) -> tuple[list[Operator], int]:
    """Shampoo's products for a chip's blocks of one weight, and their state. Inverse roots are too seldom to count."""
    k = min(product.k, _SHAMPOO_BLOCK)
    n = min(product.n, _SHAMPOO_BLOCK)
    all_blocks = product.groups * divide_up(product.k, k) * divide_up(product.n, n)
    blocks = divide_up(all_blocks, chips)
    slope = slope._replace(elements=divide_up(slope.elements * blocks, all_blocks))
    half = Tensor("half preconditioned", blocks * k * n)
    left = _state("left factors", blocks * k * k)
    right = _state("right factors", blocks * n * n)
    operators: list[Operator] = [
        MatMul("Shampoo: left statistics", k, k, n, (slope, slope), (left,), blocks),
        MatMul("Shampoo: right statistics", n, n, k, (slope, slope), (right,), blocks),
        MatMul("Shampoo: precondition left", k, n, k, (left, slope), (half,), blocks),
        MatMul("Shampoo: precondition right", k, n, n, (half, right), (slope,), blocks),
    ]
    return operators, 2 * (left.elements + right.elements)
