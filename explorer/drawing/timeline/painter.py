"""Lay out and paint a stretch of a run as tracks. The work is in proportion to pixels, not to tasks."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetricsF, QPainter, QPolygonF

from explorer.analysis.result import Result
from explorer.analysis.trace import curves
from explorer.analysis.trace.task_facts import resource_name
from explorer.analysis.trace.tasks import PlacedTask
from explorer.analysis.trace.tracks import GROUPS, Measured, link_track_title, list_members, measure, tile_rows
from explorer.drawing import theme
from explorer.drawing.shapes import draw_box, draw_text, fill_rectangles, font, text_width
from explorer.drawing.timeline.time_axis import TimeScale
from explorer.drawing.timeline.tracks import paint_member, paint_track
from explorer.engine.records import Rows
from explorer.hardware.machine import Unit

LABELS_PX = 150
RULER_PX = 20
MEMBER_PX = 17
_MARGIN_PX = 14
_GAP_PX = 4
_ROOMY_PX = 215
_LOWEST_PX = 9
_TALLEST_UNIT_PX = 30


class Track(NamedTuple):
    name: str  # operators, communication, tiles, control, noc, dram, link, host, sram or power
    title: str
    box: QRectF
    resource: int | None = None  # of a row that the named track has unfolded


class TrackLayout:
    """The ruler and the operators stay at the top, and the other tracks scroll."""

    def __init__(self, result: Result, box: QRectF, unfolded: Collection[str] = (), scroll_px: int = 0) -> None:
        self.result = result
        self.box = box
        self.unfolded = unfolded
        self.members = list_members(result)
        chip = result.run.chip
        is_roomy = box.height() > _ROOMY_PX
        wanted = [
            ("operators", "Operators", 1.1),
            *[("communication", "Communication", 0.7)] * any(kernel_run.algorithm for kernel_run in result.totals),
            ("tiles", f"{chip.tiles.count:,} × {chip.tiles.label}", 2.0),
            *[("control", "Control", 0.6)] * (is_roomy and not chip.is_static),
            ("noc", "Busiest NoC link", 0.7),
            *[("dram", chip.dram.label, 0.7)] * (chip.has_dram),
            *[("link", link_track_title(result), 0.7)] * bool(len(self.members["link"])),
            *[("host", "Host link", 0.6)] * (len(self.members["host"]) > 0 and is_roomy),
            ("sram", "SRAM held", 1.7),
            ("power", "Power", 1.8),
        ]
        unit_px = (box.height() - RULER_PX - _GAP_PX * len(wanted)) / sum(weight for *_, weight in wanted)
        unit_px = min(unit_px, _TALLEST_UNIT_PX) if unfolded else unit_px
        self.area = box.adjusted(LABELS_PX, 0, -min(_MARGIN_PX, box.width() - LABELS_PX - 1), 0)
        self._groups = []
        top = round(box.top()) + RULER_PX
        for name, title, weight in wanted:
            height = max(int(unit_px * weight), _LOWEST_PX)
            self._groups.append(Track(name, title, QRectF(self.area.left(), top, self.area.width(), height)))
            top += height + _GAP_PX + MEMBER_PX * self._count(name)
        self.body = QRectF(box.left(), self._groups[1].box.top() - 2, box.width(), 0)
        self.body.setBottom(box.bottom())
        self.most_scroll_px = max(int(top - _GAP_PX - box.bottom()), 0)
        self.scroll_to(scroll_px)

    def _count(self, name: str) -> int:
        return len(self.members.get(name, ())) * (name in self.unfolded)

    def scroll_to(self, scroll_px: int) -> None:
        """Only the tracks that are then in sight are listed."""
        self.scroll_px = min(max(scroll_px, 0), self.most_scroll_px)
        self.tracks = self._groups[:1]
        for group in self._groups[1:]:
            box = group.box.translated(0, -self.scroll_px)
            self.tracks += [group._replace(box=box)] * box.intersects(self.body)
            top = box.bottom() + 2
            first, end = (int((y - top) // MEMBER_PX) for y in (self.body.top(), self.body.bottom() + MEMBER_PX))
            for at in range(max(first, 0), min(end, self._count(group.name))):
                resource = int(self.members[group.name][at])
                row = QRectF(box.left(), top + at * MEMBER_PX + 1, box.width(), MEMBER_PX - 2)
                self.tracks.append(Track(group.name, resource_name(self.result.run.machine, resource), row, resource))
        self.resources = tuple(track.resource for track in self.tracks if track.resource is not None)

    def can_unfold(self, track: Track) -> bool:
        return track.resource is None and len(self.members.get(track.name, ())) > 0

    def list_rows(self) -> list[tuple[str, int | None]]:
        """The name and resource of each track that can unfold and of each of its rows, in sight or not."""
        names = [group.name for group in self._groups if self.can_unfold(group)]
        return [(name, one) for name in names for one in (None, *self.members[name][: self._count(name)].tolist())]

    def scroll_for(self, name: str) -> int:
        """The nearest scroll at which a track is in sight."""
        box = next(group.box for group in self._groups if group.name == name)
        return int(min(max(self.scroll_px, box.bottom() - self.body.bottom()), box.top() - self.body.top()))

    def track_at(self, y_px: float) -> Track | None:
        tracks = self.tracks[1:] if self.body.top() <= y_px <= self.body.bottom() else self.tracks[:1]
        return next((track for track in tracks if track.box.top() - 1 <= y_px <= track.box.bottom() + 1), None)

    def row_of(self, resource: int) -> tuple[float, float]:
        """The top and height of a resource's row, in sight or not; or else of its part of a folded track."""
        machine = self.result.run.machine
        unit, node = machine.resources[["unit", "node"]][resource].tolist()
        groups = {group.name: group for group in self._groups}
        name, _, box, _ = groups.get(GROUPS[Unit(unit)], groups["noc"])
        top = box.top() - self.scroll_px
        if name in self.unfolded and len(at := np.flatnonzero(self.members[name] == resource)):
            return top + box.height() + 3 + int(at[0]) * MEMBER_PX, MEMBER_PX - 2
        if name == "tiles" and len(at := np.flatnonzero(machine.tiles == node)):
            rows = tile_rows(machine)
            height = box.height() / int(rows[-1] + 1)
            return top + int(rows[at[0]]) * height, height
        return top, box.height()

    def paint_titles(self, painter: QPainter) -> None:
        for track in self.tracks:
            painter.save()
            if track.name != "operators":
                painter.setClipRect(self.body)
            left = self.box.left()
            middle = track.box.center().y()
            is_member = track.resource is not None
            if self.can_unfold(track):
                corners = [(-4, -2), (4, -2), (0, 3)] if track.name in self.unfolded else [(-2, -4), (-2, 4), (3, 0)]
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(theme.MUTED)
                painter.drawPolygon(QPolygonF([QPointF(left + 12 + x, middle + y) for x, y in corners]))
            size_px = 10 if is_member else 12 if self.box.height() > _ROOMY_PX else 11
            # The end of a row's name is what tells it from its neighbours.
            title = QFontMetricsF(font(10)).elidedText(track.title, Qt.TextElideMode.ElideLeft, LABELS_PX - 27)
            line = QRectF(left + 22, middle - 8, LABELS_PX - 26, 16)
            draw_text(
                painter,
                line,
                title if is_member else track.title,
                theme.TEXT if track.name in self.unfolded and not is_member else theme.MUTED,
                size_px,
            )
            painter.restore()

    def paint_tracks(self, painter: QPainter, measured: Measured) -> None:
        scale = TimeScale(int(measured.edges_ps[0]), int(measured.edges_ps[-1]), self.area.left(), self.area.width())
        painter.save()
        painter.setClipRect(self.body)
        for name, _, box, resource in self.tracks:
            if resource is not None:
                paint_member(painter, measured, scale, box, resource)
            elif name in measured.values:
                paint_track(painter, measured, scale, box, name)
        painter.restore()


