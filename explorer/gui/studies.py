"""Documents that also know a study's other sections: its prices, its comparison and its sweep."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from explorer.decisions.sides import Runs
from explorer.decisions.study_sections import comparison_in, comparison_study, prices_in
from explorer.errors import InputError
from explorer.gui.documents import Documents
from explorer.gui.file_dialogs import kinds_of
from explorer.report.comparison_export import export_comparison
from explorer.report.export import SUMMARY_FORMATS
from explorer.report.framing import IN_USE
from explorer.study.study_file import Study, read_study
from explorer.study.words import STUDY_ENDING

if TYPE_CHECKING:
    from explorer.gui.window import MainWindow


class Studies(Documents):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window.state, window.background, window.settings, window)
        self._window = window

    def open(self, paths: Sequence[Path]) -> None:
        studies = [path for path in paths if path.suffix.lower() == STUDY_ENDING]
        if self._window.is_comparing and not studies:
            self._window.comparison.take_files(paths)
            return
        try:
            for path in studies:  # a damaged section must not replace what is open
                prices_in(study := read_study(path), path.name)
                comparison_in(study, path.name)
        except InputError as error:
            self.state.tell(str(error), is_error=True)
        else:
            super().open(paths)

    def adopt(self, study: Study, path: Path | None) -> None:
        window, name = self._window, path.name if path else ""
        prices, comparison = prices_in(study, name), comparison_in(study, name)
        super().adopt(study, path)
        window.cost.set_prices(prices)
        window.show_comparison(bool(comparison) and study.sections["compare"].get("is_in_front", True) is not False)
        if comparison and self.state.result:
            (runs := Runs()).add(self.state.result, self.state.summary)
            window.comparison.open(comparison, runs, at_once=window.is_for_picture)
        if "sweep" in study.sections and not (window.is_comparing or window.is_for_picture):
            window.sweep.show_sweep(study.sections["sweep"])

    def export(self, path: Path, panel: str | None = None) -> None:
        if self._window.is_comparing:
            self._export_comparison(path)
            return
        if self.state.result:
            sections = dict(self._study.sections) if self._study else {}
            sections.pop("prices", None)
            sections |= {"prices": dict(self._window.cost.prices)} if self._window.cost.prices else {}
            if "compare" in sections:
                sections["compare"] = sections["compare"] | {"is_in_front": False}
            if self._study or sections:
                self._study = replace(self._study or Study(self.state.result.run.options), sections=sections)
        super().export(path, panel)

    def _export_comparison(self, path: Path) -> None:
        if not (compared := self._window.comparison.sides.compared):
            return
        earlier, is_study = self._study, path.suffix.lower() == STUDY_ENDING

        def work(_: object) -> Study | None:
            export_comparison(compared, path, IN_USE, earlier)
            return comparison_study(compared, earlier) if is_study else None

        def done(study: Study | None) -> None:
            if study:
                self._belong_to(study, path)
            self.state.tell(f"{'Saved' if is_study else 'Exported'} {path}")

        self._background.start("Saving" if is_study else "Exporting", work, done, is_writing=True)

    def ask_to_export(self) -> None:
        if self._window.is_comparing:
            self._ask_for_name("Export the comparison", kinds_of(SUMMARY_FORMATS, self.export))
        else:
            super().ask_to_export()
