"""A sweep's points as lines, a heat map, a Pareto front or a serving curve."""

from collections.abc import Sequence
from itertools import pairwise

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from explorer.decisions.sweep.definition import Look, Place, Point, Sweep
from explorer.decisions.sweep.metrics import METRICS
from explorer.decisions.sweep.picks import pareto_front, pick_best, settle_look, why_not
from explorer.drawing import theme
from explorer.drawing.charts.sweep_scales import Scale, axis_scale, figure_scale
from explorer.drawing.shapes import CENTRE, RIGHT, draw_box, draw_label, draw_legend, draw_text, text_width

_HUES = ("sram", "dram", "matrix", "link", "noc", "host", "vector", "latency")
_REACH_PX = 10
_MOST_LABELS = 60
_MOST_TICKS = 200


class SweepChart:
    def __init__(self, sweep: Sweep, points: Sequence[Point], look: Look, box: QRectF) -> None:
        self.sweep = sweep
        self.box = box
        self.look = (look := settle_look(sweep, points, look))
        self.curves = sweep.curves(points)
        self.area = box.adjusted(72, 42, -20, -40)
        self.axis = sweep.axes[sweep.along]
        self.metric = METRICS[look.figure]
        self.drawn = [point for point in points if look.figure in point.figures]
        self.cells: dict[Place, QRectF] = {}
        self.marked = [pick.best for pick in pick_best(sweep, points) if pick.best]
        self.limit: float | None = None  # on the horizontal axis of a serving curve
        self._taken: list[QRectF] = []  # by labels
        self._lines: list[QLineF] = []
        self._points = {point.place: point for point in points}
        self.ys = figure_scale([point.figures[look.figure] for point in self.drawn], *self.metric[:2])
        self.spots = self._lay_out_cells() if look.chart == "Heat map" else self._lay_out_dots(points)

    def _at(self, across: float, up: float) -> QPointF:
        return QPointF(self.area.left() + across * self.area.width(), self.area.bottom() - up * self.area.height())

    def _lay_out_dots(self, points: Sequence[Point]) -> dict[Place, QPointF]:
        figure = self.look.figure
        against = self.look.against
        limit_s = self.sweep.latency_limit_s
        if self.look.chart == "Lines":
            self.xs, numbers = axis_scale(self.axis)
            xs = {point.place: numbers[point.place[self.sweep.along]] for point in points}
        else:
            xs = {point.place: point.figures[against] for point in self.drawn if against in point.figures}
            if limit_s and self.look.chart == "Serving curve":
                self.limit = limit_s if against == "latency_s" else 1 / limit_s
            self.xs = figure_scale([*xs.values(), *filter(None, [self.limit])], *METRICS[against][:2], from_zero=False)
        ups = {point.place: self.ys.share(point.figures[figure]) for point in self.drawn}
        return {place: self._at(self.xs.share(x), ups.get(place, 0)) for place, x in xs.items()}

    def _lay_out_cells(self) -> dict[Place, QPointF]:
        names_px = min(max((text_width(name, 11) for name in self.curves), default=0) + 22, self.box.width() / 3)
        self.area.setLeft(self.box.left() + names_px)
        count = len(self.axis.values)
        numbers = axis_scale(self.axis)[1]
        columns = {at: rank for rank, at in enumerate(sorted(range(count), key=numbers.__getitem__))}
        ticks = [(rank + 0.5, self.axis.label(at)) for at, rank in columns.items()]
        self.xs = Scale(0, count, False, ticks, self.axis.key)
        width = self.area.width() / count
        height = self.area.height() * count / self.sweep.count
        for row, curve in enumerate(self.curves.values()):
            for point in curve:
                left = self.area.left() + columns[point.place[self.sweep.along]] * width
                self.cells[point.place] = QRectF(left, self.area.top() + row * height, width, height)
        return {place: cell.center() for place, cell in self.cells.items()}

    def point_at(self, at: QPointF) -> Point | None:
        if self.cells:
            return next((self._points[place] for place, cell in self.cells.items() if cell.contains(at)), None)
        distance, place = min(
            ((QLineF(at, spot).length(), place) for place, spot in self.spots.items()), default=(_REACH_PX, ())
        )
        return self._points[place] if distance < _REACH_PX else None

    def paint(self, painter: QPainter, selected: Place | None = None) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(self.box, theme.PANEL)
        self._taken = []
        self._lines = []
        if not self.spots:
            draw_text(painter, self.box, "No point can run." * bool(self._points), theme.MUTED, 13, CENTRE)
            return
        self._paint_axes(painter)
        if self.cells:
            self._paint_cells(painter)
        else:
            self._paint_limit(painter)
            self._paint_curves(painter)
        rings = [(point.place, theme.WARNING, 7) for point in self.marked] + [(selected or (), theme.TEXT, 10)]
        for place, colour, radius in (ring for ring in rings if ring[0] in self.spots):
            painter.setPen(QPen(colour, 1.6))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            if self.cells:
                painter.drawRoundedRect(self.cells[place].adjusted(1, 1, -1, -1), 3, 3)
            else:
                painter.drawEllipse(self.spots[place], radius, radius)

    def _paint_axes(self, painter: QPainter) -> None:
        area = self.area
        right = self.box.left()
        for value, text in self.xs.ticks[:: len(self.xs.ticks) // _MOST_TICKS + 1]:
            x = self._at(self.xs.share(value), 0).x()
            half = text_width(text, 11) / 2 + 5
            if x - half >= right:
                painter.fillRect(QRectF(round(x), area.top(), not self.cells, area.height()), theme.RAISED)
                right = (left := min(x - half, self.box.right() - 2 * half)) + 2 * half
                draw_text(painter, QRectF(left, area.bottom() + 5, 2 * half, 15), text, theme.MUTED, 11, CENTRE)
        for value, text in () if self.cells else self.ys.ticks:
            y = round(self._at(0, self.ys.share(value)).y())
            painter.fillRect(QRectF(area.left(), y, area.width(), 1), theme.RAISED)
            draw_text(painter, QRectF(area.left() - 70, y - 8, 63, 16), text, theme.MUTED, 11, RIGHT)
        below = QRectF(area.left(), area.bottom() + 21, area.width(), 17)
        above = self._strip(1)
        draw_text(painter, below, self.xs.title, theme.TEXT, 12, CENTRE)
        draw_text(painter, above, self.metric.title if self.cells else self.ys.title, theme.TEXT, 12)

    def _strip(self, line: int) -> QRectF:
        return QRectF(self.box.left() + 10, self.box.top() + 2 + 18 * line, self.box.width() - 30, 18)

    def _paint_limit(self, painter: QPainter) -> None:
        if not (self.limit and self.sweep.latency_limit_s):
            return
        area = self.area
        x = self._at(self.xs.share(self.limit), 0).x()
        is_time = self.look.against == "latency_s"
        beyond = QRectF(QPointF(x, area.top()), area.bottomRight() if is_time else area.bottomLeft())
        painter.fillRect(beyond.normalized(), theme.faded(theme.WARNING, 0.07))
        painter.setPen(QPen(theme.WARNING, 1, Qt.PenStyle.DashLine))
        painter.drawLine(QLineF(x, area.top(), x, area.bottom()))
        text = f"limit {METRICS['latency_s'].show(self.sweep.latency_limit_s)}{' a token' * (not is_time)}"
        self._label(painter, QPointF(x, area.center().y()), text, theme.WARNING)

    def _label(self, painter: QPainter, spot: QPointF, text: str, colour: QColor) -> None:
        """Beside a spot, where it covers no other label and, if it can, no line."""
        width = text_width(text, 10) + 2
        sides = ((8, -16), (8, 4), (-8 - width, -16), (-8 - width, 4), (12, -6), (8, -29), (8, 17), (8, 40))
        boxes = [QRectF(spot.x() + right, spot.y() + down, width, 12) for right, down in sides]
        room = self.area.adjusted(0, -6, 18, 0)
        if free := [box for box in boxes if room.contains(box) and not any(map(box.intersects, self._taken))]:
            self._taken.append(box := min(free, key=self._is_crossed))
            draw_text(painter, box, text, colour, 10)

    def _is_crossed(self, box: QRectF) -> bool:
        diagonals = QLineF(box.topLeft(), box.bottomRight()), QLineF(box.bottomLeft(), box.topRight())
        meets = QLineF.IntersectionType.BoundedIntersection
        return any(line.intersects(diagonal)[0] == meets for line in self._lines for diagonal in diagonals)

    def _paint_curves(self, painter: QPainter) -> None:
        is_pareto = self.look.chart == "Pareto front"
        spots = self.spots
        colours = {name: theme.BOUND[_HUES[at % len(_HUES)]] for at, name in enumerate(self.curves)}
        front = pareto_front(self.drawn, self.look.against, self.look.figure) if is_pareto else []
        painter.setPen(QPen(theme.ACCENT, 1.6))
        painter.drawPolyline([spots[point.place] for point in front])
        for name, curve in self.curves.items():
            shown = [point for point in curve if point.place in spots]
            painter.setPen(QPen(colours[name], 1.6))
            for one, other in () if is_pareto else pairwise(shown):
                if not (one.error or other.error):
                    self._lines.append(QLineF(spots[one.place], spots[other.place]))
                    painter.drawLine(self._lines[-1])
            for point in shown:
                self._paint_dot(painter, point, colours[name], is_faint=is_pareto and point not in front)
        if len(spots) <= 10 * _MOST_LABELS:
            self._taken += [QRectF(spot.x() - 3, spot.y() - 3, 6, 6) for spot in spots.values()]
            self._paint_labels(painter, front)
        entries = [(name, colour) for name, colour in colours.items() if name][: len(_HUES)]
        while sum(text_width(name, 11) + 26 for name, _ in entries) > self._strip(0).width() - 60:
            entries.pop()
        right = draw_legend(painter, self._strip(0), entries)
        if len(colours) > max(len(entries), 1):
            more = QRectF(right, self._strip(0).top(), 80, 18)
            draw_text(painter, more, f"{len(colours) - len(entries):,} more", theme.MUTED, 11)
        if failed := sum(bool(point.error) for point in self._points.values()):
            text = f"{'× ' * (self.look.chart == 'Lines')}{failed:,} cannot run"
            draw_text(painter, self._strip(1), text, theme.ERROR, 11, RIGHT)

    def _paint_dot(self, painter: QPainter, point: Point, colour: QColor, is_faint: bool) -> None:
        spot = self.spots[point.place]
        if point.error:
            painter.setPen(QPen(colour, 1.6))
            for rise in (-4, 4):
                painter.drawLine(spot - QPointF(4, rise), spot + QPointF(4, rise))
        else:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.faded(colour, 0.35) if is_faint else colour)
            painter.drawEllipse(spot, 3.5, 3.5)

    def _paint_labels(self, painter: QPainter, front: list[Point]) -> None:
        def value(point: Point) -> str:
            return self.axis.label(point.place[self.sweep.along])

        for point in [point for point in self.marked if point.place in self.spots][:_MOST_LABELS]:
            self._label(painter, self.spots[point.place], f"{self.axis.key} {value(point)}", theme.TEXT)
        for curve in self.curves.values() if self.look.chart != "Pareto front" else ():
            for last, point in pairwise(curve):
                if point.error and not last.error and last.place in self.spots:
                    text = f"{why_not(point)} at {value(point)}"
                    self._label(painter, self.spots[last.place], text, theme.ERROR)
        named = self.drawn if self.look.chart == "Serving curve" else front
        for point in [point for point in named if point.place in self.spots and point not in self.marked]:
            self._label(painter, self.spots[point.place], value(point), theme.MUTED)

    def _paint_cells(self, painter: QPainter) -> None:
        values = [point.figures[self.look.figure] for point in self.drawn] or [1]
        scale = figure_scale(values, "", self.metric.show, from_zero=False)
        for name, curve in self.curves.items():
            for point in curve:
                cell = self.cells[point.place]
                value = point.figures.get(self.look.figure)
                share = 0 if value is None else scale.share(value)
                fill = theme.mix(theme.RAISED, theme.ACCENT, 0.7 * share)
                gap = min(1, cell.height() / 8, cell.width() / 8)
                draw_box(painter, cell.adjusted(gap, gap, -gap, -gap), None if value is None else fill, 2)
                if value is not None:
                    draw_label(painter, cell, self.metric.show(value), theme.TEXT, 11)
                elif point.error and not draw_label(painter, cell, why_not(point), theme.ERROR, 11):
                    draw_label(painter, cell, "×", theme.ERROR, 11)
            if cell.height() >= 11:
                names = QRectF(self.box.left() + 4, cell.top(), self.area.left() - self.box.left() - 12, cell.height())
                draw_text(painter, names, name, theme.MUTED, 11, RIGHT)
        ends = [(self.metric.show(end), scale.share(end)) for end in (min(values), max(values)) if self.drawn]
        key = [(text, theme.mix(theme.RAISED, theme.ACCENT, 0.7 * share)) for text, share in ends]
        draw_legend(painter, self._strip(1).adjusted(self._strip(1).width() - 190, 0, 0, 0), key)
