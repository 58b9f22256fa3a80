"""The one object that all views share: to the run and the cursor, it adds the selection and the look. Knows no Qt."""

from typing import Any, NamedTuple

from explorer.analysis.result import Result
from explorer.analysis.trace.tile_state import tile_record
from explorer.gui.state.cursor_state import CursorState
from explorer.gui.state.run_state import Event
from explorer.plan.options import Options
from explorer.study.words import COLOURINGS, PANELS, THEMES

DEMONSTRATION = Options("maia-100", "llama-3.1-8b")


class Pointed(NamedTuple):
    """What the pointer is over in one view, for the others to light."""

    nodes: tuple[int, ...] = ()  # tiles of the floorplan
    tensor: str = ""  # with it, the routes that carry this tensor to or from them


class ExplorerState(CursorState):
    def __init__(self, options: Options = DEMONSTRATION) -> None:
        super().__init__(options)
        self.selected_node: int | None = None
        self.selected_task: tuple[int, int] | None = None  # a slot, and a task of its stage's recording
        self.selected_tensor: tuple[int, str] | None = None  # a slot that holds it, and its name
        self.range_ps: tuple[int, int] | None = None  # dragged on the timeline
        self.pointed = Pointed()
        self.colouring = COLOURINGS[0]
        self.zoom = "chip"  # one of study.words.ZOOMS
        self.theme = THEMES[0]
        self.panel = PANELS[0]
        self.shows_system = False
        self.tile = 0  # the one that the levels beneath the chip lead to
        self.selection_changed = Event()
        self.range_changed = Event()
        self.pointed_changed = Event()
        self.level_changed = Event()
        self.colouring_changed = Event()
        self.theme_changed = Event()
        self.zoom_requested = Event()
        self.panel_requested = Event()
        self.camera_moved = Event()

    def show(self, result: Result, summary: dict[str, Any]) -> None:
        run = result.run
        then = self._then
        self._then = None
        if not self.result or self.result.run.machine.floorplan.nodes != run.machine.floorplan.nodes:
            self.selected_node = None
        self.selected_task = self.selected_tensor = self.range_ps = None
        self._enter(result)
        self.summary = summary
        self.options = run.options
        self.is_simulating = False
        self.refused = self._otherwise = None
        self.tell("\n".join(run.warnings))
        for event in (
            self.result_changed,
            self.status_changed,
            self.operator_changed,
            self.view_changed,
            self.cursor_moved,
        ):
            event.emit()
        if then:
            then()

    def select_node(self, node: int | None) -> None:
        self.selected_node = node
        self.selection_changed.emit()

    def select_task(self, task: tuple[int, int] | None) -> None:
        self.selected_task = task
        self.selection_changed.emit()

    def select_tensor(self, tensor: tuple[int, str] | None) -> None:
        self.selected_tensor = tensor
        self.selection_changed.emit()

    def select_range(self, range_ps: tuple[int, int] | None) -> None:
        self.range_ps = range_ps
        self.range_changed.emit()

    def clear_selection(self) -> None:
        self.selected_node = self.selected_task = self.selected_tensor = None
        self.selection_changed.emit()
        self.select_range(None)

    def show_panel(self, panel: str) -> None:
        self.panel = panel
        self.panel_requested.emit()

    def point_at(self, pointed: Pointed) -> None:
        if pointed != self.pointed:
            self.pointed = pointed
            self.pointed_changed.emit()

    def colour_by(self, colouring: str) -> None:
        self.colouring = colouring
        self.colouring_changed.emit()

    def zoom_to(self, zoom: str) -> None:
        self.zoom = zoom
        self.zoom_requested.emit()

    def set_theme(self, theme: str) -> None:
        self.theme = theme
        self.theme_changed.emit()

    def show_system(self, shows_system: bool) -> None:
        self.shows_system = shows_system
        self.level_changed.emit()

    @property
    def has_cycle_ahead(self) -> bool:
        """Whether a matrix unit is in view, and has more to do in this operator."""
        return bool(self.result) and self.zoom == "unit" and self._cycle_step_ps(1) > 0

    def _cycle_step_ps(self, direction: int) -> int:
        return tile_record(self.instant.recording, self.tile).cycle_step_ps(self.instant.simulated_ps, direction)

    def step_cycle(self, steps: int) -> None:
        """By the cycles in which the unit works, so over its idle stretches; without any, by the chip's clock."""
        if self.result:
            direction = 1 if steps > 0 else -1
            cycle_ps = round(1e12 / self.result.run.chip.clock_hz)
            for _ in range(abs(steps)):
                self.seek(self.cursor_ps + (self._cycle_step_ps(direction) or direction * cycle_ps))
