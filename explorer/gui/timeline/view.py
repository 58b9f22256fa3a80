"""The timeline's keys, clicks and drags."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QScrollBar

from explorer.analysis.trace.tasks import PlacedTask, next_slice, place_task, slice_at
from explorer.drawing.timeline.layout import LABELS_PX, MEMBER_PX, RULER_PX, Track
from explorer.engine.records import Rows
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.timeline.canvas import FOOTER_PX, TimelineCanvas
from explorer.gui.timeline.facts import explain, tile_at
from explorer.gui.timeline.search import TimelineSearch
from explorer.gui.widgets.style import facts_html
from explorer.hardware.machine import Unit

_DRAG_PX = 4
_HIT_PX = 3
_Key = Qt.Key
_Modifier = Qt.KeyboardModifier


class TimelineView(TimelineCanvas):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state)
        self.setAccessibleDescription("Alt+Up and Alt+Down choose a track; Enter unfolds it or selects its task")
        self.search = TimelineSearch(state, self)
        self.scroll_bar = QScrollBar(self)
        self.scroll_bar.setAccessibleName("Scroll the tracks")
        self.scroll_bar.setSingleStep(MEMBER_PX)
        self.scroll_bar.hide()
        self.scroll_bar.valueChanged.connect(self.scroll_to)
        self.search.changed.connect(self._show_matches)
        self._pressed_at, self._gesture = QPointF(), ""  # click, range, pan or scrub

    @property
    def footer(self) -> QRectF:
        return super().footer.adjusted(0, 0, -self.search.width() * self.search.isVisible(), 0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.search.move(self.width() - self.search.width() - 14, self.height() - FOOTER_PX - 1)

    def lay_out_again(self) -> None:
        super().lay_out_again()
        if self.state.result:
            layout = self.timeline.layout
            self.scroll_bar.setGeometry(self.width() - 11, int(layout.body.top()), 9, int(layout.body.height()))
            self.scroll_bar.setPageStep(int(layout.body.height()))
            self.scroll_bar.setMaximum(layout.most_scroll_px)
            self.scroll_bar.setVisible(layout.most_scroll_px > 0)

    def _show_matches(self) -> None:
        self.matches = self.search.matches
        self.update()

    def start_search(self) -> None:
        self.search.show()
        self.search.field.setFocus()
        self.search.field.selectAll()
        self.update()

    def unfold(self, name: str) -> None:
        """Or fold it again. A track that unfolds moves to the top, so that its rows are in sight."""
        self.unfolded ^= {name}
        self.lay_out_again()
        layout = self.timeline.layout
        if name in self.unfolded:
            self._reveal(int(layout.members[name][: max(int(layout.body.height() * 0.7) // MEMBER_PX, 1)][-1]))

    def _reveal(self, resource: int) -> None:
        layout = self.timeline.layout
        top, height = layout.row_of(resource)
        below = max(top + height + 1 - layout.body.bottom(), 0)
        above = max(layout.body.top() - top + 1, 0)
        self.scroll_bar.setValue(layout.scroll_px + round(below - above))

    def _selection_ps(self) -> tuple[int, int]:
        """The task, or else the range, or else the operator."""
        scheduled = self.timeline.run.timeline[self.state.cursor.operator_id]
        if self.placed:
            return self.placed.start_ps, self.placed.end_ps
        return self.state.selection.range_ps or (scheduled.start_ps, scheduled.end_ps)

    def frame_selection(self) -> None:
        if self.state.result:
            from_ps, to_ps = self._selection_ps()
            margin_ps = (to_ps - from_ps) * (30 if self.placed else 1) // 20
            self.state.cursor.set_view(from_ps - margin_ps, to_ps - from_ps + 2 * margin_ps)

    def mark(self) -> None:
        """Keep the selection in sight while others are made, or take its mark away again."""
        if self.state.result:
            self.marks_ps = sorted({*self.marks_ps} ^ {self._selection_ps()})
            self.update()

    def step_event(self, direction: int) -> None:
        """To the neighbouring task on the selected one's row; or else match, or else operator."""
        if self.state.result and self.placed and len(spans := self.placed.spans):
            span = spans[(spans["resource"] == self.resource).argmax()]
            resource = int(span["resource"])
            start_ps = int(span["start_ps"])
            if (found := next_slice(self.state.result, resource, start_ps, direction)) is not None:
                self._select(found, int(found["start_ps"]))
        elif len(self.matches):
            self.search.step(direction)
        else:
            self.state.cursor.step_operator(direction)

    def _select(self, found: Rows | None, time_ps: int) -> None:
        assert self.state.result
        if found is None:
            self.state.cursor.seek(time_ps)
            self.state.selection.select_task(None)
        else:
            time_ps = min(max(time_ps, int(found["start_ps"])), int(found["end_ps"]) - 1)
            placed = place_task(self.state.result, int(found["operator_id"]), int(found["task"]), time_ps)
            self._go_to_task(placed, time_ps, int(found["resource"]))

    def _go_to_task(self, placed: PlacedTask, time_ps: int, resource: int | None = None) -> None:
        self.place(placed, resource)
        self.state.cursor.seek(time_ps)
        self.state.selection.select_task((placed.operator_id, placed.task))

    def _resources_at(self, track: Track | None, y_px: float) -> Rows:
        machine = self.timeline.run.machine
        if track and track.resource is not None:
            return np.array([track.resource])
        if track and track.name == "tiles":
            return np.array([machine.units[unit][tile_at(machine, track, y_px)] for unit in (Unit.MATRIX, Unit.VECTOR)])
        members = self.timeline.layout.members
        return members[track.name] if track and track.name in members.keys() - {"sram"} else np.zeros(0, np.int64)

    def _click(self, at: QPointF) -> None:
        timeline = self.timeline
        track = timeline.layout.track_at(at.y())
        time_ps = timeline.scale.time_ps(at.x())
        slack_ps = round(_HIT_PX * (timeline.scale.to_ps - timeline.scale.from_ps) / timeline.area.width())
        resources = self._resources_at(track, at.y())
        self.state.clock.set_playing(False)
        self.state.selection.select_range(None)
        if track and track.name == "tiles":
            node = int(timeline.run.machine.resources["node"][resources[0]])
            self.state.selection.select_node(node if node >= 0 else None)
        self._select(slice_at(timeline.result, resources, time_ps, slack_ps) if len(resources) else None, time_ps)

    def tooltip_at(self, at: QPointF) -> str:
        if not self.state.result:
            return ""
        if at.y() > self.footer.top():
            return facts_html(*self.report)
        return explain(self.timeline, self.measured, at)

    def zoom(self, factor: float, at: QPointF | None) -> None:
        if self.state.result:
            self.state.cursor.zoom_view(
                factor, self.timeline.scale.time_ps(at.x()) if at else self.state.cursor.time_ps
            )

    def wheelEvent(self, event: QWheelEvent) -> None:
        turned = event.angleDelta()
        if event.modifiers() & _Modifier.ControlModifier:
            self.zoom(1.4 ** (turned.y() / 120), event.position())
        elif self.scroll_bar.maximum() and abs(turned.y()) > abs(turned.x()) and not event.modifiers():
            self.scroll_bar.setValue(self.scroll_bar.value() - round(turned.y() / 40 * MEMBER_PX))
        else:
            self.state.cursor.pan_view(-(turned.x() or turned.y()) / 1200)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at = event.position()
        self._pressed_at = event.position()
        self._gesture = ""
        if not self.state.result or at.y() > self.footer.top() or event.button() != Qt.MouseButton.LeftButton:
            return
        if event.modifiers() & _Modifier.ShiftModifier:
            self._gesture = "pan"
        elif at.x() >= LABELS_PX:
            self._gesture = "scrub" if at.y() < RULER_PX else "click"
            self.mouseMoveEvent(event)
        elif (track := self.timeline.layout.track_at(at.y())) and self.timeline.layout.can_unfold(track):
            self.unfold(track.name)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not self._gesture:
            return
        scale = self.timeline.scale
        x_px = event.position().x()
        from_px = self._pressed_at.x()
        if self._gesture == "pan":
            self.scroll_bar.setValue(self.scroll_bar.value() + round(self._pressed_at.y() - event.position().y()))
            self.state.cursor.pan_view((from_px - x_px) / scale.width_px)
            self._pressed_at = event.position()
        elif self._gesture == "scrub":
            self.state.clock.set_playing(False)
            self.state.cursor.seek(scale.time_ps(x_px))
        elif self._gesture == "range" or abs(x_px - from_px) >= _DRAG_PX:
            if self._gesture == "click":
                self.state.clock.set_playing(False)
                self.state.selection.select_task(None)
            self._gesture = "range"
            from_ps, to_ps = sorted((scale.time_ps(from_px), scale.time_ps(x_px)))
            self.state.selection.select_range((from_ps, to_ps + 1))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        gesture = self._gesture
        self._gesture = ""
        if gesture == "click":
            self._click(self._pressed_at)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.position().x() < LABELS_PX:
            self.mousePressEvent(event)
        else:
            self.frame_selection()

    def _move_focus(self, step: int) -> None:
        layout = self.timeline.layout
        rows = layout.list_rows()
        self.focused = rows[min(max(rows.index(self.focused) + step, 0), len(rows) - 1) if self.focused in rows else 0]
        name, resource = self.focused
        if resource is None:
            self.scroll_bar.setValue(layout.scroll_for(name))
        else:
            self._reveal(resource)
        self.update()

    def _enter(self, name: str, resource: int | None) -> None:
        """Unfold a track; on a row, select the task at the cursor or else the next."""
        result = self.timeline.result
        time_ps = self.state.cursor.time_ps
        if resource is None:
            self.unfold(name)
            return
        found = slice_at(result, np.array([resource]), time_ps, 0)
        self._select(next_slice(result, resource, time_ps, 1) if found is None else found, time_ps)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        has_alt = bool(event.modifiers() & _Modifier.AltModifier)
        if self.state.result and has_alt and key in (_Key.Key_Up, _Key.Key_Down):
            self._move_focus(1 if key == _Key.Key_Down else -1)
        elif has_alt and key in (_Key.Key_Left, _Key.Key_Right):
            for other in self.dependencies[key == _Key.Key_Right][:1]:
                self._go_to_task(other, other.start_ps)
        elif self.focused and key in (_Key.Key_Return, _Key.Key_Enter):
            self._enter(*self.focused)
        else:
            super().keyPressEvent(event)
