"""A training step of any model: forward, saving activations; backward; and the optimiser."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from explorer.workload.graph import Collective, Elementwise, Group, Layer, Operator, Tensor, divide_up
from explorer.workload.passes.backward import backward_operators, gradient, needed_for_backward, saved
from explorer.workload.passes.optimiser import OPTIMISERS, ROW, optimise
from explorer.workload.sizes import Sizes

Operators = tuple[Operator, ...]


def _copy(name: str, sources: list[Tensor], copies: list[Tensor]) -> list[Operator]:
    return [
        Elementwise(
            name, divide_up(source.elements, ROW), ROW, (source,), (copy,), 0, stands_alone=True, is_layout=True
        )
        for source, copy in zip(sources, copies, strict=True)
    ]


def _layer_inputs(operators: Operators, wanted: Callable[[Operator], list[Tensor]]) -> list[Tensor]:
    """Those of the wanted tensors that an earlier layer made."""
    made: set[str] = set()
    found: dict[str, Tensor] = {}
    for operator in operators:
        found |= {tensor.name: tensor for tensor in wanted(operator) if tensor.name not in made}
        made |= {tensor.name for tensor in operator.outputs}
    return list(found.values())


def _saving(operators: Operators) -> Operators:
    """Each operator also writes out what the backward pass will need of its results."""
    needed: set[str] = set()
    saving: list[Operator] = []
    for operator in reversed(operators):
        copies = tuple(saved(tensor) for tensor in operator.outputs if tensor.name in needed)
        needed = (needed - {tensor.name for tensor in operator.outputs}) | {
            tensor.name for tensor in needed_for_backward(operator)
        }
        if isinstance(operator, Collective) and operator.is_repeatable and copies:
            needed.add(operator.inputs[0].name)  # the slice is saved, and gathered again
            saving.insert(0, operator)
        elif isinstance(operator, Collective):
            saving[:0] = [operator, *_copy("Save", list(operator.outputs[: len(copies)]), list(copies))]
        else:
            saving.insert(0, replace(operator, outputs=operator.outputs + copies))
    inputs = _layer_inputs(operators, lambda operator: [tensor for tensor in operator.inputs if tensor.name in needed])
    return (*_copy("Save input", inputs, list(map(saved, inputs))), *saving)


def _regathering(operators: Operators, backward: Operators) -> Operators:
    """Gather a saved slice one operator before it is wanted, so that it can travel meanwhile."""
    steps = list(backward)
    for gather in reversed(operators):
        if isinstance(gather, Collective) and gather.is_repeatable:
            whole = gather.outputs[0]._replace(name=f"{gather.outputs[0].name} again")
            wanting = next((at for at, step in enumerate(steps) if saved(gather.outputs[0]) in step.inputs), None)
            if wanting is not None:
                inputs = tuple(whole if t == saved(gather.outputs[0]) else t for t in steps[wanting].inputs)
                steps[wanting] = replace(steps[wanting], inputs=inputs)  # type: ignore[arg-type]
                steps.insert(max(wanting - 1, 0), replace(gather, inputs=(saved(gather.inputs[0]),), outputs=(whole,)))
    return tuple(steps)


def _saved_elements(operators: Operators) -> int:
    return sum(tensor.elements for operator in operators for tensor in operator.outputs if tensor.is_stored)


@lru_cache(maxsize=256)  # the plans of a search have many layers in common
def _forward_passes(operators: Operators, may_recompute: bool) -> tuple[Operators, Operators]:
    """The first, and the one that recomputes."""
    forward = _saving(operators)
    inputs = _layer_inputs(operators, lambda operator: [t for t in operator.inputs if not t.is_stored])
    if not may_recompute or _saved_elements(forward) <= sum(tensor.elements for tensor in inputs):
        return forward, ()
    kept = [tensor._replace(name=f"kept {tensor.name}", is_stored=True) for tensor in inputs]
    return (*_copy("Keep input", inputs, kept), *operators), (*_copy("Restore input", kept, inputs), *forward)


@lru_cache(maxsize=256)
def _backward_pass(operators: Operators, table_replicas: Group) -> Operators:
    return _regathering(operators, backward_operators(operators, OPTIMISERS["adagrad"].ops, table_replicas))


def _passes(layer: Layer, sizes: Sizes, shards: int, element_bits: int) -> list[Layer]:
    """Forward, recomputation, backward and update; those with nothing to do have no operators."""
    forward, again = _forward_passes(layer.operators, sizes.recomputes and not layer.tables)
    looks_up = any(tensor.is_gathered for operator in layer.operators for tensor in operator.inputs)
    backward = _backward_pass(layer.operators, Group(sizes.sharing.dp if looks_up else 1, shards))
    reductions, update, training_bytes = optimise(layer, sizes, shards, element_bits)
    # Gradients are whole only after the last micro-batch. With one, they travel behind the next layer's backward pass.
    if sizes.sharing.accumulates or not backward:
        update = reductions + update
    else:
        backward += reductions
    return [
        layer.but(
            operators=forward,
            cache_elements=0,
            saved_elements=_saved_elements(forward),
            training_bytes=training_bytes,
            step="forward",
        ),
        Layer("Recompute", again, saved_elements=_saved_elements(again), step="backward", is_recomputed=True),
        Layer("Backward", backward, step="backward"),
        Layer("Update", update, step="update"),
    ]


def training_layers(layers: list[Layer], sizes: Sizes, shards: int, element_bits: int) -> list[Layer]:
    """From the layers of a forward pass."""
    known: dict[tuple[int, int], list[Layer]] = {}
    forward = []
    backward = list[Layer]()
    updates = []
    for home, layer in enumerate(layers):
        key = (id(layer.operators), layer.weight_elements - layer.shared_elements)
        if key not in known:
            known[key] = _passes(layer, sizes, shards, element_bits)
        first, *rest = known[key]
        again, back, update = (part.but(name=f"{part.name} · {layer.name}", home=home) for part in rest)
        forward.append(first.but(name=layer.name, home=home))
        backward[:0] = [again, back]
        updates.append(update)
    result = layers[-1].operators[-1].outputs[0]
    loss = Elementwise("Loss", divide_up(result.elements, ROW), ROW, (result,), (gradient(result),), 4, 1)
    everything = [*forward, Layer("Loss", (loss,), step="forward", home=len(layers) - 1), *backward, *updates]
    return [layer for layer in everything if layer.operators]
