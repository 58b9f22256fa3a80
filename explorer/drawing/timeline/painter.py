"""Paint a stretch of a run as tracks. The work is in proportion to pixels, not to tasks."""

from functools import cached_property

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetricsF, QPainter, QPolygonF

from explorer.analysis.bottleneck.causes import Bound
from explorer.analysis.trace import curves
from explorer.analysis.trace.tasks import PlacedTask
from explorer.analysis.trace.tracks import Measured, measure
from explorer.drawing import theme
from explorer.drawing.shapes import draw_box, draw_text, fill_rectangles, font, text_width
from explorer.drawing.timeline.layout import GAP_PX, LABELS_PX, MARGIN_PX, RULER_PX, Track, TrackLayout, bars
from explorer.drawing.timeline.time_axis import TimeScale
from explorer.drawing.timeline.tracks import paint_member, paint_track
from explorer.engine.records import Floats
from explorer.simulation.timeline import ScheduledOperator

_TICK_PX = 95  # the least distance between the ruler's ticks
# An operator's bar gains detail with its width:
_PARTED_PX = 3  # a pixel between it and the next
_ROUNDED_PX = 20  # round corners, for which it is drawn by itself
_NAMED_PX = 44  # and its name
_WORD_PX = 52  # a bar of communication has room to say whether it is hidden or exposed
_POINTING_DOWN = ((-4, -2), (4, -2), (0, 3))
_POINTING_RIGHT = ((-2, -4), (-2, 4), (3, 0))


