"""Means over time bins of a run: busy shares, power and SRAM. Each is exact inside folded stretches too.

A stage shorter than `even_ps` is spread evenly over its time, from its totals, which needs no recording.
"""

from collections.abc import Callable

import numpy as np

from explorer.analysis.result import Result
from explorer.analysis.trace.recording import Recording
from explorer.engine.records import Rows
from explorer.hardware.machine import Unit
from explorer.plan.lowering.energy import Component
from explorer.simulation.kernel_runs import KernelRun
from explorer.simulation.run import ScheduledOperator
from explorer.workload.graph import Kind

POWER_ROWS = ("static", *(component.name.lower() for component in Component))
_EVEN_BINS = 4


def bin_edges(from_ps: int, to_ps: int, bins: int) -> Rows:
    return from_ps + np.round(np.linspace(0, to_ps - from_ps, bins + 1)).astype(np.int64)


def too_short_to_see_ps(edges_ps: Rows) -> int:
    return _EVEN_BINS * int(edges_ps[1] - edges_ps[0])


def record_all(result: Result, from_ps: int, to_ps: int, is_wanted: Callable[[], bool]) -> bool:
    """The slow part of a first look at a stretch. Return False if it was given up."""
    for kernel_run in dict.fromkeys(
        result.run.timeline[index].kernel_run for index in result.operators_in(from_ps, to_ps)
    ):
        if not (result.has_been_recorded(kernel_run) or is_wanted()):
            return False
        result.buffer_means(kernel_run)
    return True


def operators_at(result: Result, times_ps: Rows) -> Rows:
    return np.maximum(np.searchsorted(result.run.starts_ps, times_ps, side="right") - 1, 0)


def _mean_rates(
    result: Result,
    edges_ps: Rows,
    running_total: Callable[[Recording, Rows], Rows],
    total: Callable[[KernelRun], Rows],
    even_ps: int,
) -> Rows:
    """Each distinct stage is asked once, for all the edges that fall in any of its repeats."""
    run = result.run
    operator_of = operators_at(result, edges_ps)
    numbers: dict[KernelRun, int] = {}
    timeline = run.timeline[operator_of[0] : operator_of[-1] + 1]
    stage_of = np.array([numbers.setdefault(scheduled.kernel_run, len(numbers)) for scheduled in timeline])
    local_ps = edges_ps - run.starts_ps[operator_of]
    at = operator_of - operator_of[0]
    parts = []
    wholes = []
    for kernel_run, number in numbers.items():
        here = np.flatnonzero(stage_of[at] == number)
        times_ps = np.append(local_ps[here], kernel_run.duration_ps)
        if kernel_run.duration_ps < even_ps or not local_ps[here].any():
            totals = np.outer(total(kernel_run), times_ps / max(kernel_run.duration_ps, 1))
        else:
            totals = running_total(result.recording(kernel_run), times_ps)
        parts.append((here, totals[:, :-1]))
        wholes.append(totals[:, -1])
    by_operator = np.array(wholes)[stage_of]
    running = (np.cumsum(by_operator, axis=0) - by_operator)[at].T
    for here, totals in parts:
        running[:, here] += totals
    return np.maximum(np.diff(running, axis=1), 0) / np.maximum(np.diff(edges_ps), 1)


def busy_shares(result: Result, rows: Rows, edges_ps: Rows, even_ps: int = 0) -> Rows:
    """The mean busy share of the resources in each row; `rows` gives each resource's row, or -1."""
    has_row = rows >= 0
    members = np.bincount(rows[has_row])
    shares = _mean_rates(
        result,
        edges_ps,
        lambda recording, times_ps: recording.busy_ps(rows, len(members), times_ps),
        lambda kernel_run: np.bincount(rows[has_row], kernel_run.totals.usage["busy_ps"][has_row]),
        even_ps,
    )
    return shares / np.maximum(members, 1)[:, None]


def amounts_per_s(result: Result, edges_ps: Rows) -> Rows:
    """By Unit: FLOP/s of the matrix units, and bytes a second of what carries them."""
    unit = result.run.machine.resources["unit"]

    def total(kernel_run: KernelRun) -> Rows:
        usage = kernel_run.totals.usage
        return np.bincount(unit, np.where(unit < Unit.SRAM, usage["work"], usage["amount"]), len(Unit))

    return _mean_rates(result, edges_ps, Recording.amounts, total, 0) * 1e12


def power_w(result: Result, edges_ps: Rows, even_ps: int = 0) -> Rows:
    """Of one chip at work: static power, then a row for each Component."""
    dynamic = _mean_rates(result, edges_ps, Recording.energy_j, lambda kernel_run: kernel_run.energy_j, even_ps) * 1e12
    return np.vstack([np.full(len(edges_ps) - 1, result.run.chip.energy.static_w), dynamic])


def buffer_bytes(result: Result, edges_ps: Rows, even_ps: int = 0) -> Rows:
    """In all tiles' buffers, by Kind."""

    def by_kind(kernel_run: KernelRun, by_flow: Rows) -> Rows:
        return np.eye(len(Kind))[:, [flow.kind for flow in kernel_run.flows]] @ by_flow

    return _mean_rates(
        result,
        edges_ps,
        lambda recording, times_ps: by_kind(recording.kernel_run, recording.flow_byte_ps(times_ps)),
        lambda kernel_run: by_kind(kernel_run, result.buffer_means(kernel_run)) * kernel_run.duration_ps,
        even_ps,
    )


def held_bytes(result: Result, scheduled: ScheduledOperator, local_ps: Rows, even_ps: int = 0) -> Rows:
    """A row for each holding of a slot."""
    if scheduled.kernel_run.duration_ps >= even_ps:
        return result.recording(scheduled.kernel_run).held_bytes(scheduled.holdings, local_ps)
    start, end = np.array([holding[2:4] for holding in scheduled.holdings], float).reshape(-1, 2).T[..., None]
    return start + (end - start) * (local_ps / max(scheduled.kernel_run.duration_ps, 1))


def last_level_bytes(result: Result, edges_ps: Rows, even_ps: int = 0) -> Rows:
    """Of resident tensors, by Kind, in the middle of each bin."""
    run = result.run
    times_ps = (edges_ps[:-1] + edges_ps[1:]) // 2
    operator_of = operators_at(result, times_ps)
    groups: dict[object, tuple[ScheduledOperator, list[int]]] = {}
    for at, index in enumerate(operator_of.tolist()):
        scheduled = run.timeline[index]
        groups.setdefault((scheduled.kernel_run, id(scheduled.holdings)), (scheduled, []))[1].append(at)
    held = np.zeros((len(Kind), len(times_ps)))
    for scheduled, here in groups.values():
        local_ps = times_ps[here] - run.starts_ps[operator_of[here]]
        for holding, row in zip(scheduled.holdings, held_bytes(result, scheduled, local_ps, even_ps), strict=True):
            held[holding.kind, here] += row
    return held


def peak_dynamic_power_w(result: Result) -> float:
    """Of one chip, over any of the engine's windows within an operator, or over the whole of a shorter one."""
    return max(
        max(kernel_run.totals.peak_w, float(kernel_run.energy_j.sum()) / max(kernel_run.duration_ps, 1) * 1e12)
        for kernel_run in result.totals
    )
