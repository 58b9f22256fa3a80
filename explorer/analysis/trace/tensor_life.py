"""What happens to a tensor, from its making to its last use. A life follows the program's order: the operators' ids."""

from collections.abc import Iterator
from typing import NamedTuple

from explorer.analysis.result import Result
from explorer.plan.kernels import Access, Exchange, Work
from explorer.simulation.timeline import ScheduledOperator


class Happening(NamedTuple):
    operator_id: int
    what: str  # made, prefetched, read, spilled, evicted, freed or pinned
    name: str
    size_bytes: int


def _is_eviction(work: Work) -> bool:
    return isinstance(work, Exchange) and work.pattern == "evict"


def _works(scheduled: ScheduledOperator) -> list[Work]:
    """Its own, and the collective beside it. An eviction moves a tensor without using it."""
    request = scheduled.kernel_run.request
    if _is_eviction(request.work):
        return []
    return [request.work, request.overlapped.exchange] if request.overlapped else [request.work]


def _read(scheduled: ScheduledOperator, name: str) -> Access | None:
    inputs = (access for work in _works(scheduled) for access in work.inputs)
    return next((access for access in inputs if access.tensor.name == name), None)


def _written(scheduled: ScheduledOperator, name: str) -> Access | None:
    outputs = (access for work in _works(scheduled) for access in work.outputs)
    return next((access for access in outputs if access.tensor.name == name), None)


def moves_of(result: Result, operator_id: int) -> Iterator[Happening]:
    """What an operator moves between the last-level SRAM and DRAM, besides its own reads and the run's results."""
    request = result.run.timeline[operator_id].kernel_run.request
    if request.prefetch:
        yield Happening(operator_id, "prefetched", request.prefetch.tensor.name, request.prefetch.size_bytes)
    for access, resident_share in zip(request.work.outputs, request.placement.outputs, strict=True):
        name = access.tensor.name
        if _is_eviction(request.work):
            yield Happening(operator_id, "evicted", name, access.size_bytes)
        elif resident_share < 1 and result.run.machine.dram and not access.tensor.is_stored:
            yield Happening(operator_id, "spilled", name, round(access.size_bytes * (1 - resident_share)))


def life_of(result: Result, operator_id: int, name: str) -> list[Happening]:
    """Of the tensor that has this name at this operator: a name means its latest writer, or this layer's weights."""
    timeline = result.run.timeline
    for holding in timeline[operator_id].holdings:
        if holding.name == name and holding.is_pinned:
            return [Happening(0, "pinned", name, holding.start_bytes)]
    if any(move.name == name and move.what == "prefetched" for move in moves_of(result, operator_id)):
        readers = (at for at in range(operator_id, len(timeline)) if _read(timeline[at], name))
        operator_id = next(readers, operator_id)

    scheduled = timeline[operator_id]
    access = _read(scheduled, name) or _written(scheduled, name)
    if access and access.tensor.is_stored:
        operator_ids = _within_layer(result, scheduled.layer, name)
    elif access or any(holding.name == name for holding in scheduled.holdings):
        operator_ids = _between_writers(result, operator_id, name)
    else:  # partial sums and the like never leave the operator
        return [Happening(operator_id, "made", name, 0), Happening(operator_id, "freed", name, 0)]

    life = []
    for at in operator_ids:
        written = _written(timeline[at], name)
        read = _read(timeline[at], name)
        # The next writer of the name makes another tensor, though it may read this one first.
        is_next_life = written and not written.tensor.is_stored and at > max(operator_ids.start, operator_id)
        if written and not is_next_life:
            life.append(Happening(at, "made", name, written.size_bytes))
        elif read:
            life.append(Happening(at, "read", name, read.size_bytes))
        if not is_next_life:
            life += [move for move in moves_of(result, at) if move.name == name]
    if life:
        last = timeline[life[-1].operator_id]
        held = next((holding for holding in last.holdings if holding.name == name), None)
        if held:
            life.append(Happening(last.id, "freed", name, held.end_bytes))
    return life


def _within_layer(result: Result, layer: int, name: str) -> range:
    """From a stored tensor's first use in a layer, or the prefetch just before that, to the layer's end."""
    timeline = result.run.timeline
    operator_ids = result.run.layer_operator_ids[layer]
    first = next(at for at in operator_ids if _read(timeline[at], name) or _written(timeline[at], name))
    if first > 0 and timeline[first - 1].kernel_run.request.prefetch:
        first -= 1
    return range(first, operator_ids.stop)


def _between_writers(result: Result, operator_id: int, name: str) -> range:
    """From the latest writer of a name to the next, both included."""
    timeline = result.run.timeline
    earlier_writers = (at for at in range(operator_id, -1, -1) if _written(timeline[at], name))
    later_writers = (at for at in range(operator_id + 1, len(timeline)) if _written(timeline[at], name))
    return range(next(earlier_writers, 0), next(later_writers, len(timeline) - 1) + 1)
