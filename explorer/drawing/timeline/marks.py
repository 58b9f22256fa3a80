"""Paint over a timeline: the selected task with its dependencies and critical path, ranges and matches."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF

from explorer.analysis.trace.tasks import PlacedTask
from explorer.drawing import theme
from explorer.drawing.shapes import draw_box, draw_text, fill_rectangles, text_width
from explorer.drawing.timeline.painter import RULER_PX, Timeline, bars
from explorer.engine.records import Rows
from explorer.hardware.machine import Unit


def task_box(timeline: Timeline, placed: PlacedTask, preferred: int | None = None) -> QRectF:
    """On the preferred resource; otherwise on one that has its own row in sight, or on its outermost one."""
    layout = timeline.layout
    resources = placed.spans["resource"]
    rank = timeline.run.machine.resources["unit"][resources] + len(Unit) * np.isin(resources, layout.resources)
    if not len(resources):
        return QRectF(timeline.x_px(placed.start_ps), layout.body.top(), 1, 1)
    span = placed.spans[(rank + 2 * len(Unit) * (resources == preferred)).argmax()]
    top, height = layout.row_of(int(span["resource"]))
    # Far outside the view, coordinates would overflow the painter's.
    left, right = (min(max(timeline.x_px(int(span[name])), -3e3), 9e3) for name in ("start_ps", "end_ps"))
    return QRectF(left, min(max(top, layout.body.top() - 40), layout.body.bottom() + 40), max(right - left, 2), height)


def _paint_arrow(painter: QPainter, source: QRectF, target: QRectF, colour: QColor) -> None:
    end = QPointF(target.left() - 1, target.center().y())
    start = QPointF(max(min(source.right(), end.x()), source.left()), source.center().y())
    bend = QPointF(min(math.hypot(end.x() - start.x(), end.y() - start.y()) / 2 + 10, 36), 0)
    path = QPainterPath(start)
    path.cubicTo(start + bend, end - bend, end - QPointF(4, 0))
    painter.strokePath(path, QPen(colour, 1.3))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawEllipse(start, 2, 2)
    painter.drawPolygon(QPolygonF([end, end + QPointF(-6, -3.5), end + QPointF(-6, 3.5)]))


def paint_task(
    painter: QPainter,
    timeline: Timeline,
    placed: PlacedTask,
    resource: int | None,
    dependencies: tuple[list[PlacedTask], list[PlacedTask]],
    critical: Rows,
) -> None:
    layout = timeline.layout
    painter.save()
    painter.setClipRect(layout.body & layout.area)
    painter.fillRect(layout.body, theme.faded(theme.PANEL, 0.35))
    if len(critical):
        resources, which = np.unique(critical["resource"], return_inverse=True)
        ys = np.array([sum(layout.row_of(one)) - 1 for one in resources.tolist()])[which]
        ys = np.clip(ys, layout.body.top() + 1, layout.body.bottom() - 2)
        lefts = timeline.scale.xs_px(critical["start_ps"])
        rights = timeline.scale.xs_px(critical["end_ps"])
        joints = np.broadcast_arrays(lefts[1:], np.minimum(ys[1:], ys[:-1]), 1, np.abs(np.diff(ys)))
        fill_rectangles(painter, np.column_stack(joints), theme.faded(theme.WARNING, 0.45))
        fill_rectangles(painter, np.column_stack(np.broadcast_arrays(lefts, ys - 1, rights - lefts, 3)), theme.WARNING)
    box = task_box(timeline, placed, resource)
    causes, followers = dependencies
    for others, is_cause in ((causes, True), (followers, False)):
        for other in (task_box(timeline, other, resource) for other in others):
            draw_box(painter, other, None, 0, theme.MUTED)
            _paint_arrow(
                painter, *((other, box) if is_cause else (box, other)), theme.TEXT if is_cause else theme.ACCENT
            )
    painter.setPen(QPen(theme.TEXT, 2))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawRect(box)
    painter.restore()


def paint_range(painter: QPainter, timeline: Timeline, range_ps: tuple[int, int], colour: QColor, wash: float) -> None:
    area = timeline.area
    from_ps, to_ps = range_ps
    if to_ps < timeline.scale.from_ps or from_ps > timeline.scale.to_ps:
        return
    left, right = np.round(timeline.scale.xs_px(np.array(range_ps))).tolist()
    painter.fillRect(QRectF(left, area.top() + RULER_PX - 5, max(right - left, 1), 3), colour)
    painter.fillRect(
        QRectF(left, area.top() + RULER_PX, right - left, area.height() - RULER_PX), theme.faded(colour, wash)
    )
    for time_ps, x in ((from_ps, left), (to_ps, right)):
        if timeline.scale.from_ps <= time_ps <= timeline.scale.to_ps:
            painter.fillRect(QRectF(x, area.top() + RULER_PX - 5, 1, area.height() - RULER_PX + 5), colour)


def paint_matches(painter: QPainter, timeline: Timeline, operator_ids: Rows) -> None:
    """The other operators are dimmed, and each match has a bar in the ruler."""
    run = timeline.run
    box = timeline.tracks[0].box
    xs_px = timeline.scale.xs_px(np.append(run.starts_ps, run.duration_ps))
    lefts = xs_px[operator_ids]
    rights = xs_px[operator_ids + 1]
    between = bars(box, np.append(box.left(), rights), np.append(lefts, box.right()))
    fill_rectangles(painter, between[between[:, 2] >= 1], theme.faded(theme.PANEL, 0.7))
    flags = bars(QRectF(0, box.top() - 5, 1, 3), lefts, rights)
    fill_rectangles(painter, flags[rights > lefts], theme.WARNING)


def paint_facts(painter: QPainter, box: QRectF, title: str, facts: list[tuple[str, str]], is_quiet: bool) -> None:
    """On one line, as many as fit."""
    x = box.left()
    width = min(text_width(title, 11, True) + 1, box.width() / 3)
    name_ink, ink = (theme.TEXT, theme.MUTED) if is_quiet else (theme.MUTED, theme.TEXT)
    if title:
        draw_text(painter, QRectF(x, box.top(), width, box.height()), title, theme.TEXT, 11, bold=True)
        x += width + 10
    for name, text in facts:
        name_px = (text_width(name, 11) + 4) * bool(name)
        text_px = text_width(text, 11)
        if x + name_px + text_px > box.right() - 12:
            draw_text(painter, QRectF(x - 6, box.top(), 14, box.height()), "…", theme.MUTED, 11)
            return
        draw_text(painter, QRectF(x, box.top(), name_px + 1, box.height()), name, name_ink, 11)
        draw_text(painter, QRectF(x + name_px, box.top(), text_px + 1, box.height()), text, ink, 11)
        x += name_px + text_px + 12


def paint_key(painter: QPainter, box: QRectF) -> float:
    """To the lines round a selected task, at the box's right end. Return the width that it takes."""
    x = box.right()
    for name, colour in (("critical path", theme.WARNING), ("waiters", theme.ACCENT), ("cause", theme.TEXT)):
        x -= text_width(name, 10) + 24
        painter.fillRect(QRectF(x + 8, round(box.center().y()) - 1, 10, 2), colour)
        draw_text(painter, QRectF(x + 22, box.top(), 100, box.height()), name, theme.MUTED, 10)
    return box.right() - x
