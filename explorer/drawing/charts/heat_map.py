"""A sweep as a grid: a row for each curve, a column for each value along it, and a shade for the figure."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from explorer.decisions.sweep.definition import Look, Point, Sweep
from explorer.decisions.sweep.picks import why_not
from explorer.drawing import theme
from explorer.drawing.charts.axes import Scale
from explorer.drawing.charts.chart import Chart
from explorer.drawing.charts.labels import Lettering
from explorer.drawing.charts.sweep_points import SweepPlot, figure_scale
from explorer.drawing.graphing import pg
from explorer.drawing.shapes import SMALLEST_TEXT_PX, draw_box, draw_label

_STRONGEST = 0.7  # of the accent colour; text stays readable on it


class HeatMap(SweepPlot):
    """The cell of column c and row r has its middle at (c + 0.5, r + 0.5), with rows counted from the bottom."""

    def __init__(self, sweep: Sweep, points: Sequence[Point], look: Look) -> None:
        super().__init__(sweep, points, look)
        numbers = self.axis_numbers
        self._order = sorted(range(len(numbers)), key=numbers.__getitem__)
        self._rows = sweep.count // len(numbers)
        self._values = [point.figures[self.look.figure] for point in self.drawn]
        self._shades = figure_scale(self._values, self.metric, from_zero=False)
        self._cells: dict[tuple[int, int], Point] = {}
        columns = {at: column for column, at in enumerate(self._order)}
        for from_top, curve in enumerate(self.curves.values()):
            row = self._rows - 1 - from_top
            for point in curve:
                column = columns[point.place[sweep.along]]
                self._cells[column, row] = point
                self.spots[point.place] = column + 0.5, row + 0.5

    def point_at(self, chart: Chart, at: QPointF) -> Point | None:
        if not chart.is_in_plot(at):
            return None
        spot = chart.coordinates(at)
        return self._cells.get((math.floor(spot.x()), math.floor(spot.y())))

    def _fill(self, value: float) -> QColor:
        low, high = self._shades.ends
        share = (float(self._shades.place(value)) - low) / (high - low)
        return theme.mix(theme.RAISED, theme.ACCENT, _STRONGEST * share)

    def draw(self, chart: Chart) -> None:
        if not self.points:
            return
        if self._values:
            for value in (min(self._values), max(self._values)):
                chart.add_note(self.metric.show(value), swatch=self._fill(value))
        columns = [(column + 0.5, self.axis.label(at)) for column, at in enumerate(self._order)]
        rows = [(self._rows - 0.5 - from_top, name) for from_top, name in enumerate(self.curves)]
        across = Scale(self.axis.key, str, (0, len(columns)), named=columns)
        up = Scale(self.metric.title, str, (0, self._rows), named=rows[::-1])
        chart.set_axes(across, up, has_grid=(False, False))
        if self.drawn:
            xs, ys = np.transpose([self.spots[point.place] for point in self.drawn])
            # A gap of two pixels between cells, or less where they are tiny.
            width = max(1 - 2 * len(columns) / chart.area.width(), 0.75)
            height = max(1 - 2 * self._rows / chart.area.height(), 0.75)
            fills = [self._fill(value) for value in self._values]
            chart.add_data(pg.BarGraphItem(x=xs, y=ys, width=width, height=height, brushes=fills, pen=pg.mkPen(None)))
        chart.add_labels(lambda lettering: self._write(chart, lettering))

    def _in_view(self, chart: Chart) -> list[Point]:
        columns, rows = (range(math.floor(low), math.ceil(high)) for low, high in chart.box.viewRange())
        return [self._cells[cell] for cell in product(columns, rows) if cell in self._cells]

    def _write(self, chart: Chart, lettering: Lettering) -> None:
        painter = lettering.painter

        def cell_box(point: Point) -> QRectF:
            """The part that is in view."""
            x, y = self.spots[point.place]
            return QRectF(chart.position(x - 0.5, y + 0.5), chart.position(x + 0.5, y - 0.5)) & lettering.area

        size = chart.position(1, 0) - chart.position(0, 1)
        has_room = min(size.x(), size.y()) >= SMALLEST_TEXT_PX
        for point in self._in_view(chart) if has_room else ():
            box = cell_box(point)
            value = point.figures.get(self.look.figure)
            if value is not None:
                draw_label(painter, box, self.metric.show(value), theme.TEXT, 11)
            elif point.error and not draw_label(painter, box, why_not(point), theme.ERROR, 11):
                draw_label(painter, box, "×", theme.ERROR, 11)
        for point, colour, _ in self.rings():
            box = cell_box(point)
            if not box.isEmpty():
                draw_box(painter, box.adjusted(1, 1, -1, -1), None, 3, colour, outline_px=1.6)