class TimelinePainter:
    """For a report: `TimelinePainter(TrackLayout(result, box), from_ps, to_ps).paint(painter)`."""

    def __init__(self, layout: TrackLayout, from_ps: int, to_ps: int) -> None:
        self.layout = layout
        self.result = layout.result
        self.run = layout.result.run
        self.area = layout.area
        self.tracks = layout.tracks
        self._resources = layout.resources  # as they are now: another thread measures while the layout scrolls
        self.scale = TimeScale(from_ps, max(to_ps, from_ps + 1), self.area.left(), self.area.width())
        self.x_px = self.scale.x_px
        bins = int(min(self.area.width(), self.scale.to_ps - from_ps))
        self.edges_ps = curves.bin_edges(from_ps, self.scale.to_ps, bins)

    def measure(self, placed: PlacedTask | None = None, earlier: Measured | None = None) -> Measured:
        """Slow where operators have yet to be recorded. It touches no Qt object, so any thread may call it."""
        return measure(self.result, self.edges_ps, self._resources, placed, earlier)

    @cached_property
    def values(self) -> dict[str, Floats]:
        return self.measure().values

    def paint(self, painter: QPainter) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.paint_frame(painter)
        self.paint_titles(painter)
        self.paint_tracks(painter, self.measure())

    def paint_titles(self, painter: QPainter) -> None:
        for track in self.tracks:
            painter.save()
            if track.name != "operators":
                painter.setClipRect(self.layout.body)
            self._paint_title(painter, track)
            painter.restore()

    def _paint_title(self, painter: QPainter, track: Track) -> None:
        left = self.layout.box.left()
        middle = track.box.center().y()
        line = QRectF(left + 22, middle - 8, LABELS_PX - 26, 16)
        if track.resource is not None:
            # The end of a row's name is what tells it from its neighbours.
            title = QFontMetricsF(font(10)).elidedText(track.title, Qt.TextElideMode.ElideLeft, line.width() - 1)
            draw_text(painter, line, title, theme.MUTED, 10)
            return
        is_unfolded = track.name in self.layout.unfolded
        if self.layout.can_unfold(track):
            corners = _POINTING_DOWN if is_unfolded else _POINTING_RIGHT
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.MUTED)
            painter.drawPolygon(QPolygonF([QPointF(left + 12 + x, middle + y) for x, y in corners]))
        size_px = 12 if self.layout.is_roomy else 11
        draw_text(painter, line, track.title, theme.TEXT if is_unfolded else theme.MUTED, size_px)

    def paint_tracks(self, painter: QPainter, measured: Measured) -> None:
        """Across the whole area, whichever stretch was measured."""
        scale = TimeScale(int(measured.edges_ps[0]), int(measured.edges_ps[-1]), self.area.left(), self.area.width())
        painter.save()
        painter.setClipRect(self.layout.body)
        for track in self.tracks:
            if track.resource is not None:
                paint_member(painter, measured, scale, track.box, track.resource)
            elif track.name in measured.values:
                paint_track(painter, measured, scale, track.box, track.name)
        painter.restore()

    def paint_frame(self, painter: QPainter) -> None:
        """The ruler and the operators, which need no recording."""
        self._paint_ruler(painter)
        operators = self._operators_in_sight()
        self._paint_operators(painter, self.tracks[0].box, operators)
        for track in self.tracks:
            if track.name == "communication":
                self._paint_communication(painter, track.box & self.layout.body, operators)

    def _paint_ruler(self, painter: QPainter) -> None:
        area = self.area
        lines = []
        for x, text in self.scale.ticks(_TICK_PX):
            lines.append((x, area.top() + 4, 1, area.height() - 4 - GAP_PX))
            if x + 4 + text_width(text, 11) < area.right() + MARGIN_PX:
                draw_text(painter, QRectF(x + 4, area.top(), 140, RULER_PX - 6), text, theme.MUTED, 11)
        fill_rectangles(painter, np.array(lines), theme.RAISED)

    def _operators_in_sight(self) -> list[ScheduledOperator]:
        """In order of start. Of operators that share a pixel, the foremost at its middle is taken."""
        timeline = self.run.timeline
        seen = timeline.foremost_ids(curves.bin_middles(self.edges_ps))
        seen = np.unique(seen[seen >= 0])
        return [timeline[operator_id] for operator_id in seen[np.argsort(timeline.start_ranks[seen])].tolist()]

    def _paint_operators(self, painter: QPainter, box: QRectF, operators: list[ScheduledOperator]) -> None:
        """Where they overlap, later ones lie over earlier ones, and narrow ones over wide ones."""
        lefts = self.scale.xs_px(np.array([scheduled.start_ps for scheduled in operators]))
        rights = self.scale.xs_px(np.array([scheduled.end_ps for scheduled in operators]))
        widths = rights - lefts
        bounds = [self.result.totals[scheduled.kernel_run].bound for scheduled in operators]
        size_px = 12 if box.height() > 15 else 11
        for at in np.flatnonzero(widths > _ROUNDED_PX).tolist():
            bar = QRectF(round(lefts[at]), box.top(), round(rights[at]) - round(lefts[at]) - 1, box.height())
            draw_box(painter, bar, theme.BOUND[bounds[at]], 3)
            if widths[at] > _NAMED_PX:
                name = operators[at].kernel_run.work.name
                draw_text(painter, bar.adjusted(5, 0, -2, 0), name, theme.ON_COLOUR, size_px)

        plain_bars = bars(box, lefts, np.where(widths > _PARTED_PX, rights - 1, rights))
        narrow_by_bound: dict[Bound, list[int]] = {}
        for at in np.flatnonzero(widths <= _ROUNDED_PX).tolist():
            narrow_by_bound.setdefault(bounds[at], []).append(at)
        for bound, narrow in narrow_by_bound.items():
            fill_rectangles(painter, plain_bars[narrow], theme.BOUND[bound])

    def _paint_communication(self, painter: QPainter, box: QRectF, operators: list[ScheduledOperator]) -> None:
        """Solid where the chip waits for it, and pale behind a kernel that hides it."""
        operators = [scheduled for scheduled in operators if scheduled.kernel_run.algorithm]
        lefts = self.scale.xs_px(np.array([scheduled.start_ps for scheduled in operators]))
        waits = self.scale.xs_px(np.array([scheduled.end_ps - scheduled.exposed_ps for scheduled in operators]))
        rights = self.scale.xs_px(np.array([scheduled.end_ps for scheduled in operators]))
        colour = theme.BOUND[Bound.LINK]
        for word, rectangles, fill, ink in (
            ("hidden", bars(box, lefts, waits), theme.mix(theme.PANEL, colour, 0.3), theme.TEXT),
            ("exposed", bars(box, waits, rights), colour, theme.ON_COLOUR),
        ):
            widths = rectangles[:, 2]
            fill_rectangles(painter, rectangles[widths > 0], fill)
            if box.height() > 9:
                for bar in rectangles[widths > _WORD_PX].tolist():
                    draw_text(painter, QRectF(*bar).adjusted(5, -2, 0, 2), word, ink, 10)
