"""Paint a roofline: log-log, with a disc for each operator whose area is its share of the time."""

import math

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform

from explorer.analysis.metrics.roofline import Point, Roofline
from explorer.drawing import theme
from explorer.drawing.shapes import CENTRE, RIGHT, draw_box, draw_text, text_width
from explorer.simulation.kernel_runs import KernelRun
from explorer.units.display import format_number, format_si

_LEFT_PX = 40
_TOP_PX = 16
_BOTTOM_PX = 30
_GUTTER_PX = 20
_LINE_PX = 13
_MOST_DECADES = 8
_MOST_NAMES = 8


class RooflinePlot:
    """Operators that no logarithm can place lie in gutters: without traffic on the right, without FLOPs below."""

    def __init__(self, roofline: Roofline, box: QRectF, roof: int = 0) -> None:
        self.roofline = roofline
        self.roof = roof
        self.box = box
        working = [point for point in roofline.points if point.flops]
        total_ps = sum(point.time_ps for point in roofline.points)
        largest_px = min(box.width(), box.height()) / 17
        self.radii_px = [max(largest_px * math.sqrt(point.time_ps / total_ps), 2.5) for point in roofline.points]
        widths = [
            (point, max(2 * radius + 4, _GUTTER_PX))
            for point, radius in zip(roofline.points, self.radii_px, strict=True)
        ]
        self._below_px = max((width for point, width in widths if not point.flops), default=0)
        self._right_px = max(
            (width for point, width in widths if point.flops and not point.moved_bytes[roof]), default=0
        )
        self.area = box.adjusted(_LEFT_PX, _TOP_PX, -4 - self._right_px, -_BOTTOM_PX - self._below_px)
        ridge = math.log10(roofline.ridge(roof))
        peak = math.log10(roofline.peak_flops_per_s)
        xs = [math.log10(point.intensity(roof)) for point in working if point.moved_bytes[roof]]
        innermost = math.log10(min(map(roofline.ridge, range(len(roofline.roofs)))))
        lowest = min([peak - 2, *(math.log10(point.flops_per_s) for point in working)])
        self._xs = min([ridge - 1.6, *xs, innermost - 1]) - 0.4, max([ridge + 1.3, *xs]) + 0.4
        low = max(lowest, peak - _MOST_DECADES) - 0.3
        self._ys = low, peak + (peak - low) * 34 / max(self.area.height() - 34, 1)
        self.centres = [self._place(point) for point in roofline.points]
        self._taken: list[QRectF] = []

    def at(self, intensity: float, flops_per_s: float) -> QPointF:
        left, right = self._xs
        low, high = self._ys
        area = self.area
        return QPointF(
            area.left() + (math.log10(intensity) - left) / (right - left) * area.width(),
            area.bottom() - (math.log10(flops_per_s) - low) / (high - low) * area.height(),
        )

    def _place(self, point: Point) -> QPointF:
        if not point.flops:
            idle = [other.kernel_run for other in self.roofline.points if not other.flops]
            room_px = self.area.width() - text_width("no arithmetic", 10) - self._below_px - 10
            x = (
                self.area.right()
                - self._below_px / 2
                - idle.index(point.kernel_run) * min(self._below_px, room_px / len(idle))
            )
            return QPointF(x, self.area.bottom() + self._below_px / 2)
        is_moved = point.moved_bytes[self.roof] > 0
        at = self.at(point.intensity(self.roof) if is_moved else 1, point.flops_per_s)
        return QPointF(at.x() if is_moved else self.area.right() + self._right_px / 2, min(at.y(), self.area.bottom()))

    def point_at(self, at: QPointF) -> Point | None:
        distances = np.array([QLineF(at, centre).length() for centre in self.centres])
        distances[distances > np.array(self.radii_px) + 4] = np.inf
        return self.roofline.points[int(distances.argmin())] if np.isfinite(distances.min()) else None

    def paint(self, painter: QPainter, selected: KernelRun | None = None) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        discs = list(zip(self.roofline.points, self.centres, self.radii_px, strict=True))
        self._taken = [QRectF(at.x() - radius, at.y() - radius, 2 * radius, 2 * radius) for _, at, radius in discs]
        self._paint_axes(painter)
        self._paint_roofs(painter)
        for point, centre, radius in discs:
            painter.setPen(QPen(theme.PANEL, 1))
            painter.setBrush(theme.faded(theme.BOUND[point.bound], 0.85))
            painter.drawEllipse(centre, radius, radius)
        for point, centre, radius in sorted(discs, key=lambda disc: disc[0].kernel_run is not selected)[:_MOST_NAMES]:
            if is_selected := point.kernel_run is selected:
                painter.setPen(QPen(theme.TEXT, 1.5))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawEllipse(centre, radius + 2, radius + 2)
            name = point.kernel_run.work.name
            width = text_width(point.kernel_run.work.name, 10)
            gap = radius + 5
            offsets = [
                (gap, -6),
                (-width / 2, gap),
                (-width - gap, -6),
                (-width, gap),
                (0, gap),
                (-width / 2, gap + 12),
            ]
            offsets += [(-width, gap + 12), (-width / 2, gap + 24)] * is_selected
            places = [centre + QPointF(*offset) for offset in offsets]
            self._write(painter, name, places, theme.TEXT if is_selected else theme.MUTED)

    def _write(self, painter: QPainter, text: str, corners: list[QPointF], colour: QColor) -> None:
        """At the first of the corners where it covers no other text, no disc and no roof."""
        ridge = self.at(self.roofline.ridge(self.roof), self.roofline.peak_flops_per_s)
        for corner in corners:
            box = QRectF(corner.x(), corner.y(), text_width(text, 10) + 1, _LINE_PX)
            on_peak = box.top() < ridge.y() < box.bottom() and box.right() > ridge.x()
            on_slope = box.bottom() > ridge.y() and any(
                self._roof_y(roof, box.right()) < box.bottom() and box.top() < self._roof_y(roof, box.left())
                for roof in range(len(self.roofline.roofs))
            )
            if self.area.contains(box) and not (on_peak or on_slope or any(map(box.intersects, self._taken))):
                self._taken.append(box)
                draw_text(painter, box, text, colour, 10)
                return

    def _roof_y(self, roof: int, x_px: float) -> float:
        left, right = self._xs
        intensity = 10 ** (left + (x_px - self.area.left()) / self.area.width() * (right - left))
        return self.at(1, min(intensity * self.roofline.roofs[roof].bytes_per_s, self.roofline.peak_flops_per_s)).y()

    def _paint_axes(self, painter: QPainter) -> None:
        area = self.area
        box = self.box
        name = self.roofline.roofs[self.roof].name
        left, right = self._xs
        low, high = self._ys
        for power in range(math.ceil(left), math.floor(right) + 1, math.ceil(36 * (right - left) / area.width())):
            x = round(self.at(10.0**power, 1).x())
            painter.fillRect(QRectF(x, area.top(), 1, area.height()), theme.RAISED)
            text = format_si(10.0**power, "") if power >= 0 else f"{10.0**power:g}"
            if x + text_width(text, 10) / 2 < box.right():
                draw_text(painter, QRectF(x - 25, box.bottom() - _BOTTOM_PX + 2, 50, 13), text, theme.MUTED, 10, CENTRE)
        for power in range(math.ceil(low), math.floor(high) + 1, math.ceil(16 * (high - low) / max(area.height(), 1))):
            y = round(self.at(1, 10.0**power).y())
            painter.fillRect(QRectF(area.left(), y, area.width(), 1), theme.RAISED)
            if y > area.top() + 5:
                tick = QRectF(box.left(), y - 7, _LEFT_PX - 5, 14)
                draw_text(painter, tick, format_si(10.0**power, ""), theme.MUTED, 10, RIGHT)
        draw_text(painter, QRectF(box.left(), box.top(), 200, 13), "FLOP/s of one chip", theme.MUTED, 10)
        title = QRectF(area.left(), box.bottom() - 14, area.width(), 14)
        draw_text(painter, title, f"FLOP per byte of {name} traffic", theme.MUTED, 10, CENTRE)
        if self._below_px:
            gutter = QRectF(area.left(), area.bottom() + 2, area.width(), self._below_px - 4)
            draw_box(painter, gutter, theme.RAISED, 3)
            draw_text(painter, gutter.adjusted(5, 0, 0, 0), "no arithmetic", theme.MUTED, 10)
        if self._right_px:
            draw_box(painter, QRectF(area.right() + 2, area.top(), self._right_px - 4, area.height()), theme.RAISED, 3)
            draw_text(painter, QRectF(box.right() - 105, box.top(), 100, 13), "no traffic", theme.MUTED, 10, RIGHT)

    def _paint_roofs(self, painter: QPainter) -> None:
        roofline = self.roofline
        area = self.area
        peak = self.roofline.peak_flops_per_s
        ridge = self.at(roofline.ridge(self.roof), peak)
        ends = ridge, QPointF(area.right(), ridge.y())
        feet = [QPointF(area.left(), self._roof_y(roof, area.left())) for roof in range(len(roofline.roofs))]
        painter.save()
        painter.setClipRect(area)
        painter.setPen(Qt.PenStyle.NoPen)
        for (start, end), bound in (((feet[self.roof], ridge), "dram"), (ends, "matrix")):
            floor = max(area.bottom(), start.y())
            painter.setBrush(theme.faded(theme.BOUND[bound], 0.07))
            painter.drawPolygon(QPolygonF([start, end, QPointF(end.x(), floor), QPointF(start.x(), floor)]))
        for roof, foot in enumerate(feet):
            top = self.at(roofline.ridge(roof), peak)
            is_chosen = roof == self.roof
            painter.setPen(QPen(theme.TEXT, 1.5) if is_chosen else QPen(theme.FAINT, 1, Qt.PenStyle.DashLine))
            painter.drawPolyline(QPolygonF([foot, QPointF(max(top.x(), area.left()), top.y()), ends[1]]))
        painter.restore()

        for roof in range(len(feet)):
            self._name_roof(painter, roof)
        text = f"peak {format_si(peak, 'FLOP/s')}"
        corners = [QPointF(area.right() - text_width(text, 10) - 3, ridge.y() - rise) for rise in (16, 30)]
        self._write(painter, text, corners, theme.TEXT)
        text = f"ridge {format_number(roofline.ridge(self.roof))} FLOP/B"
        shifts = [share * text_width(text, 10) for share in (0.5, 1, 1.3, 1.6)]
        self._write(painter, text, [ridge - QPointF(x, y) for y in (16, 30) for x in shifts], theme.TEXT)
        rows = [area.bottom() - rise for rise in range(16, 100, 7)]
        x = min(ridge.x() + 6, area.right() - text_width("compute-bound", 10) - 2)
        self._write(painter, "compute-bound", [QPointF(x, y) for y in rows], theme.BOUND["matrix"])
        # Where the slope leaves no room under it, the name goes above the roofs.
        x = ridge.x() - text_width("memory-bound", 10) - 6
        corners = [*(QPointF(x, y) for y in rows), QPointF(max(x, area.left()), area.top()), area.topLeft()]
        self._write(painter, "memory-bound", corners, theme.BOUND["dram"])

    def _name_roof(self, painter: QPainter, roof: int) -> None:
        """Along its slope, from the foot, as much as there is room for."""
        name, bytes_per_s = self.roofline.roofs[roof]
        area = self.area
        top = self.at(self.roofline.ridge(roof), self.roofline.peak_flops_per_s)
        foot = self.at(max(10 ** self._xs[0], 10 ** self._ys[0] / bytes_per_s), 1).x() + 12
        slope = QLineF(QPointF(foot, self._roof_y(roof, foot)), top)
        for text in (f"{name} {format_si(bytes_per_s, 'B/s')}", name):
            width = text_width(text, 10)
            if foot < top.x() < area.right() and width + 4 < slope.length():
                start = slope.pointAt((1 - width / slope.length()) / 2)
                painter.save()
                painter.translate(start)
                painter.rotate(-slope.angle())
                draw_text(
                    painter, QRectF(0, -15, width + 1, 13), text, theme.TEXT if roof == self.roof else theme.MUTED, 10
                )
                painter.restore()
                turned = QTransform().translate(start.x(), start.y()).rotate(-slope.angle())
                self._taken += [turned.mapRect(QRectF(x, -14, 8, 11)) for x in range(0, int(width), 8)]
                return
