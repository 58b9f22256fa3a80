"""What the engine recorded of one program."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from explorer.engine import _queries
from explorer.engine.folding import Unfolding
from explorer.engine.program import Program
from explorer.engine.records import BIN_PS, Rows

PEAK_WINDOW_PS = 5 * BIN_PS


@dataclass(frozen=True, eq=False)
class Trace:
    """Times in `tasks`, `spans` and `fills` are simulated times; `unfolding` maps real ones to them."""

    program: Program
    iterations: Rows
    unfolding: Unfolding
    events: int
    peak_w: float  # without static power: the highest mean over PEAK_WINDOW_PS
    usage: Rows  # by resource
    peak_bytes: Rows  # of buffers, by floorplan node
    tasks: Rows
    spans: Rows
    fills: Rows

    @property
    def duration_ps(self) -> int:
        return self.unfolding.duration_ps

    @cached_property
    def task_instructions(self) -> Rows:
        return self.program.instructions.take(self.tasks["instruction"])

    def task_amounts(self, field: str) -> Rows:
        """Each task's `work` or `feed`."""
        return self.program.amounts[self.task_instructions[field], self.iterations["last"][self.tasks["iteration"]]]

    def accumulate(self, start_ps: Rows, end_ps: Rows, row: Rows, value: Rows, rows: int, times_ps: Rows) -> Rows:
        """Spread each value over its simulated interval; return each row's total up to each real time."""
        start_ps, end_ps, row = (np.ascontiguousarray(column, np.int64) for column in (start_ps, end_ps, row))
        value = np.ascontiguousarray(value, np.float64)
        return self.unfolding.accumulate(
            lambda times: _queries.accumulate(start_ps, end_ps, row, value, rows, times),
            np.asarray(times_ps, np.int64),
        )
