"""Which tensor occupies which memory over a stretch of the run, and each tensor's life."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from explorer.analysis.result import Result
from explorer.analysis.trace import curves
from explorer.engine.records import Rows
from explorer.plan.kernels import Access, Exchange
from explorer.simulation.run import ScheduledOperator
from explorer.workload.graph import Kind

_ENDING = ("last use", "prefetched", "kept between passes", "cached as it passes")


@dataclass(eq=False)
class Band:
    """One stay of one tensor, with its bytes in consecutive bins."""

    name: str
    kind: Kind
    operator_id: int  # the first in view that holds it
    last_operator: int
    first_bin: int
    size_bytes: Rows
    below_bytes: Rows  # of the bands that it lies on


class Happening(NamedTuple):
    operator_id: int
    what: str  # made, prefetched, read, spilled, evicted, freed or pinned
    name: str
    size_bytes: int


class Occupancy(NamedTuple):
    result: Result
    edges_ps: Rows
    last_level: list[Band]
    buffers: list[Band]
    moves: list[Happening]


def _is_eviction(scheduled: ScheduledOperator) -> bool:
    return isinstance(scheduled.kernel_run.work, Exchange) and scheduled.kernel_run.work.pattern == "evict"


def _accesses(scheduled: ScheduledOperator, side: str) -> list[Access]:
    overlapped = scheduled.kernel_run.request.overlapped
    works = [scheduled.kernel_run.work, *([overlapped.exchange] if overlapped else [])] * (not _is_eviction(scheduled))
    return [access for work in works for access in getattr(work, side)]


def moves_of(result: Result, index: int) -> Iterator[Happening]:
    """What an operator moves between the store and DRAM, besides its own reads and the run's results."""
    scheduled = result.run.timeline[index]
    work = scheduled.kernel_run.work
    request = scheduled.kernel_run.request
    if request.prefetch:
        yield Happening(index, "prefetched", request.prefetch.tensor.name, request.prefetch.size_bytes)
    for access, share in zip(work.outputs, request.placement.outputs, strict=True):
        if _is_eviction(scheduled):
            yield Happening(index, "evicted", access.tensor.name, access.size_bytes)
        elif share < 1 and result.run.machine.dram and not access.tensor.is_stored:
            yield Happening(index, "spilled", access.tensor.name, round(access.size_bytes * (1 - share)))


def _stack(bands: list[Band], bins: int) -> list[Band]:
    """What stays longest lies lowest, so that nothing drops when a tensor is freed."""
    bands = sorted((band for band in bands if band.size_bytes.any()), key=lambda band: -band.last_operator)
    level = np.zeros(bins)
    for band in bands:
        here = slice(band.first_bin, band.first_bin + len(band.size_bytes))
        band.below_bytes = level[here].copy()
        level[here] += band.size_bytes
    return bands


def occupy(result: Result, edges_ps: Rows) -> Occupancy:
    """The store in the middle of each bin, and the buffers' mean over the part of it in the same operator."""
    run = result.run
    times_ps = (edges_ps[:-1] + edges_ps[1:]) // 2
    even_ps = curves.too_short_to_see_ps(edges_ps)
    operator_ids = result.operators_in(edges_ps[0], edges_ps[-1])
    nothing = np.zeros(0)
    firsts = np.searchsorted(
        curves.operators_at(result, times_ps), np.arange(operator_ids.start, operator_ids.stop + 1)
    ).tolist()
    last_level = list[Band]()
    buffers = list[Band]()
    staying = dict[str, Band]()
    for index, first, end in zip(operator_ids, firsts, firsts[1:], strict=False):
        scheduled = run.timeline[index]
        before = staying
        staying = {}
        held = (
            curves.held_bytes(result, scheduled, times_ps[first:end] - scheduled.start_ps, even_ps)
            if end > first
            else None
        )
        for row, holding in enumerate(scheduled.holdings):
            band = before.pop(holding.name, None) if holding.start_bytes else None
            if not band:
                last_level.append(band := Band(holding.name, holding.kind, index, index, first, nothing, nothing))
            band.last_operator = index
            band.kind = holding.kind
            if held is not None:
                band.size_bytes = np.append(band.size_bytes, held[row])
            if holding.note not in _ENDING:
                staying[holding.name] = band
        if end == first:
            continue
        if scheduled.kernel_run.duration_ps < even_ps:
            means = np.repeat(result.buffer_means(scheduled.kernel_run)[:, None], end - first, axis=1)
        else:
            local_ps = np.clip(edges_ps[first : end + 1] - scheduled.start_ps, 0, scheduled.kernel_run.duration_ps)
            means = np.diff(result.recording(scheduled.kernel_run).flow_byte_ps(local_ps)) / np.maximum(
                np.diff(local_ps), 1
            )
        flows = sorted(
            zip(scheduled.kernel_run.flows, np.maximum(means, 0), strict=True), key=lambda pair: pair[0].kind
        )
        buffers += [Band(flow.name, flow.kind, index, index, first, row, nothing) for flow, row in flows]
    moves = [move for index in operator_ids for move in moves_of(result, index)]
    return Occupancy(result, edges_ps, _stack(last_level, len(times_ps)), _stack(buffers, len(times_ps)), moves)


def life_of(result: Result, index: int, name: str) -> list[Happening]:
    """Of the tensor that has this name at this operator: a name means its latest writer, or this layer's weights."""
    timeline = result.run.timeline

    def find(at: int, side: str) -> Access | None:
        return next((access for access in _accesses(timeline[at], side) if access.tensor.name == name), None)

    if pinned := next((held for held in timeline[index].holdings if held.name == name and held.is_pinned), None):
        return [Happening(0, "pinned", name, pinned.start_bytes)]
    if any(move.name == name and move.what == "prefetched" for move in moves_of(result, index)):
        index = next((at for at in range(index, len(timeline)) if find(at, "inputs")), index)
    known = find(index, "inputs") or find(index, "outputs")
    if known and known.tensor.is_stored:
        layer = result.run.layer_operator_ids[timeline[index].layer]
        first = next(at for at in layer if find(at, "inputs") or find(at, "outputs"))
        span = range(first - bool(first and timeline[first - 1].kernel_run.request.prefetch), layer.stop)
    elif known or any(holding.name == name for holding in timeline[index].holdings):
        first = next((at for at in range(index, -1, -1) if find(at, "outputs")), 0)
        span = range(
            first, next((at + 1 for at in range(index + 1, len(timeline)) if find(at, "outputs")), len(timeline))
        )
    else:  # partial sums and the like never leave the operator
        return [Happening(index, "made", name, 0), Happening(index, "freed", name, 0)]
    life: list[Happening] = []
    for at in span:
        written = find(at, "outputs")
        read = find(at, "inputs")
        is_next_life = bool(written and not written.tensor.is_stored and at > max(span.start, index))
        if written and not is_next_life:
            life.append(Happening(at, "made", name, written.size_bytes))
        elif read:
            life.append(Happening(at, "read", name, read.size_bytes))
        life += [move for move in moves_of(result, at) if move.name == name and not is_next_life]
    if life and (held := [holding for holding in timeline[life[-1].operator_id].holdings if holding.name == name]):
        life.append(Happening(life[-1].operator_id, "freed", name, held[0].end_bytes))
    return life
