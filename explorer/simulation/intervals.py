"""An index of stretches of time, which may overlap and leave gaps."""

import numpy as np

from explorer.engine.records import Ints


class Intervals:
    """Finds the intervals that touch a time without looking at all of them. Each includes its start, not its end."""

    def __init__(self, start_ps: Ints, end_ps: Ints) -> None:
        self.by_start = np.argsort(start_ps, kind="stable")  # the intervals' indices
        self._start_ps = start_ps[self.by_start]
        self._end_ps = end_ps[self.by_start]
        self._latest_end_ps = np.maximum.accumulate(self._end_ps)

    def touching(self, from_ps: int, to_ps: int) -> Ints:
        """Those that start by `to_ps` and end after `from_ps`, in order of start."""
        first = self._latest_end_ps.searchsorted(from_ps, side="right")
        end = self._start_ps.searchsorted(to_ps, side="right")
        is_open = self._end_ps[first:end] > from_ps
        return self.by_start[first:end][is_open]

    def latest(self, times_ps: Ints) -> Ints:
        """For each time, the open interval that started last; -1 where none is open."""
        last_started = self._start_ps.searchsorted(times_ps, side="right") - 1
        any_is_open = (last_started >= 0) & (self._latest_end_ps[last_started] > times_ps)
        found = np.where(any_is_open, self.by_start[last_started], -1)
        # Where the last to start is over, a longer one from before it is still open.
        is_outlasted = any_is_open & (self._end_ps[last_started] <= times_ps)
        for at in np.flatnonzero(is_outlasted).tolist():
            found[at] = self.touching(times_ps[at], times_ps[at])[-1]
        return found
