"""What one chip does in a range of time, and where in the run a name occurs."""

from typing import NamedTuple

import numpy as np

from explorer.analysis.bottleneck.causes import Bound, resource_names
from explorer.analysis.bottleneck.link_levels import uplink_titles
from explorer.analysis.result import Result
from explorer.analysis.trace import curves
from explorer.engine.records import Floats, Ints
from explorer.hardware.machine import Unit
from explorer.units.display import counted, format_bytes, format_share, format_si, format_time

_UNITS = {
    Bound.MATRIX: Unit.MATRIX,
    Bound.VECTOR: Unit.VECTOR,
    Bound.DRAM: Unit.DRAM,
    Bound.NOC: Unit.NOC,
    Bound.LINK: Unit.LINK_OUT,
}


class RangeTotals(NamedTuple):
    duration_ps: int
    operators: int
    amounts: Floats  # by Unit: FLOPs or bytes; the NoC's are counted at every hop
    busy: Floats  # by Unit: the mean share of its members
    energy_j: float
    uplinks_busy: Floats  # for each level of links, its fullest one where that lies beyond the chip's ports


def total_range(result: Result, from_ps: int, to_ps: int) -> RangeTotals:
    edges_ps = np.array([from_ps, to_ps])
    seconds = (to_ps - from_ps) * 1e-12
    machine = result.run.machine
    busy = np.zeros(len(Unit) + len(machine.uplinks))
    rows = machine.resources["unit"].copy()
    rows[machine.uplinks] = len(Unit) + np.arange(len(machine.uplinks))  # they stand for other chips' links
    shares = curves.busy_shares(result, rows, edges_ps)[:, 0]
    busy[: len(shares)] = shares
    amounts = curves.amounts_per_s(result, edges_ps)[:, 0] * seconds
    energy_j = float(curves.power_w(result, edges_ps).sum()) * seconds
    operators = len(result.run.timeline.ids_between(from_ps, to_ps))
    return RangeTotals(to_ps - from_ps, operators, amounts, busy[: len(Unit)], energy_j, busy[len(Unit) :])


def _level_facts(result: Result, totals: RangeTotals) -> list[tuple[str, str]]:
    """The levels that hold messages up."""
    chip = result.run.chip
    shares = {chip.links.label: float(totals.busy[Unit.LINK_OUT])}
    for title, share in zip(uplink_titles(chip), totals.uplinks_busy.tolist(), strict=True):
        shares[title] = max(shares.get(title, 0.0), share)
    return [(title, f"{format_share(min(share, 1))} busy") for title, share in shares.items() if share]


def range_facts(result: Result, totals: RangeTotals) -> list[tuple[str, str]]:
    names = resource_names(result.run.chip)
    seconds = totals.duration_ps * 1e-12
    facts = [
        ("", format_time(totals.duration_ps)),
        ("", counted(totals.operators, "operator")),
        ("Energy", f"{format_si(totals.energy_j, 'J')}, {format_si(totals.energy_j / seconds, 'W')}"),
    ]
    for bound, unit in _UNITS.items():
        amount = float(totals.amounts[unit])
        busy = f"{format_share(min(totals.busy[unit], 1))} busy"
        traffic = f"{format_bytes(amount)}, {format_si(amount / seconds, 'B/s')}"
        if bound is Bound.MATRIX:
            facts.append((names[bound], f"{format_si(amount / seconds, 'FLOP/s', lowest=0)}, {busy}"))
        elif bound is Bound.VECTOR:
            facts.append((names[bound], busy))
        elif bound is Bound.LINK and totals.uplinks_busy.any():
            facts.append(("Links", traffic))
            facts += _level_facts(result, totals)
        elif bound in names and amount >= 1:
            facts.append((names[bound], f"{traffic}, {busy}"))
    return facts


def search_operators(result: Result, text: str) -> Ints:
    """The operators whose name, or the name of a tensor that they touch, contains the text; in order of start."""
    wanted = text.strip().casefold()
    timeline = result.run.timeline
    if not wanted:
        return np.zeros(0, np.int64)
    kernel_runs = {
        kernel_run
        for kernel_run in result.totals
        if any(wanted in flow.name.casefold() for flow in kernel_run.flows if flow.action != "work")
    }
    is_match = [
        scheduled.kernel_run in kernel_runs or wanted in timeline.name(scheduled.id).casefold()
        for scheduled in timeline
    ]
    matches = np.flatnonzero(is_match)
    return matches[np.argsort(timeline.start_ranks[matches])]
