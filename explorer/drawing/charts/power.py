"""Power over time: the chip's parts stacked, under its cap."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF

from explorer.analysis.trace.curves import POWER_ROWS
from explorer.drawing import theme
from explorer.drawing.captions import power_names
from explorer.drawing.charts.axes import Scale
from explorer.drawing.charts.chart import Chart
from explorer.drawing.charts.labels import LABEL_PX, Lettering, label_width
from explorer.drawing.shapes import CENTRE, draw_box, draw_text
from explorer.hardware.chip import Chip
from explorer.units.display import format_si, format_time

_HEADROOM = 1.05  # above the cap or the highest power


def _time_scale(from_ps: int, to_ps: int) -> Scale:
    power = math.floor(math.log10(to_ps - from_ps))
    unit_ps = 10**power
    # Counted from a round time, so that round coordinates are round times.
    origin_ps = from_ps - from_ps % (10 * unit_ps)
    digits = max(3, math.floor(math.log10(to_ps)) - power + 3)
    ends = (from_ps - origin_ps) / unit_ps, (to_ps - origin_ps) / unit_ps
    return Scale("", lambda time_ps: format_time(time_ps, digits), ends, unit=unit_ps, origin=origin_ps)


@dataclass(frozen=True)
class PowerPlot:
    chip: Chip
    edges_ps: NDArray[np.int64]
    watts: NDArray[np.float64]  # as `curves.power_w` gives it: a row for each of `POWER_ROWS`, a column for each bin
    span_ps: tuple[int, int]  # in view; during a zoom the bins are still those of an earlier view
    has_legend: bool = True

    def draw(self, chart: Chart) -> None:
        names = power_names(self.chip)
        if self.has_legend:
            for row, name in names.items():
                chart.add_entry(name, theme.POWER[row])
        highest_w = _HEADROOM * max(self.chip.power_cap_w, float(self.watts.sum(axis=0).max()))
        times = _time_scale(*self.span_ps)
        chart.set_axes(times, Scale("", lambda watts: format_si(watts, "W"), (0, highest_w)), has_grid=(False, True))

        shown = [at for at, row in enumerate(POWER_ROWS) if row in names and names[row] not in chart.hidden]
        tops_w = np.cumsum(self.watts[shown], axis=0)
        xs = np.clip(times.place(self.edges_ps), *times.ends)
        # Each layer is filled down to zero, the highest first, so that no seams show between them.
        for at, top_w in reversed(list(zip(shown, tops_w, strict=True))):
            if self.watts[at].any():
                steps = np.flatnonzero(np.diff(top_w, prepend=-1))
                corners_x = np.repeat(np.append(xs[steps], xs[-1]), 2)
                corners_y = np.concatenate([[0], np.repeat(top_w[steps], 2), [0]])
                chart.add_region(corners_x, corners_y, theme.mix(theme.PANEL, theme.POWER[POWER_ROWS[at]], 0.8))
        cap_w = self.chip.power_cap_w
        chart.add_line(times.ends, [cap_w, cap_w], chart.pen(theme.FAINT, is_dashed=True))
        chart.add_labels(lambda lettering: self._name_cap(lettering, chart.position(0, cap_w).y()))

    def _name_cap(self, lettering: Lettering, y_px: float) -> None:
        """On a backing, as the stack may reach up to it."""
        text = f"cap {format_si(self.chip.power_cap_w, 'W')}"
        width = label_width(text) + 8
        area = lettering.area
        box = QRectF(area.right() - width, min(y_px + 1, area.bottom() - 13), width, 13)
        draw_box(lettering.painter, box, theme.faded(theme.PANEL, 0.85), 2)
        draw_text(lettering.painter, box, text, theme.MUTED, LABEL_PX, CENTRE)
