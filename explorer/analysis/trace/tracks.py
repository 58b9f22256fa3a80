"""The timeline's tracks, what each unfolds into, and their values over a stretch of the run."""

from dataclasses import dataclass

import numpy as np

from explorer.analysis.result import Result
from explorer.analysis.trace import curves
from explorer.analysis.trace.tasks import SLICE, PlacedTask, critical_slices, pieces_of, slices_of
from explorer.engine.records import Rows
from explorer.hardware.machine import Machine, Unit

_MOST_TILE_ROWS = 64
_HOT_LINKS = 48
_BINS_A_SLICE = 3
GROUPS = dict.fromkeys((Unit.MATRIX, Unit.VECTOR, Unit.LAYOUT, Unit.CONTROL, Unit.REDUCE), "tiles") | {
    Unit.SRAM: "sram",
    Unit.NOC: "noc",
    Unit.DRAM: "dram",
    Unit.LINK_OUT: "link",
    Unit.LINK_IN: "link",
    Unit.HOST: "host",
}


@dataclass(frozen=True, eq=False)
class Measured:
    result: Result
    edges_ps: Rows
    values: dict[str, Rows]  # by folded track, with a column for each bin
    shares: dict[int, Rows]  # by resource whose tasks are too many to tell apart
    slices: dict[int, Rows]  # by each other resource
    placed: PlacedTask | None
    critical: Rows  # the slices that lead to it


def tile_rows(machine: Machine) -> Rows:
    """The row of the tiles' track that each tile is in."""
    count = len(machine.tiles)
    return np.arange(count) * min(count, _MOST_TILE_ROWS) // count


def list_members(result: Result) -> dict[str, Rows]:
    """By track, the resources that the run uses: the NoC's busiest first, the others in the floorplan's order."""
    resources = result.run.machine.resources
    busy_ps = sum(kernel_run.totals.usage["busy_ps"] for kernel_run in result.totals)
    order = np.where(resources["unit"] == Unit.NOC, -busy_ps, resources["node"])
    used = np.flatnonzero(busy_ps)
    used = used[np.argsort(order[used], kind="stable")]
    return {
        name: used[np.isin(resources["unit"][used], [unit for unit in GROUPS if GROUPS[unit] == name])]
        for name in GROUPS.values()
    }


def link_track_title(result: Result) -> str:
    run = result.run
    return "Busiest link level" if len(run.system.levels) > 1 else run.chip.links.label


def _folded_values(result: Result, edges_ps: Rows, even_ps: int) -> dict[str, Rows]:
    machine = result.run.machine
    by_tile = tile_rows(machine)
    count = int(by_tile[-1]) + 1
    rows = np.full(len(machine.resources), -1)
    rows[machine.units[Unit.MATRIX]] = by_tile
    rows[machine.units[Unit.VECTOR]] = count + by_tile * (machine.vector_nodes is machine.tiles)
    first = rows.max() + 1
    means = {"dram": Unit.DRAM, "link": Unit.LINK_OUT, "host": Unit.HOST}
    for at, unit in enumerate(means.values()):
        rows[machine.of_unit(unit)] = first + at
    rows[machine.units[Unit.CONTROL]] = first + 3
    levels = first + 4 + np.arange(len(machine.uplinks))
    rows[machine.uplinks] = levels
    hot_links = result.hottest_links[-_HOT_LINKS:]
    first_hot = first + 4 + len(levels)
    rows[hot_links] = first_hot + np.arange(len(hot_links))
    shares = np.minimum(curves.busy_shares(result, rows, edges_ps, even_ps), 1)
    return (
        {name: shares[first + at, None] for at, name in enumerate((*means, "control"))}
        | {
            "link": shares[[first + 1, *levels]].max(axis=0, keepdims=True),  # the chip's ports, or a level beyond them
            "noc": shares[first_hot:].max(axis=0, keepdims=True, initial=0),
            "tiles": np.stack(np.broadcast_arrays(shares[:count], shares[count:first])),
            "sram": curves.last_level_bytes(result, edges_ps, even_ps) + curves.buffer_bytes(result, edges_ps, even_ps),
            "power": curves.power_w(result, edges_ps, even_ps),
        }
    )


def _content(result: Result, edges_ps: Rows) -> object:
    timeline = [result.run.timeline[index] for index in result.operators_in(edges_ps[0], edges_ps[-1])]
    return (edges_ps - timeline[0].start_ps).tobytes(), [
        (scheduled.kernel_run, scheduled.holdings) for scheduled in timeline
    ]


def measure(
    result: Result,
    edges_ps: Rows,
    resources: tuple[int, ...],
    placed: PlacedTask | None = None,
    earlier: Measured | None = None,
) -> Measured:
    """The folded tracks are taken from an earlier view of the same stages, as when one layer repeats another."""
    from_ps = int(edges_ps[0])
    to_ps = int(edges_ps[-1])
    even_ps = curves.too_short_to_see_ps(edges_ps)
    slices = {}
    shares = {}
    if resources and (pieces := pieces_of(result, from_ps, to_ps)) is not None:
        found = slices_of(result, np.array(resources), pieces)
        for resource in resources:
            if len(own := np.flatnonzero(found["resource"] == resource)) * _BINS_A_SLICE < len(edges_ps):
                slices[resource] = found[own]
    if crowded := [resource for resource in resources if resource not in slices]:
        rows = np.full(len(result.run.machine.resources), -1)
        rows[crowded] = np.arange(len(crowded))
        shares = dict(zip(crowded, np.minimum(curves.busy_shares(result, rows, edges_ps, even_ps), 1), strict=True))
    critical = critical_slices(result, placed, from_ps, to_ps) if placed else np.zeros(0, SLICE)
    if earlier and _content(earlier.result, earlier.edges_ps) == _content(result, edges_ps):
        values = earlier.values
    else:
        values = _folded_values(result, edges_ps, even_ps)
    return Measured(result, edges_ps, values, shares, slices, placed, critical)
