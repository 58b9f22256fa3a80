"""A run's operators at their places in time.

An operator's id is its place in the program, layer after layer. It says nothing about time: operators may overlap,
leave gaps and start in another order than that of their ids. Ask the timeline what runs when.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from explorer.engine.records import Ints
from explorer.plan.kernels import Exchange
from explorer.plan.memory.residency import Holding
from explorer.simulation.intervals import Intervals
from explorer.simulation.kernel_runs import KernelRun


class ScheduledOperator(NamedTuple):
    """One operator of the run: a kernel run at its place in time."""

    id: int
    layer: int
    kernel_run: KernelRun
    holdings: tuple[Holding, ...]
    start_ps: int
    hidden_ps: int = 0  # of communication, behind this kernel
    delayed_ps: int = 0  # by that communication

    @property
    def end_ps(self) -> int:
        return self.start_ps + self.kernel_run.duration_ps

    @property
    def exposed_ps(self) -> int:
        """Of communication between chips."""
        if isinstance(self.kernel_run.work, Exchange) and self.kernel_run.algorithm:
            return self.kernel_run.duration_ps
        return self.delayed_ps


class OperatorKey(NamedTuple):
    """What identifies an operator across runs of a model. Its id does not: another plan adds or drops operators."""

    layer: str
    operator: str
    occurrence: int  # among those with the same two names, such as one for each sampled step of serving


class Timeline:
    """Indexing and iteration go by id. An operator runs from its start up to, but not at, its end."""

    def __init__(self, operators: Sequence[ScheduledOperator], layer_names: Sequence[str]) -> None:
        self._operators = operators
        self._layer_names = layer_names

    def __len__(self) -> int:
        return len(self._operators)

    def __iter__(self) -> Iterator[ScheduledOperator]:
        return iter(self._operators)

    def __getitem__(self, operator_id: int) -> ScheduledOperator:
        return self._operators[operator_id]

    @cached_property
    def starts_ps(self) -> Ints:
        """By id."""
        return np.array([scheduled.start_ps for scheduled in self._operators], np.int64)

    @cached_property
    def ends_ps(self) -> Ints:
        """By id."""
        return np.array([scheduled.end_ps for scheduled in self._operators], np.int64)

    @cached_property
    def duration_ps(self) -> int:
        return int(self.ends_ps.max())

    def span_ps(self, operator_ids: Iterable[int]) -> tuple[int, int]:
        """From the first start to the last end of some operators."""
        chosen = [self._operators[operator_id] for operator_id in operator_ids]
        return min(scheduled.start_ps for scheduled in chosen), max(scheduled.end_ps for scheduled in chosen)

    # What runs when

    @cached_property
    def _intervals(self) -> Intervals:
        return Intervals(self.starts_ps, self.ends_ps)

    def at(self, time_ps: int) -> list[ScheduledOperator]:
        """All that run at a time, in order of start. None does in a gap."""
        return self.between(time_ps, time_ps + 1)

    def between(self, from_ps: int, to_ps: int) -> list[ScheduledOperator]:
        """All that run in some part of a stretch, in order of start. A stretch of no length is its one instant."""
        return [self._operators[operator_id] for operator_id in self.ids_between(from_ps, to_ps).tolist()]

    def ids_between(self, from_ps: int, to_ps: int) -> Ints:
        return self._intervals.touching(from_ps, max(to_ps - 1, from_ps))

    def foremost_ids(self, times_ps: Ints) -> Ints:
        """For each time, the running operator that started last; -1 in a gap. For drawing one operator a pixel."""
        return self._intervals.latest(times_ps)

    def current(self, time_ps: int) -> ScheduledOperator:
        """The one that a cursor selects: the running one that started last.

        In a gap it is the last to have ended, and before any has started, the first.
        """
        running = self._intervals.touching(time_ps, time_ps)
        if len(running):
            return self._operators[running[-1]]
        by_start = self._intervals.by_start
        ended = by_start[self.ends_ps[by_start] <= time_ps]
        if not len(ended):
            return self._operators[by_start[0]]
        ends_ps = self.ends_ps[ended]
        return self._operators[ended[ends_ps == ends_ps.max()][-1]]

    @cached_property
    def start_ranks(self) -> Ints:
        """By id: how many operators come before it in order of start."""
        return np.argsort(self._intervals.by_start)

    def neighbour(self, operator_id: int, steps: int) -> ScheduledOperator | None:
        """So many operators later in order of start, or earlier if negative; None beyond the ends."""
        rank = self.start_ranks[operator_id] + steps
        if not 0 <= rank < len(self):
            return None
        return self._operators[self._intervals.by_start[rank]]

    # Which operator is which

    def name(self, operator_id: int) -> str:
        """For people to read: the layer's name, then the operator's. Several operators may share one."""
        scheduled = self._operators[operator_id]
        layer = self._layer_names[scheduled.layer]
        operator = scheduled.kernel_run.work.name
        return operator if layer == operator else f"{layer} / {operator}"

    def named(self, name: str | None) -> list[int]:
        """The ids of those with a display name, which is what studies and tours store."""
        return [operator_id for operator_id in range(len(self)) if self.name(operator_id) == name]

    @cached_property
    def _keys(self) -> list[OperatorKey]:
        seen = Counter[tuple[str, str]]()
        keys = []
        for scheduled in self._operators:
            names = (self._layer_names[scheduled.layer], scheduled.kernel_run.work.name)
            keys.append(OperatorKey(*names, seen[names]))
            seen[names] += 1
        return keys

    def key(self, operator_id: int) -> OperatorKey:
        return self._keys[operator_id]

    def find(self, key: OperatorKey) -> ScheduledOperator | None:
        """The counterpart of another run's operator. Where this run has fewer occurrences, it is the last of them."""
        found = None
        for scheduled, own in zip(self._operators, self._keys, strict=True):
            if own == key:
                return scheduled
            if own.layer == key.layer and own.operator == key.operator:
                found = scheduled
        return found
