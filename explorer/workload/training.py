"""A training step of any model: forward, saving activations; backward; and the optimiser."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from explorer.workload.backward import backward_operators, gradient, needed_for_backward, saved
from explorer.workload.graph import (
    Collective,
    Elementwise,
    Kind,
    Layer,
    MatMul,
    Model,
    Operator,
    Sizes,
    Tensor,
    divide_up,
    weight,
)

_SHAMPOO_BLOCK, _ROW = 1024, 1024
_STATE_BYTES = 4


class _Optimiser(NamedTuple):
    moments: int  # values kept for each weight, beside its 32-bit master copy
    ops: int


OPTIMISERS = {"adam": _Optimiser(2, 12), "adagrad": _Optimiser(0, 5), "shampoo": _Optimiser(2, 14)}


def _copy(name: str, sources: list[Tensor], copies: list[Tensor]) -> list[Operator]:
    return [
        Elementwise(
            name, divide_up(source.elements, _ROW), _ROW, (source,), (copy,), 0, stands_alone=True, is_layout=True
        )
        for source, copy in zip(sources, copies, strict=True)
    ]


def _layer_inputs(operators: tuple[Operator, ...], wanted: Callable[[Operator], list[Tensor]]) -> list[Tensor]:
    """Those of the wanted tensors that an earlier layer made."""
    made: set[str] = set()
    found: dict[str, Tensor] = {}
    for operator in operators:
        found |= {tensor.name: tensor for tensor in wanted(operator) if tensor.name not in made}
        made |= {tensor.name for tensor in operator.outputs}
    return list(found.values())


def _saving(operators: tuple[Operator, ...]) -> tuple[Operator, ...]:
    """Each operator also writes out what the backward pass will need of its results."""
    needed: set[str] = set()
    saving: list[Operator] = []
    for operator in reversed(operators):
        copies = tuple(saved(tensor) for tensor in operator.outputs if tensor.name in needed)
        needed = (needed - {tensor.name for tensor in operator.outputs}) | {
            tensor.name for tensor in needed_for_backward(operator)
        }
        if isinstance(operator, Collective):
            saving[:0] = [operator, *_copy("Save", list(operator.outputs[: len(copies)]), list(copies))]
        else:
            saving.insert(0, replace(operator, outputs=operator.outputs + copies))
    inputs = _layer_inputs(operators, needed_for_backward)
    return (*_copy("Save input", inputs, list(map(saved, inputs))), *saving)


def _saved_elements(operators: tuple[Operator, ...]) -> int:
    return sum(tensor.elements for operator in operators for tensor in operator.outputs if tensor.is_stored)


def _state(name: str, elements: int) -> Tensor:
    return Tensor(name, elements, is_stored=True, dtype="fp32")


def _precondition(product: MatMul) -> tuple[list[Operator], int]:
    """Shampoo's products for one weight, in blocks, and its state. The inverse roots are taken too seldom to count."""
    k, n = min(product.k, _SHAMPOO_BLOCK), min(product.n, _SHAMPOO_BLOCK)
    blocks = product.groups * divide_up(product.k, k) * divide_up(product.n, n)
    slope, half = gradient(product.inputs[1]), Tensor("half preconditioned", blocks * k * n)
    left, right = _state("left factors", blocks * k * k), _state("right factors", blocks * n * n)
    operators: list[Operator] = [
        MatMul("Shampoo: left statistics", k, k, n, (slope, slope), (left,), blocks),
        MatMul("Shampoo: right statistics", n, n, k, (slope, slope), (right,), blocks),
        MatMul("Shampoo: precondition left", k, n, k, (left, slope), (half,), blocks),
        MatMul("Shampoo: precondition right", k, n, n, (half, right), (slope,), blocks),
    ]
    return operators, 2 * (left.elements + right.elements)


def _optimise(layer: Layer, name: str, shards: int, element_bits: int) -> tuple[tuple[Operator, ...], int]:
    """The update of a layer's weights, and the bytes of its gradients and state."""
    optimiser, count = OPTIMISERS[name], layer.weight_elements - layer.shared_elements
    if layer.tables:
        # Tables always take row-wise Adagrad, during the backward pass: one value for each row.
        return (), _STATE_BYTES * count // layer.tables.width
    if not count:
        return (), 0
    products = [op for op in layer.operators if isinstance(op, MatMul) and op.inputs[1].kind is Kind.WEIGHT]
    weights = weight("weights", count)
    slopes = gradient(weights)
    operators: list[Operator] = []
    if layer.is_replicated and shards > 1:
        operators.append(Collective("All-reduce gradients", "all_reduce", shards, (slopes,), (slopes,)))
    rows = sum(product.groups * product.k for product in products) if name == "adagrad" else 0
    state, factors = _state("optimiser state", (1 + optimiser.moments) * count + rows), 0
    for product in products if name == "shampoo" else ():
        steps, elements = _precondition(product)
        operators, factors = operators + steps, factors + elements
    title = "Row-wise Adagrad" if name == "adagrad" else f"{name.capitalize()} update"
    operators.append(
        Elementwise(
            title, divide_up(count, _ROW), _ROW, (slopes, state), (state, weights), optimiser.ops, 1, stands_alone=True
        )
    )
    return tuple(operators), count * element_bits // 8 + _STATE_BYTES * (state.elements + factors)


def _passes(layer: Layer, sizes: Sizes, shards: int, element_bits: int) -> list[Layer]:
    """Forward, recomputation, backward and update; those with nothing to do have no operators."""
    forward, again = _saving(layer.operators), tuple[Operator, ...]()
    inputs = _layer_inputs(layer.operators, lambda operator: [t for t in operator.inputs if not t.is_stored])
    if sizes.recomputes and not layer.tables and _saved_elements(forward) > sum(tensor.elements for tensor in inputs):
        kept = [tensor._replace(name=f"kept {tensor.name}", is_stored=True) for tensor in inputs]
        again, forward = (
            (*_copy("Restore input", kept, inputs), *forward),
            (*_copy("Keep input", inputs, kept), *layer.operators),
        )
    update, training_bytes = _optimise(layer, sizes.optimiser, shards, element_bits)
    return [
        replace(
            layer,
            operators=forward,
            cache_elements=0,
            saved_elements=_saved_elements(forward),
            training_bytes=training_bytes,
        ),
        Layer("Recompute", again, saved_elements=_saved_elements(again), is_recomputed=True),
        Layer("Backward", backward_operators(layer.operators, OPTIMISERS["adagrad"].ops)),
        Layer("Update", update),
    ]


def training_layers(model: Model, sizes: Sizes, shards: int, element_bits: int) -> list[Layer]:
    layers = model.layers(sizes._replace(phase="forward"), shards, element_bits)
    known: dict[tuple[int, int], list[Layer]] = {}
    forward, backward, updates = [], list[Layer](), []
    for home, layer in enumerate(layers):
        key = (id(layer.operators), layer.weight_elements - layer.shared_elements)
        if key not in known:
            known[key] = _passes(layer, sizes, shards, element_bits)
        first, *rest = known[key]
        again, back, update = (replace(part, name=f"{part.name} · {layer.name}", home=home) for part in rest)
        forward.append(replace(first, name=layer.name, home=home))
        backward[:0] = [again, back]
        updates.append(update)
    result = layers[-1].operators[-1].outputs[0]
    loss = Elementwise("Loss", divide_up(result.elements, _ROW), _ROW, (result,), (gradient(result),), 4, 1)
    everything = [*forward, Layer("Loss", (loss,), home=len(layers) - 1), *backward, *updates]
    return [layer for layer in everything if layer.operators]
