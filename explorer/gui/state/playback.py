"""How the cursor moves through a run while it plays. Knows no Qt."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from explorer.analysis.result import Result
from explorer.analysis.trace.instant import look_up
from explorer.analysis.trace.pacing import pace

_BRIEFEST_SHARE = 0.15
_PACES_KEPT = 48


class Speed(NamedTuple):
    title: str
    unit: str  # blocks, operator, layer or run
    seconds: float  # for one of those; for blocks, a factor on the pace
    cycles_per_s: float  # at the zoom of a matrix unit


SPEEDS = (
    Speed("follow blocks, slowly", "blocks", 3, 1.5),
    Speed("follow blocks", "blocks", 1, 4),
    Speed("an operator in 4 s", "operator", 4, 12),
    Speed("a layer in 4 s", "layer", 4, 30),
    Speed("the run in 20 s", "run", 20, 120),
)


class Playback:
    def __init__(self, result: Result) -> None:
        self._result = result
        self._pace = lru_cache(_PACES_KEPT)(lambda stage: pace(result.recording(stage)))

    def prepare(self, index: int) -> None:
        """Do all that the first frame of an operator would otherwise have to; on any thread."""
        scheduled = self._result.run.timeline[index]
        self._pace(scheduled.kernel_run)
        look_up(self._result, scheduled.start_ps)

    def busy_instant_ps(self, index: int) -> int:
        """An operator starts with an idle chip, so a picture of it is taken where it is busy."""
        scheduled = self._result.run.timeline[index]
        return scheduled.start_ps + min(
            self._pace(scheduled.kernel_run).telling_ps, scheduled.kernel_run.duration_ps - 1
        )

    def after(self, cursor_ps: int, speed: Speed, elapsed_s: float) -> int:
        """The cursor after some time on screen. After its end, the run starts again."""
        run = self._result.run
        scheduled = run.timeline[run.operator_at(cursor_ps)]
        if speed.unit == "blocks":
            curve = self._pace(scheduled.kernel_run)
            typical_ps = run.duration_ps / len(run.timeline)
            # An operator that is a small part of the run gets less time on screen.
            elapsed_s /= max(math.sqrt(min(scheduled.kernel_run.duration_ps / typical_ps, 1)), _BRIEFEST_SHARE)
            seconds = (
                np.interp(cursor_ps - scheduled.start_ps, curve.times_ps, curve.seconds) + elapsed_s / speed.seconds
            )
            target_ps = scheduled.start_ps + round(np.interp(seconds, curve.seconds, curve.times_ps))
        else:
            spans = {
                "operator": (scheduled.start_ps, scheduled.end_ps),
                "layer": self._result.layer_span_ps(scheduled.layer),
            }
            from_ps, to_ps = spans.get(speed.unit, (0, run.duration_ps))
            target_ps = min(cursor_ps + round((to_ps - from_ps) * elapsed_s / speed.seconds), to_ps)
        return max(target_ps, cursor_ps + 1) % run.duration_ps
