"""The run's energy and throttling, and power over the stretch that the timeline shows."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from explorer.analysis.metrics.summary_types import Summary
from explorer.analysis.trace import curves
from explorer.decisions.what_if.variant import edited
from explorer.drawing import theme
from explorer.drawing.captions import power_names
from explorer.drawing.shapes import RIGHT, draw_box, draw_text
from explorer.gui.panels.power_canvas import PowerCanvas, PowerRow
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.bars import Bar, Bars
from explorer.gui.widgets.derivation_popup import make_explainable, show_derivation
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.style import ScrollingPanel, column, label, row
from explorer.units.display import format_si, unbroken
from explorer.wording.derivations.run import derive
from explorer.wording.derivations.terms import Derivation

_ROW_PX = 18


class Readout(QWidget):
    """Rows of a colour, a name and a value. It is the chart's legend too: a click on a part hides or shows it."""

    def __init__(self, most: int, toggle: Callable[[str], object]) -> None:
        super().__init__()
        self.rows: list[PowerRow] = []
        self._hidden: set[str] = set()
        self._toggle = toggle
        self.setAccessibleName("Power at the cursor")
        self.setToolTip("Click a part to hide it in the chart, or to show it again")
        self.setFixedHeight(most * _ROW_PX)

    def show_rows(self, rows: list[PowerRow], hidden: set[str]) -> None:
        if rows != self.rows or hidden != self._hidden:
            self.rows = rows
            self._hidden = set(hidden)
            self.setAccessibleDescription(", ".join(f"{name} {value}" for _, name, value in rows))
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for at, (colour, name, value) in enumerate(self.rows):
                line = QRectF(0, at * _ROW_PX, self.width(), _ROW_PX)
                swatch = QRectF(0, line.center().y() - 4, 8, 8)
                is_hidden = name in self._hidden
                if is_hidden:
                    draw_box(painter, swatch.adjusted(0.5, 0.5, -0.5, -0.5), None, 2.5, colour)
                elif colour:
                    draw_box(painter, swatch, colour, 2.5)
                draw_text(painter, line.adjusted(14, 0, -62, 0), name, theme.FAINT if is_hidden else theme.MUTED)
                draw_text(painter, line, value, theme.TEXT, 12, RIGHT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at = int(event.position().y() // _ROW_PX)
        if event.button() == Qt.MouseButton.LeftButton and 0 < at < len(self.rows):  # the first row is the total
            self._toggle(self.rows[at].name)


def _figure_keys(summary: Summary) -> list[str]:
    unit = "token" if summary.energy_per_token_j is not None else "sample"
    return [f"energy_per_{unit}_j", f"{unit}s_per_s_per_w", "clock_hz"]


class PowerPanel(ScrollingPanel):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__("Power panel")
        self.state = state
        self.note = label(role="muted", wraps=True)
        self.plot = PowerCanvas(state)
        self.readout = Readout(len(curves.POWER_ROWS) + 1, self._toggle)
        self.figures = [(label(role="caption"), label()) for _ in range(3)]
        self.energies = Bars(60, "The run's energy by part", self._open_energy)
        self.cap = Field("Power cap", 100, self._set_cap, editable=True)
        self._rows: list[str] = []
        figures = QWidget()
        cells = [QWidget() for _ in self.figures]
        for at, (caption, figure) in enumerate(self.figures):
            column(cells[at], caption, figure)
            figure.setAccessibleName("A figure of power")
            make_explainable(figure, partial(self._derive_figure, at))
        row(figures, cells[0], None, cells[1], None, cells[2], spacing=6)
        one_chip = label("Power of one chip", "heading")
        by_part = label("Energy of the run, all chips", "heading")
        capping = QWidget()
        row(capping, self.cap, self.note, spacing=8).setStretchFactor(self.note, 1)
        parts = (figures, capping, one_chip, self.plot, self.readout, by_part, self.energies)
        column(self.body, *parts, margins=(12, 8), spacing=4).setStretchFactor(self.plot, 1)
        self.plot.measured.connect(self._read_cursor)
        state.requests.status_changed.connect(self._describe)
        state.look.theme_changed.connect(self._describe)
        state.cursor.moved.connect(self._read_cursor)

    def showEvent(self, event: QShowEvent) -> None:
        self._describe()
        self._read_cursor()

    def _set_cap(self, text: str) -> None:
        """No text gives the chip's own cap back."""
        cap = f"{text} W" if text[-1:].isdigit() else text
        self.state.requests.change(lambda options: edited(options, {"power_cap": cap}))

    def _derive_figure(self, at: int) -> Derivation | None:
        result = self.state.result
        summary = self.state.summary
        return derive(result, summary, _figure_keys(summary)[at]) if result else None

    def _open_energy(self, at: int) -> None:
        assert self.state.result
        key = f"energy_by_component_j.{self._rows[at]}"
        show_derivation(self.energies, derive(self.state.result, self.state.summary, key))

    def _describe(self) -> None:
        if not (self.state.result and self.isVisible()) or self.state.requests.is_simulating:
            return
        result = self.state.result
        summary = self.state.summary
        chip = self.state.result.run.chip
        found = [derive(result, summary, key) for key in _figure_keys(summary)]
        for (caption, figure), derivation in zip(self.figures, found, strict=True):
            caption.setText(derivation.title)
            figure.setText(derivation.text)
            figure.setAccessibleName(f"{derivation.title}: {derivation.text}")
        cap = chip.figures["power_cap"].text
        slowed = found[-1].terms[0]
        caps = [f"{round(chip.tdp_w * share)} W" for share in (1, 0.85, 0.7, 0.5)]
        self.cap.offer([("The chip's own", ""), *zip(caps, caps, strict=True)], cap, cap)
        effect = f"lowers the clock for {slowed.text} of the time" if slowed.value else "never lowers the clock"
        self.note.setText(unbroken(f"The {cap} cap {effect}. Energies are {chip.figures['energy.mac'].status}."))
        names = power_names(chip)
        joules = summary.energy_by_component_j
        self._rows = [name for name in reversed(curves.POWER_ROWS) if names.get(name) and joules[name]]
        self.energies.show_bars(
            [
                Bar(names[name], joules[name] / summary.energy_j, theme.POWER[name], format_si(joules[name], "J"))
                for name in self._rows
            ]
        )

    def _toggle(self, name: str) -> None:
        self.plot.chart.toggle(name)
        self._read_cursor()

    def _read_cursor(self) -> None:
        if self.isVisible():
            self.readout.show_rows(self.plot.legend_rows(), self.plot.chart.hidden)
