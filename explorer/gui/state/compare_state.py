"""What the comparison shows: its sides, their results, and one clock. Knows no Qt."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from explorer.decisions.compare.comparison import Compared
from explorer.decisions.compare.laps import Lap, laps_by_layer, race
from explorer.decisions.compare.sides import Comparison, Side
from explorer.errors import InputError
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.state.playback import Playback
from explorer.gui.state.questions import about_dropping, edits_of
from explorer.gui.state.run_state import Event
from explorer.study.records import Record, describe_changes

_LAYER_S, _RACE_S = 4, 20  # on screen


class Left(NamedTuple):
    """A comparison as it was left, to come back to."""

    asked: Comparison
    compared: Compared | None
    is_edited: bool


class CompareState:
    def __init__(self, explorer: ExplorerState) -> None:
        self.explorer = explorer
        self.asked: Comparison | None = None  # the latest request, or the comparison on screen
        self.compared: Compared | None = None
        self.is_edited = False  # by the user, since it was started or opened
        self._recorded: tuple[Comparison, Record | None] | None = None
        self.is_racing = self.is_playing = self.shows_system = False
        self.pace = 1.0
        self.lap_index = 0
        self.share = 0.0
        self._layer_laps: list[Lap] = []
        self._past: list[Comparison] = []
        self._future: list[Comparison] = []
        self.requested = Event()
        self.changed = Event()
        self.moved = Event()
        self.playback_changed = Event()

    def request(self, comparison: Comparison) -> None:
        if self.compared and comparison != self.compared.comparison:
            self._past = [*self._past, self.compared.comparison]
            self._future = []
        self.asked = comparison
        self.requested.emit()

    def clear(self) -> None:
        self.asked = self.compared = self._recorded = None
        self.is_edited = False
        self._layer_laps = []
        self._past = []
        self._future = []
        self.changed.emit()

    def expect(self, comparison: Comparison, record: Record | None) -> None:
        """Say so, if this comparison now gives other results than its study recorded."""
        self._recorded = (comparison, record)

    @property
    def has_the_run(self) -> bool:
        """Whether the main window's run is one of the sides."""
        run = self.explorer.result.run if self.explorer.result else None
        results = self.compared.results if self.compared else []
        return any(run and one and one.run.options == run.options for one in results)

    @property
    def holds_work(self) -> bool:
        """Whether anything that the user has typed or chosen would go with it."""
        sides = self.compared.comparison.sides if self.compared else ()
        edits = {edit for side in sides for edit in edits_of(side.options)}
        return self.is_edited or not edits <= set(edits_of(self.explorer.options))

    @property
    def left(self) -> Left | None:
        return Left(self.asked, self.compared, self.is_edited) if self.asked else None

    def resume(self, left: Left) -> None:
        self.is_edited = left.is_edited
        if left.compared:
            self.show(left.compared)
        else:
            self.request(left.asked)

    def undo(self, is_forward: bool = False) -> None:
        source, target = (self._future, self._past) if is_forward else (self._past, self._future)
        if source and self.asked:
            target.append(self.asked)
            self.asked = source.pop()
            self.requested.emit()

    def change(self, alter: Callable[[Comparison], Comparison]) -> None:
        """Bad input shows a message and changes nothing."""
        if not (old := self.asked):
            return
        try:
            new = alter(old)
        except InputError as error:
            self.fail(str(error))
            return
        # Removing a side is meant to drop its edits.
        pairs = zip(old.sides, new.sides, strict=False) if len(new.sides) >= len(old.sides) else ()
        edits = [edit for one, other in pairs for edit in self.explorer.unsaved_edits(one.options, other.options)]
        if edits:
            self.explorer.ask(about_dropping(edits, partial(self._edit, new), self.changed.emit))
        else:
            self._edit(new)

    def _edit(self, comparison: Comparison) -> None:
        self.is_edited = True
        self.request(comparison)

    def change_sides(self, alter: Callable[[Side], Side], only: int | None = None) -> None:
        def sides(old: Comparison) -> tuple[Side, ...]:
            return tuple(alter(side) if only in (None, at) else side for at, side in enumerate(old.sides))

        self.change(lambda old: replace(old, sides=sides(old)))

    def fail(self, message: str) -> None:
        self.asked = self.compared.comparison if self.compared else None
        self.explorer.tell(message, is_error=bool(message))
        self.changed.emit()

    def show(self, compared: Compared) -> None:
        is_same = self.compared is not None and self.compared.results == compared.results
        name = self.lap.name if self.lap else ""
        self.compared = compared
        self.asked = compared.comparison
        self._layer_laps = laps_by_layer(compared.results, [layer["name"] for layer in compared.value["layers"]])
        self._tell_warnings(compared)
        if not is_same:
            names = [lap.name for lap in self.laps]
            self._rest_in(names.index(name) if name in names else min(1, len(names) - 1))
        self.changed.emit()
        self.moved.emit()

    def _tell_warnings(self, compared: Compared) -> None:
        warnings = compared.value["warnings"]
        if self._recorded and self._recorded[0] == compared.comparison:
            # The study has just opened, and what was said of its own run still holds.
            said = self.explorer.message.splitlines()
            warnings = [*describe_changes(self._recorded[1], compared.value["runs"]), *said, *warnings]
        self._recorded = None
        self.explorer.tell("\n".join(dict.fromkeys(warnings)))

    @property
    def laps(self) -> list[Lap]:
        return (
            [race(self.compared.results)] if self.is_racing and self.compared and self._layer_laps else self._layer_laps
        )

    @property
    def lap(self) -> Lap | None:
        return laps[self.lap_index] if (laps := self.laps) else None

    @property
    def clock_ps(self) -> float:
        return self.share * self.lap.length_ps if self.lap else 0

    def _rest_in(self, index: int) -> None:
        """At a busy instant of the side that ends first, so that every side is at work."""
        self.lap_index = max(index, 0)
        self.share = 0.0
        if self.compared and (lap := self.lap) and not self.is_playing:
            pairs = [(leg, one) for leg, one in zip(lap.legs, self.compared.results, strict=True) if leg and one]
            leg, result = min(pairs, key=lambda pair: pair[0].length_ps)
            kernel_runs = {at: result.run.timeline[at].kernel_run for at in result.operators_in(leg.from_ps, leg.to_ps)}
            longest = max(kernel_runs, key=lambda at: (bool(kernel_runs[at].work.flops), kernel_runs[at].duration_ps))
            self.share = leg.clock_ps(Playback(result).busy_instant_ps(longest)) / lap.length_ps

    def seek(self, share: float) -> None:
        self.share = min(max(share, 0), 1)
        self.moved.emit()

    def go_to_layer(self, name: str) -> None:
        if name in (names := [lap.name for lap in self._layer_laps]):
            self.is_racing = False
            self._rest_in(names.index(name))
            self.playback_changed.emit()
            self.moved.emit()

    def step_layer(self, steps: int) -> None:
        if self.is_racing:
            self.seek(self.share + steps / max(len(self._layer_laps), 1))
        elif 0 <= self.lap_index + steps < len(self._layer_laps):
            self.go_to_layer(self._layer_laps[self.lap_index + steps].name)

    def rewind(self) -> None:
        self.lap_index = 0
        self.seek(0)

    def set_racing(self, is_racing: bool) -> None:
        self.is_racing = is_racing
        self._rest_in(0)
        self.playback_changed.emit()
        self.moved.emit()

    def set_playing(self, is_playing: bool) -> None:
        self.is_playing = is_playing
        self.playback_changed.emit()

    def set_pace(self, pace: float) -> None:
        self.pace = min(max(pace, 1 / 16), 16)
        self.playback_changed.emit()

    def show_system(self, shows_system: bool) -> None:
        self.shows_system = shows_system
        self.playback_changed.emit()
        self.moved.emit()

    def advance(self, elapsed_s: float) -> None:
        if laps := self.laps:
            ended, self.share = divmod(
                self.share + elapsed_s * self.pace / (_RACE_S if self.is_racing else _LAYER_S), 1
            )
            self.lap_index = (self.lap_index + int(ended)) % len(laps)
            self.moved.emit()
