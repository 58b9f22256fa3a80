"""The one object that all views share: the run on screen, and the parts that go with it. Knows no Qt."""

from typing import Any

from explorer.analysis.metrics.summary_types import Summary
from explorer.analysis.result import Result
from explorer.analysis.trace.tile_state import tile_record
from explorer.gui.state.appearance import Appearance
from explorer.gui.state.clock import PlayClock
from explorer.gui.state.cursor import Cursor
from explorer.gui.state.event import Event
from explorer.gui.state.history import History, Steps
from explorer.gui.state.messages import Messages
from explorer.gui.state.playback import SPEEDS
from explorer.gui.state.requests import Requests
from explorer.gui.state.selection import Selection
from explorer.plan.options import Options

DEMONSTRATION = Options("maia-100", "llama-3.1-8b")


class ExplorerState:
    summary: Summary  # of the result, once there is one

    def __init__(self, options: Options = DEMONSTRATION) -> None:
        self.result: Result | None = None
        self.result_changed = Event()
        self.messages = Messages()
        self.requests = Requests(options, self.messages)
        self.history = History[Options](self.requests.submit, lambda: self.requests.pending, self.requests.cancel)
        self.clock = PlayClock(SPEEDS, SPEEDS[1])
        self.cursor = Cursor(self.clock)
        self.selection = Selection()
        self.look = Appearance()
        self.requests.status_changed.connect(self._note_in_history)

    def show(self, result: Result, summary: Summary) -> None:
        """Every part takes the new run before any view hears of it."""
        run = result.run
        old_nodes = self.result.run.machine.floorplan.nodes if self.result else None
        self.selection.enter_run(has_same_floorplan=old_nodes == run.machine.floorplan.nodes)
        self.cursor.enter_run(result)
        self.result = result
        self.summary = summary
        then = self.requests.fulfil(run.options)

        self.messages.tell("\n".join(run.warnings))
        self.result_changed.emit()
        self.requests.status_changed.emit()
        self.cursor.operator_changed.emit()
        self.cursor.view_changed.emit()
        self.cursor.moved.emit()
        then()

    def restart_history(self) -> None:
        """From the run on screen."""
        self.history.resume(Steps())
        self._note_in_history()

    def _note_in_history(self) -> None:
        if self.requests.on_screen and not self.requests.is_simulating:
            self.history.settle_on(self.requests.on_screen)

    @property
    def has_cycle_ahead(self) -> bool:
        """Whether a matrix unit is in view, and has more to do in this operator."""
        return bool(self.result) and self.look.zoom == "unit" and self._cycle_step_ps(1) > 0

    def step_cycle(self, steps: int) -> None:
        """By the cycles in which the unit works, so over its idle stretches; without any, by the chip's clock."""
        if not self.result:
            return
        direction = 1 if steps > 0 else -1
        cycle_ps = round(1e12 / self.result.run.chip.clock_hz)
        for _ in range(abs(steps)):
            step_ps = self._cycle_step_ps(direction) or direction * cycle_ps
            self.cursor.seek(self.cursor.time_ps + step_ps)

    def _cycle_step_ps(self, direction: int) -> int:
        instant = self.cursor.instant
        return tile_record(instant.recording, self.look.tile).cycle_step_ps(instant.simulated_ps, direction)

    def __getattr__(self, name: str) -> Any:  # ADAPTER: for views that still use the flat names
        from operator import attrgetter

        if name not in _MOVED:
            raise AttributeError(name)
        return attrgetter(_MOVED[name])(self)


_MOVED = {
    "options": "requests.options",
    "refused": "requests.refused",
    "is_simulating": "requests.is_simulating",
    "saved_variant": "requests.saved_variant",
    "requested": "requests.submitted",
    "status_changed": "requests.status_changed",
    "request": "requests.submit",
    "amend": "requests.amend",
    "retry": "requests.retry",
    "change": "requests.change",
    "give_way": "requests.give_way",
    "unsaved_edits": "requests.unsaved_edits",
    "cancel": "requests.cancel",
    "fail": "requests.fail",
    "message": "messages.text",
    "is_error": "messages.is_error",
    "question": "messages.question",
    "asked": "messages.asked",
    "message_changed": "messages.changed",
    "ask": "messages.ask",
    "tell": "messages.tell",
    "add_warnings": "messages.add_warnings",
    "is_playing": "clock.is_playing",
    "speed": "clock.speed",
    "playback_changed": "clock.changed",
    "set_playing": "clock.set_playing",
    "set_speed": "clock.set_speed",
    "cursor_ps": "cursor.time_ps",
    "micro_batch": "cursor.micro_batch",
    "view_ps": "cursor.view_ps",
    "follows_layer": "cursor.follows_layer",
    "cursor_moved": "cursor.moved",
    "operator_changed": "cursor.operator_changed",
    "view_changed": "cursor.view_changed",
    "playback": "cursor.playback",
    "operator_id": "cursor.operator_id",
    "instant": "cursor.instant",
    "system_instant": "cursor.system_instant",
    "shown_chip": "cursor.shown_chip",
    "follow_chip": "cursor.follow_chip",
    "seek_system": "cursor.seek_system",
    "seek": "cursor.seek",
    "go_to_operator": "cursor.go_to_operator",
    "step_operator": "cursor.step_operator",
    "go_to_layer": "cursor.go_to_layer",
    "step_layer": "cursor.step_layer",
    "set_view": "cursor.set_view",
    "zoom_view": "cursor.zoom_view",
    "pan_view": "cursor.pan_view",
    "frame_layer": "cursor.frame_layer",
    "frame_run": "cursor.frame_run",
    "advance": "cursor.advance",
    "selected_node": "selection.node",
    "selected_task": "selection.task",
    "selected_tensor": "selection.tensor",
    "range_ps": "selection.range_ps",
    "pointed": "selection.pointed",
    "selection_changed": "selection.changed",
    "range_changed": "selection.range_changed",
    "pointed_changed": "selection.pointed_changed",
    "select_node": "selection.select_node",
    "select_task": "selection.select_task",
    "select_tensor": "selection.select_tensor",
    "select_range": "selection.select_range",
    "clear_selection": "selection.clear",
    "point_at": "selection.point_at",
    "colouring": "look.colouring",
    "zoom": "look.zoom",
    "theme": "look.theme",
    "panel": "look.panel",
    "shows_system": "look.shows_system",
    "tile": "look.tile",
    "level_changed": "look.level_changed",
    "colouring_changed": "look.colouring_changed",
    "theme_changed": "look.theme_changed",
    "zoom_requested": "look.zoom_requested",
    "panel_requested": "look.panel_requested",
    "camera_moved": "look.camera_moved",
    "show_panel": "look.show_panel",
    "colour_by": "look.colour_by",
    "zoom_to": "look.zoom_to",
    "set_theme": "look.set_theme",
    "show_system": "look.show_system",
}
