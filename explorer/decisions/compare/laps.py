"""Stretches that the sides of a comparison start together: the whole run for a race, or each layer in turn."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from explorer.analysis.metrics.operators import repeats
from explorer.analysis.result import Result
from explorer.decisions.compare.layer_times import layer_times
from explorer.simulation.run import Run


class SideLap(NamedTuple):
    """One side's part of a lap: times of its own cursor, and when each comes on the shared clock."""

    cursors_ps: tuple[int, ...]
    clocks_ps: tuple[float, ...]

    @property
    def from_ps(self) -> int:
        return self.cursors_ps[0]

    @property
    def to_ps(self) -> int:
        return self.cursors_ps[-1]

    @property
    def length_ps(self) -> float:
        return self.clocks_ps[-1]

    def cursor_ps(self, clock_ps: float) -> int:
        last_ps = max(self.to_ps - 1, 0)
        return min(int(np.interp(clock_ps, self.clocks_ps, self.cursors_ps)), last_ps)

    def clock_ps(self, cursor_ps: int) -> float:
        return float(np.interp(cursor_ps, self.cursors_ps, self.clocks_ps))


class Lap(NamedTuple):
    name: str
    legs: list[SideLap | None]  # None for a side that does not run, or lacks the layer

    @property
    def length_ps(self) -> float:
        return max((leg.length_ps for leg in self.legs if leg), default=0) or 1


def _whole_run(run: Run) -> SideLap:
    """A sampled step of serving lasts as long as all those that it stands for."""
    cursors_ps = [0]
    clocks_ps = [0.0]
    for sample, segments in groupby(run.pipeline.segments, key=lambda segment: segment.sample):
        last = list(segments)[-1]
        from_ps, to_ps = run.pipeline.spans_ps[sample]
        cursors_ps.append(last.end_ps)
        steps = float(repeats(run, run.timeline[last.operator_ids[0]]))
        clocks_ps.append(clocks_ps[-1] + (to_ps - from_ps) * steps)
    whole_ps = clocks_ps[-1] or 1
    stretched_ps = [clock_ps / whole_ps * run.latency_s * 1e12 for clock_ps in clocks_ps]
    return SideLap(tuple(cursors_ps), tuple(stretched_ps))


def race(results: Sequence[Result | None]) -> Lap:
    """Each side ends at its latency. Waits and repeats that the cursor skips are spread evenly over their step."""
    return Lap("Whole run", [_whole_run(result.run) if result else None for result in results])


def _layer_leg(from_ps: int, to_ps: int) -> SideLap:
    return SideLap((from_ps, to_ps), (0, to_ps - from_ps))


def laps_by_layer(results: Sequence[Result | None], names: Sequence[str]) -> list[Lap]:
    sides = [layer_times(result) if result else {} for result in results]
    laps = []
    for name in names:
        spans = [side[name].span_ps if name in side else None for side in sides]
        if any(spans):
            laps.append(Lap(name, [_layer_leg(*span) if span else None for span in spans]))
    return laps
