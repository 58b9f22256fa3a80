"""Which part of a run an export shows, and how. Knows no Qt."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from explorer.analysis.result import Result
from explorer.analysis.trace.pacing import pace
from explorer.simulation.kernel_runs import Stage
from explorer.study.study_file import Study

Progress = Callable[[float], None]  # hears the share done, and may raise to stop the work
IN_USE = "in use"  # as a theme: the colours are shared with an open window, so they stay as they are


class Framing(NamedTuple):
    range_ps: tuple[int, int] | None = None  # else the whole run
    panel: str | None = None  # of a picture, one of `panels.PICTURED`; else the hardware
    theme: str | None = None  # else the format's usual one


def range_of(result: Result, shares: tuple[float, float]) -> tuple[int, int]:
    """From fractions of the run. It is never empty."""
    duration_ps = result.run.duration_ps
    from_ps = min(round(shares[0] * duration_ps), duration_ps - 1)
    return from_ps, max(round(shares[1] * duration_ps), from_ps + 1)


def share_of(report: Progress, start: float, end: float) -> Progress:
    return lambda share: report(start + (end - start) * share)


@dataclass(frozen=True)
class Subject:
    result: Result
    study: Study
    framing: Framing
    report: Progress

    @property
    def span_ps(self) -> tuple[int, int]:
        return self.framing.range_ps or (0, self.result.run.duration_ps)

    @property
    def slots(self) -> range:
        """The operators that the range touches."""
        whole = range(len(self.result.run.slots))
        return self.result.slots_in(*self.span_ps) if self.framing.range_ps else whole

    @cached_property
    def first_slots(self) -> dict[Stage, int]:
        """Where each distinct operator first runs."""
        firsts: dict[Stage, int] = {}
        for index in self.slots:
            firsts.setdefault(self.result.run.slots[index].stage, index)
        return firsts

    @cached_property
    def cursor_ps(self) -> int:
        """The view's; otherwise a busy moment of the product that takes most time."""
        result, run, view = self.result, self.result.run, self.study.view
        if view.at is not None:
            return min(round(view.at * run.duration_ps), run.duration_ps - 1)
        if view.cursor_ps is not None and view.duration_ps == run.duration_ps:
            return min(view.cursor_ps, run.duration_ps - 1)
        times_ps = Counter[Stage]()
        for index in self.slots:
            times_ps[run.slots[index].stage] += run.slots[index].stage.duration_ps
        longest = self.first_slots[max(times_ps, key=lambda stage: (stage.work.flops > 0, times_ps[stage]))]
        slot = run.slots[next((at for at in self.slots if result.operator_name(at) == view.operator), longest)]
        busy_ps = slot.start_ps + min(pace(result.recording(slot.stage)).telling_ps, slot.stage.duration_ps - 1)
        return min(max(busy_ps, self.span_ps[0]), self.span_ps[1] - 1)

    @property
    def micro_batch(self) -> int:
        return min(self.study.view.micro_batch, self.result.run.pipeline.starts_ps.shape[1] - 1)

    def recorded(self, report: Progress) -> Iterator[int]:
        """Each of `first_slots`, with its recording at hand. A large run's recordings do not all fit in memory, so
        whatever needs one is best done now. The next is made meanwhile."""
        stages = list(self.first_slots)
        with ThreadPoolExecutor(1) as pool:
            self.result.recording(stages[0])
            for at, stage in enumerate(stages):
                report(at / len(stages))
                coming = [pool.submit(self.result.recording, following) for following in stages[at + 1 : at + 2]]
                self.result.buffer_means(stage)
                yield self.first_slots[stage]
                wait(coming)

    def record(self, report: Progress) -> None:
        """The slow part of drawing a stretch, in steps that can be cancelled."""
        if not all(map(self.result.has_been_recorded, self.first_slots)):
            deque(self.recorded(report), 0)