class Timeline:
    """For a report: `Timeline(TrackLayout(result, box), from_ps, to_ps).paint(painter)`."""

    def __init__(self, layout: TrackLayout, from_ps: int, to_ps: int) -> None:
        self.layout, self.result, self.run, self.area = layout, layout.result, layout.result.run, layout.area
        self.scale = TimeScale(from_ps, max(to_ps, from_ps + 1), self.area.left(), self.area.width())
        self.tracks = layout.tracks
        self.x_px = self.scale.x_px
        self._resources = layout.resources
        self.edges_ps = curves.bin_edges(*self.scale[:2], int(min(self.area.width(), self.scale.to_ps - from_ps)))

    def measure(self, placed: PlacedTask | None = None, earlier: Measured | None = None) -> Measured:
        """Slow where operators have yet to be recorded. It touches no Qt object, so any thread may call it."""
        return measure(self.result, self.edges_ps, self._resources, placed, earlier)

    @cached_property
    def values(self) -> dict[str, Rows]:
        return self.measure().values

    def paint(self, painter: QPainter) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.paint_frame(painter)
        self.layout.paint_titles(painter)
        self.layout.paint_tracks(painter, self.measure())

    def paint_frame(self, painter: QPainter) -> None:
        """The ruler and the operators, which need no recording."""
        area = self.area
        lines = []
        for x, text in self.scale.ticks(95):
            lines.append((x, area.top() + 4, 1, area.height() - 4 - _GAP_PX))
            if x + 4 + text_width(text, 11) < area.right() + _MARGIN_PX:
                draw_text(painter, QRectF(x + 4, area.top(), 140, RULER_PX - 6), text, theme.MUTED, 11)
        fill_rectangles(painter, np.array(lines), theme.RAISED)
        # Of operators that share a pixel, the one at its middle is drawn.
        seen = curves.operators_at(self.result, (self.edges_ps[:-1] + self.edges_ps[1:]) // 2)
        operator_ids = [self.run.timeline[index] for index in sorted(set(seen.tolist()))]
        times_ps = np.array([(slot.start_ps, slot.end_ps - slot.exposed_ps, slot.end_ps) for slot in operator_ids])
        lefts, waits, rights = self.scale.xs_px(times_ps).T
        box = self.tracks[0].box
        widths = rights - lefts
        bounds = np.array([self.result.totals[slot.kernel_run].bound for slot in operator_ids])
        for bound in set(bounds[widths <= 20].tolist()):
            own = (bounds == bound) & (widths <= 20)
            fill_rectangles(painter, bars(box, lefts[own], (rights - (widths > 3))[own]), theme.BOUND[bound])
        for at in np.flatnonzero(widths > 20).tolist():
            bar = QRectF(round(lefts[at]), box.top(), round(rights[at]) - round(lefts[at]) - 1, box.height())
            draw_box(painter, bar, theme.BOUND[bounds[at]], 3)
            if widths[at] > 44:
                size_px = 12 if box.height() > 15 else 11
                draw_text(
                    painter, bar.adjusted(5, 0, -2, 0), operator_ids[at].kernel_run.work.name, theme.ON_COLOUR, size_px
                )
        for track in self.tracks:
            if track.name == "communication":
                talks = np.array([bool(slot.kernel_run.algorithm) for slot in operator_ids])
                self._paint_communication(
                    painter, track.box & self.layout.body, lefts[talks], waits[talks], rights[talks]
                )

    def _paint_communication(self, painter: QPainter, box: QRectF, lefts: Rows, waits: Rows, rights: Rows) -> None:
        """Solid where the chip waits for it, and pale behind a kernel that hides it."""
        colour = theme.BOUND["link"]
        for word, found, fill, ink in (
            ("hidden", bars(box, lefts, waits), theme.mix(theme.PANEL, colour, 0.3), theme.TEXT),
            ("exposed", bars(box, waits, rights), colour, theme.ON_COLOUR),
        ):
            fill_rectangles(painter, found[found[:, 2] > 0], fill)
            for bar in found[(found[:, 2] > 52) & (found[:, 3] > 9)].tolist():
                draw_text(painter, QRectF(*bar).adjusted(5, -2, 0, 2), word, ink, 10)


def bars(box: QRectF, lefts_px: Rows, rights_px: Rows) -> Rows:
    return np.column_stack(np.broadcast_arrays(lefts_px, box.top(), rights_px - lefts_px, box.height()))
