"""Fold steady loops: run a few turns, and stretch the time by the period that they settle to.

A folded loop runs a lead-in, one window of turns and a lead-out. The window stands for all the turns
left out, so its tasks weigh more, and its stretch of time repeats. Windows of inner loops lie within
the turns of outer ones, so the real time is the simulated time with one warp for each folded loop.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from explorer.engine.program import Program
from explorer.engine.records import ITERATION, LOOPS, Rows

Accumulator = Callable[[Rows], Rows]  # sorted times → a row of running totals for each track


class LoopFold(NamedTuple):
    iterations: int  # how many are simulated
    window_start: int = 0
    window: int = 0
    repeats: int = 0  # of the window, beyond the one that is simulated


def fold_loops(program: Program, window_iterations: int | None) -> tuple[LoopFold, ...]:
    """Fold each loop that is long enough, to a window of at least `window_turns` innermost turns."""
    folds: list[LoopFold] = []
    inner_iterations = 1
    for loop in reversed(range(LOOPS)):
        count = program.counts[loop]
        fold = LoopFold(program.counts[loop])
        if window_iterations and not program.unfoldable >> loop & 1:
            # Loads run up to `lead` turns ahead, so that many at each end are not steady.
            margin = math.ceil(program.lead / inner_iterations)
            window = math.ceil(window_iterations / inner_iterations)
            repeats = (count - 2 * margin - 2 * window) // window
            if repeats > 0:
                iterations = count - repeats * window
                fold = LoopFold(iterations, iterations - margin - window, window, repeats)
        folds.insert(0, fold)
        inner_iterations *= fold.iterations
    return tuple(folds)


def list_iterations(folds: tuple[LoopFold, ...]) -> Rows:
    iterations = np.zeros([fold.iterations for fold in folds], ITERATION)
    iterations["weight"] = 1
    for loop, fold in enumerate(folds):
        along = iterations.swapaxes(loop, 0)
        along["first"][0] |= 1 << loop
        along["last"][-1] |= 1 << loop
        along["weight"][fold.window_start : fold.window_start + fold.window] *= fold.repeats + 1
    return iterations.reshape(-1)


@dataclass(frozen=True, eq=False)
class _Warp:
    """Disjoint windows of an inner time, each played `repeats` more times in the outer time."""

    loop: int
    starts: Rows
    ends: Rows
    repeats: int

    @property
    def added_before(self) -> Rows:
        return np.concatenate([[0], np.cumsum((self.ends - self.starts) * self.repeats)])

    def outward(self, times: Rows) -> Rows:
        return times + self.added_before[np.searchsorted(self.ends, times, side="right")]

    def inward(self, times: Rows) -> tuple[Rows, Rows, Rows]:
        """Return the inner times, the window that each is in or past, and how many of its repeats are done."""
        added = self.added_before
        window = np.maximum(np.searchsorted(self.starts + added[:-1], times, side="right") - 1, 0)
        period = (self.ends - self.starts)[window]
        done = np.clip((times - added[window] - self.starts[window]) // np.maximum(period, 1), 0, self.repeats)
        return times - added[window] - done * period, window, done


class Unfolding:
    """Maps the time of a whole stage to the time of the turns that were simulated."""

    def __init__(self, folds: tuple[LoopFold, ...], iteration_end_ps: Rows, end_ps: int) -> None:
        self.folds = folds
        self._warps: list[_Warp] = []  # outermost first
        self._marks = marks = np.concatenate([[0], iteration_end_ps, [end_ps]])
        self.drift = 0.0  # the share by which the duration would change if the windows before were repeated instead
        stride = 1
        for loop in reversed(range(LOOPS)):
            fold = folds[loop]
            if fold.repeats:
                firsts = np.arange(0, len(iteration_end_ps), stride * fold.iterations) + fold.window_start * stride
                warp = _Warp(loop, marks[firsts], marks[firsts + fold.window * stride], fold.repeats)
                earlier_ps = warp.starts - marks[firsts - fold.window * stride]
                marks = warp.outward(marks)
                self.drift += abs(int((warp.ends - warp.starts - earlier_ps).sum())) * fold.repeats / max(marks[-1], 1)
                self._warps.insert(0, warp)
            stride *= fold.iterations
        self.duration_ps = int(marks[-1])

    @property
    def is_folded(self) -> bool:
        return bool(self._warps)

    def simulated_ps(self, times_ps: Rows) -> Rows:
        for warp in self._warps:
            times_ps = warp.inward(times_ps)[0]
        return times_ps

    def real_ps(self, simulated_ps: Rows) -> Rows:
        """The first real time at which each simulated instant is shown."""
        for warp in reversed(self._warps):
            simulated_ps = warp.outward(simulated_ps)
        return simulated_ps

    def iteration_at(self, time_ps: int) -> tuple[int, int, int]:
        """The simulated turn that the slowest tile is in at a real time, and when it really starts and ends.

        What follows the last turn, while results drain, counts as one more.
        """
        simulated_ps = int(self.simulated_ps(np.array([time_ps]))[0])
        iteration = min(int(np.searchsorted(self._marks, simulated_ps, side="right")), len(self._marks) - 1) - 1
        start_ps, end_ps = (self._marks[iteration : iteration + 2] + time_ps - simulated_ps).tolist()
        return iteration, start_ps, end_ps

    def loop_indices(self, iteration: int, time_ps: int) -> tuple[int, ...]:
        """The real loop indices of a simulated turn, when it is seen at a real time."""
        indices = [int(index) for index in np.unravel_index(iteration, [fold.iterations for fold in self.folds])]
        times = np.array([time_ps])
        for warp in self._warps:
            times, _, done = warp.inward(times)
            fold = self.folds[warp.loop]
            if indices[warp.loop] == fold.iterations - 1:
                indices[warp.loop] += fold.repeats * fold.window
            elif indices[warp.loop] >= fold.window_start:
                indices[warp.loop] += int(done[0]) * fold.window
        return tuple(indices)

    def accumulate(self, simulated: Accumulator, times_ps: Rows, depth: int = 0) -> Rows:
        """Running totals at real times, in any order, given those of the simulated turns."""
        if depth == len(self._warps):
            unique, back = np.unique(times_ps, return_inverse=True)
            return simulated(unique)[:, back]
        warp = self._warps[depth]
        inner, window, done = warp.inward(times_ps)
        totals = self.accumulate(simulated, np.concatenate([inner, warp.starts, warp.ends]), depth + 1)
        at_times, at_starts, at_ends = np.split(totals, [len(inner), len(inner) + len(warp.starts)], axis=1)
        each = at_ends - at_starts
        earlier = (np.cumsum(each, axis=1) - each) * warp.repeats
        return at_times + earlier[:, window] + each[:, window] * done
