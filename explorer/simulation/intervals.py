"""An index of stretches of time, which may overlap and leave gaps."""

from functools import cached_property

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
        places = self._start_ps.searchsorted(times_ps, side="right") - 1  # in order of start
        any_is_open = (places >= 0) & (self._latest_end_ps[places] > times_ps)
        # Where the last to start is over, a longer one from before it is still open: go back to that.
        while True:
            is_over = any_is_open & (self._end_ps[places] <= times_ps)
            if not is_over.any():
                return np.where(any_is_open, self.by_start[places], -1)
            places[is_over] = self._outlasted_by[places[is_over]]

    @cached_property
    def _outlasted_by(self) -> Ints:
        """In order of start: the place of the nearest earlier interval that ends later, or -1."""
        ends_ps = self._end_ps.tolist()
        outlasted_by: list[int] = []
        for place, end_ps in enumerate(ends_ps):
            earlier = place - 1
            while earlier >= 0 and ends_ps[earlier] <= end_ps:
                earlier = outlasted_by[earlier]
            outlasted_by.append(earlier)
        return np.array(outlasted_by)
