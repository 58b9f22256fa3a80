"""Power over the stretch that the timeline shows. The two share their zoom, their pan and their cursor."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QGraphicsRectItem

from explorer.analysis.result import Result
from explorer.analysis.trace import curves
from explorer.drawing import theme
from explorer.drawing.captions import power_names
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.timeline.time_plot import BinnedData, EdgesPs
from explorer.gui.widgets.chart_canvas import ChartCanvas
from explorer.gui.widgets.style import facts_html
from explorer.units.display import format_time

if TYPE_CHECKING:
    from explorer.drawing.charts.chart import Chart

_AXIS_PX = 46  # about what the axis of watts takes; the rest has a bin for each pixel


class PowerRow(NamedTuple):
    colour: QColor | None
    name: str
    text: str


def _measure_power(result: Result, edges_ps: EdgesPs) -> NDArray[np.float64]:
    return curves.power_w(result, edges_ps, curves.too_short_to_see_ps(edges_ps))


class PowerCanvas(ChartCanvas):
    """Works only while it is in sight. A click or a drag moves the cursor."""

    measured = Signal()

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state, "Power over time")
        self.setMinimumHeight(105)
        self.data: BinnedData[NDArray[np.float64]] | None = None
        self._drawn_bins: object = None

    def prepare(self, chart: "Chart") -> None:
        self.data = BinnedData(self.state, chart.viewport(), _measure_power)
        self._cursor_line = QGraphicsRectItem()
        self._cursor_line.setPen(Qt.PenStyle.NoPen)
        self._cursor_line.setZValue(5)
        chart.addItem(self._cursor_line)
        chart.box.zooms_to_frame = False
        chart.box.setMouseEnabled(x=True, y=False)
        chart.box.sigRangeChangedManually.connect(self._share_view)
        chart.about_to_paint.connect(self._measure)
        chart.pressed.connect(self._seek)
        chart.show_plot(self)
        self.state.result_changed.connect(chart.redraw)
        self.state.cursor.view_changed.connect(chart.redraw)
        self.state.cursor.moved.connect(self._place_cursor)

    def _measure(self) -> None:
        assert self.data
        self.data.ask(max(self.width() - _AXIS_PX, 1))
        if self.data.shown is not self._drawn_bins:
            self._drawn_bins = self.data.shown
            self.chart.redraw()
            self.measured.emit()

    def draw(self, chart: "Chart") -> None:
        from explorer.drawing.charts.power import PowerPlot

        if self.data and self.data.shown:
            result, edges_ps, watts = self.data.shown
            PowerPlot(result.run.chip, edges_ps, watts, self.state.cursor.view_ps, has_legend=False).draw(chart)
        elif self.state.result:
            chart.add_message("Reading the trace…")
        self._cursor_line.setBrush(theme.TEXT)
        self._place_cursor()

    def _place_cursor(self) -> None:
        """The line is all that moves in playback, and only by whole pixels, so most frames repaint nothing here."""
        if not self.isVisible():
            return
        chart = self.chart
        from_ps, to_ps = self.state.cursor.view_ps
        share = (self.state.cursor.time_ps - from_ps) / max(to_ps - from_ps, 1)
        area = chart.area
        self._cursor_line.setRect(round(area.left() + share * area.width()), area.top(), 1, area.height())
        self._cursor_line.setVisible(0 <= share < 1 and chart.box.isVisible())

    def time_at(self, at: QPointF) -> int:
        from_ps, to_ps = self.state.cursor.view_ps
        x = self.chart.coordinates(at).x()
        return min(max(round(self.chart.across.measure.value(x)), from_ps), to_ps - 1)

    def _seek(self, at: QPointF) -> None:
        self.state.clock.set_playing(False)
        self.state.cursor.seek(self.time_at(at))

    def _share_view(self) -> None:
        if self.chart.box.isVisible():
            from_ps, to_ps = map(self.chart.across.measure.value, self.chart.box.viewRange()[0])
            self.state.cursor.set_view(round(from_ps), round(to_ps - from_ps))

    def show_whole(self) -> None:
        self.state.cursor.frame_run()

    def rows_at(self, time_ps: int) -> list[PowerRow]:
        """The total, then each component from the top of the stack down. None until that time is measured."""
        if not (self.data and self.data.shown):
            return []
        result, edges_ps, watts = self.data.shown
        if not edges_ps[0] <= time_ps < edges_ps[-1]:
            return []
        now = watts[:, np.searchsorted(edges_ps[1:-1], time_ps, "right")]
        names = power_names(result.run.chip)
        parts = [
            PowerRow(theme.POWER[row], names[row], f"{part_w:,.1f} W")
            for row, part_w in zip(curves.POWER_ROWS, now, strict=True)
            if row in names
        ]
        return [PowerRow(None, f"At {format_time(time_ps, 4)}", f"{now.sum():,.1f} W"), *reversed(parts)]

    def legend_rows(self) -> list[PowerRow]:
        """Those at the cursor. When a zoom leaves the cursor out, the parts stay without values, to be toggled."""
        cursor = self.state.cursor
        from_ps, to_ps = cursor.view_ps
        if from_ps <= cursor.time_ps <= to_ps or not self.state.result:
            return self.rows_at(cursor.time_ps)
        names = power_names(self.state.result.run.chip)
        parts = [PowerRow(theme.POWER[row], names[row], "") for row in curves.POWER_ROWS if row in names]
        return [PowerRow(None, "The cursor is out of view", ""), *reversed(parts)]

    def tooltip_at(self, at: QPointF) -> str:
        rows = self.rows_at(self.time_at(at)) if self.chart.is_in_plot(at) else []
        return facts_html("Power", [(row.name, row.text) for row in rows]) if rows else ""
