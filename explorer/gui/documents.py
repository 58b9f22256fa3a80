"""Files in and out of the window: opening, saving studies, exporting, recent files and the last state."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from explorer.errors import InputError
from explorer.gui.background import Background
from explorer.gui.choices import read_files
from explorer.gui.file_dialogs import Kind, ask_to_read, ask_to_write
from explorer.gui.settings import Settings
from explorer.gui.state import DEMONSTRATION, ExplorerState
from explorer.gui.views import current_framing, current_view, restore_view
from explorer.hardware.layers import locate_chip, shipped_chips
from explorer.plan.options import Options
from explorer.report.export import FORMATS, export
from explorer.report.panels import PICTURED
from explorer.study.study_file import Study
from explorer.study.tables import View, from_table, to_table
from explorer.study.words import STUDY_ENDING
from explorer.workload.models import model_file

_MOST_RECENT = 10
_PICTURE_ENDINGS = (".png", ".svg")


class Documents:
    def __init__(self, state: ExplorerState, background: Background, settings: Settings, parent: QWidget) -> None:
        self.state, self._background, self._settings, self._parent = state, background, settings, parent
        self.study_path: Path | None = None
        self._study: Study | None = None

    @property
    def recent(self) -> list[Path]:
        names = self._settings.get("recent_files", list[object]())
        return [Path(name) for name in names if isinstance(name, str) and "\0" not in name]

    def _add_recent(self, paths: Sequence[Path]) -> None:
        names = dict.fromkeys(map(str, (*(path.resolve() for path in paths), *self.recent)))
        self._settings.keep(recent_files=list(names)[:_MOST_RECENT])

    def open(self, paths: Sequence[Path]) -> None:
        try:
            options, study, study_path = read_files(self.state.options, paths)
        except InputError as error:
            self.state.tell(str(error), is_error=True)
            return

        def opened() -> None:
            self._add_recent(paths)
            if study:
                self.adopt(study, study_path)

        self.state.request(options, opened)

    def adopt(self, study: Study, path: Path | None) -> None:
        """Once its run is on screen."""
        self.state.set_playing(False)
        restore_view(self.state, study.view)
        self._belong_to(study, path)

    def _belong_to(self, study: Study, path: Path | None) -> None:
        self._study, self.study_path = study, path
        if path:
            self._add_recent([path])
        self.state.status_changed.emit()

    @property
    def is_modified(self) -> bool:
        return bool(self._study and self._study.options != self.state.options)

    def save(self) -> None:
        if self.study_path:
            self.export(self.study_path)
        else:
            self.ask_to_save()

    def export(self, path: Path, panel: str | None = None) -> None:
        if not (result := self.state.result):
            return
        study = Study(result.run.options, current_view(self.state), self._study.sections if self._study else {})
        is_study = path.suffix.lower() == STUDY_ENDING
        framing = current_framing(self.state, panel if path.suffix.lower() in _PICTURE_ENDINGS else None)

        def done(_: None) -> None:
            if is_study:
                self._belong_to(study, path)
            self.state.tell(f"{'Saved' if is_study else 'Exported'} {path}")

        title = "Saving" if is_study else "Exporting"
        self._background.start(
            title, lambda job: export(result, path, study, job.report, framing), done, is_writing=True
        )

    def keep_last_state(self) -> None:
        """The files stay where they are, so that a chip file is still watched after the next start."""
        if self.state.result:
            options = self.state.result.run.options
            if options.chip.lower() not in shipped_chips():
                options = replace(options, chip=str(locate_chip(options.chip).resolve()))
            if path := model_file(options.model):
                options = replace(options, model=str(path.resolve()))
            self._settings.keep(last={"options": to_table(options), "view": to_table(current_view(self.state))})

    def restore_last_state(self) -> None:
        """Or else play the demonstration."""
        last = self._settings.get("last", dict[str, object]())
        try:
            options = from_table(Options, last.get("options"), "settings", "options")
            view = from_table(View, last.get("view"), "settings", "view")
        except InputError as error:
            self.state.tell(str(error) if last else "")
            self._demonstrate()
        else:
            self.state.request(options, lambda: restore_view(self.state, view), otherwise=self._demonstrate)

    def _demonstrate(self) -> None:
        note = self.state.message and f"The last run is not restored. {self.state.message}"
        self.state.set_playing(True)
        self.state.request(DEMONSTRATION, lambda: self.state.tell(note))

    def ask_to_open(self) -> None:
        ask_to_read(self._parent, self.open)

    def ask_to_save(self) -> None:
        self._ask_for_name("Save the study", [("Study", STUDY_ENDING, self.export)])

    def ask_to_export(self) -> None:
        kinds: list[Kind] = []
        for ending, (name, *_) in FORMATS.items():
            if ending in _PICTURE_ENDINGS:
                views = ((None, "chip view"), *PICTURED.items())
                kinds += [(f"{name} of the {view}", ending, partial(self.export, panel=panel)) for panel, view in views]
            else:
                kinds.append((name, ending, self.export))
        self._ask_for_name("Export the selected range" if self.state.range_ps else "Export", kinds)

    def _ask_for_name(self, title: str, kinds: list[Kind]) -> None:
        if result := self.state.result:
            ask_to_write(self._parent, title, f"{result.run.model.name} on {result.run.chip.name}", kinds)
