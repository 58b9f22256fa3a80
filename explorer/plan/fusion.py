"""Turn layers into kernels, fusing vector work onto whatever makes its input, as a compiler would."""

from dataclasses import replace
from functools import lru_cache

from explorer.engine.tiling import G, M, N, mask
from explorer.hardware.machine import Unit
from explorer.plan.kernels import SUM_BYTES, Kernel, Step, Work, accesses, elementwise_inputs, make_work
from explorer.plan.options import Formats
from explorer.workload.graph import Elementwise, Layer, Operator

_MOST_INPUTS = 10  # the tiling search has room for twelve
Names = frozenset[str]


def build_work(layers: list[Layer], formats: Formats, fuses: bool) -> list[list[Work]]:
    """By layer. Layers that repeat share one list."""
    known: dict[tuple[int, Names], tuple[list[Work], Names]] = {}
    work = []
    alive = Names()
    for layer in reversed(layers):
        key = (id(layer.operators), alive)
        if key not in known:
            pieces, before = _build_layer(layer.operators, alive, formats, fuses)
            known[key] = list(pieces), before
        own, alive = known[key]
        work.append(own)
    return work[::-1]


@lru_cache(maxsize=512)  # the plans of a search have many layers in common
def _build_layer(
    operators: tuple[Operator, ...], alive_after: Names, formats: Formats, fuses: bool
) -> tuple[tuple[Work, ...], Names]:
    """Its work, and the tensors that are alive before it."""
    alive = [alive_after]
    for operator in reversed(operators):
        kept = alive[-1] - {tensor.name for tensor in operator.outputs}
        alive.append(kept | {tensor.name for tensor in operator.inputs if not tensor.is_stored})
    work: list[Work] = []
    for operator, needed in zip(operators, alive[-2::-1], strict=True):
        previous = work[-1] if work and fuses else None
        if isinstance(operator, Elementwise) and isinstance(previous, Kernel) and _can_follow(previous, operator):
            work[-1] = _fuse(previous, operator, needed - {tensor.name for tensor in operator.outputs})
        else:
            work += make_work(operator, formats, fuses)
    return tuple(work), alive[-1]


def _can_follow(kernel: Kernel, operator: Elementwise) -> bool:
    made = [access.tensor for access in kernel.outputs]
    if operator.stands_alone or operator.is_layout or not operator.inputs or operator.inputs[0] not in made:
        return False
    if kernel.steps[-1].unit is Unit.LAYOUT or kernel.steps[-1].sorts:
        return False
    if len(kernel.inputs) + len(operator.inputs) > _MOST_INPUTS:
        return False
    return not operator.needs_whole_rows or (not kernel.products and kernel.sizes[M] == operator.rows)


@lru_cache(maxsize=1024)
def _fuse(kernel: Kernel, operator: Elementwise, still_needed: Names) -> Kernel:
    formats = kernel.formats
    made = {access.tensor.name for access in kernel.outputs}
    others = tuple(access for access in elementwise_inputs(operator, formats)[1:] if access.tensor.name not in made)
    outputs = accesses(operator.outputs, formats)
    used = {tensor.name for tensor in operator.inputs} - still_needed
    kept = tuple(access for access in kernel.outputs if access.tensor.is_stored or access.tensor.name not in used)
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
