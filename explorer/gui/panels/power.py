"""The run's energy and throttling, and power over the stretch that the timeline shows."""

from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from explorer.analysis.derivations.run import Derivation, derive
from explorer.analysis.result import Result
from explorer.analysis.trace import curves
from explorer.decisions.what_if.variant import edited
from explorer.drawing import theme
from explorer.drawing.captions import power_names
from explorer.drawing.shapes import RIGHT, draw_box, draw_text
from explorer.drawing.timeline.time_axis import AXIS_BELOW_PX, paint_power
from explorer.engine.records import Rows
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.timeline.time_plot import TimePlot
from explorer.gui.widgets.bars import Bar, Bars
from explorer.gui.widgets.derivation_popup import make_explainable, show_derivation
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.style import ScrollingPanel, column, facts_html, label, row
from explorer.units.display import format_si, format_time, unbroken

_ROW_PX = 18


class Readout(QWidget):
    """Rows of a colour, a name and a value."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self.rows: list[tuple[QColor | None, str, str]] = []
        self.setAccessibleName("Power at the cursor")
        self.setFixedHeight(most * _ROW_PX)

    def show_rows(self, rows: list[tuple[QColor | None, str, str]]) -> None:
        if rows != self.rows:
            self.rows = rows
            self.setAccessibleDescription(", ".join(f"{name} {value}" for _, name, value in rows))
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for at, (colour, name, value) in enumerate(self.rows):
                line = QRectF(0, at * _ROW_PX, self.width(), _ROW_PX)
                if colour:
                    draw_box(painter, QRectF(0, line.center().y() - 4, 8, 8), colour, 2.5)
                draw_text(painter, line.adjusted(14, 0, -62, 0), name, theme.MUTED)
                draw_text(painter, line, value, theme.TEXT, 12, RIGHT)


def _measure_power(result: Result, edges_ps: Rows) -> Rows:
    return curves.power_w(result, edges_ps, curves.too_short_to_see_ps(edges_ps))


class PowerPlot(TimePlot[Rows]):
    repainted = Signal()

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state, "Power over time", _measure_power)
        self.setMinimumHeight(105)

    def paint_data(self, painter: QPainter, edges_ps: Rows, data: Rows) -> None:
        assert self.state.result
        paint_power(painter, QRectF(self.rect()), edges_ps, data, self.state.result.run.chip.power_cap_w)
        self.repainted.emit()

    def cursor_spans_px(self) -> list[tuple[float, float]]:
        return [(0, self.height() - AXIS_BELOW_PX)]

    def rows_at(self, time_ps: int) -> list[tuple[QColor | None, str, str]]:
        """The total, then each component from the top of the stack down. None until that time is measured."""
        if not (self.shown and self.scale.from_ps <= time_ps < self.scale.to_ps):
            return []
        result, edges_ps, watts = self.shown
        now = watts[:, np.searchsorted(edges_ps[1:-1], time_ps, "right")]
        names = power_names(result.run.chip)
        rows: list[tuple[QColor | None, str, str]] = [
            (theme.POWER[row], names[row], f"{part_w:,.1f} W")
            for row, part_w in zip(curves.POWER_ROWS, now, strict=True)
            if names.get(row)
        ]
        return [(None, f"At {format_time(time_ps, 4)}", f"{now.sum():,.1f} W"), *reversed(rows)]

    def tooltip_at(self, at: QPointF) -> str:
        rows = self.rows_at(self.scale.time_ps(at.x()))
        return facts_html("Power", [(name, value) for _, name, value in rows]) if rows else ""


def _figure_keys(summary: dict[str, Any]) -> list[str]:
    unit = "token" if "energy_per_token_j" in summary else "sample"
    return [f"energy_per_{unit}_j", f"{unit}s_per_s_per_w", "clock_hz"]


class PowerPanel(ScrollingPanel):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__("Power panel")
        self.state = state
        self.note = label(role="muted", wraps=True)
        self.plot = PowerPlot(state)
        self.readout = Readout(len(curves.POWER_ROWS) + 1)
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
        row(capping := QWidget(), self.cap, self.note, spacing=8).setStretchFactor(self.note, 1)
        parts = (figures, capping, one_chip, self.plot, self.readout, by_part, self.energies)
        column(self.body, *parts, margins=(12, 8), spacing=4).setStretchFactor(self.plot, 1)
        self.plot.repainted.connect(self._read_cursor)
        state.status_changed.connect(self._describe)
        state.theme_changed.connect(self._describe)
        state.cursor_moved.connect(self._read_cursor)

    def showEvent(self, event: QShowEvent) -> None:
        self._describe()
        self._read_cursor()

    def _set_cap(self, text: str) -> None:
        """No text gives the chip's own cap back."""
        cap = f"{text} W" if text[-1:].isdigit() else text
        self.state.change(lambda options: edited(options, {"power_cap": cap}))

    def _derive_figure(self, at: int) -> Derivation | None:
        result = self.state.result
        summary = self.state.summary
        return derive(result, summary, _figure_keys(summary)[at]) if result else None

    def _open_energy(self, at: int) -> None:
        assert self.state.result
        key = f"energy_by_component_j.{self._rows[at]}"
        show_derivation(self.energies, derive(self.state.result, self.state.summary, key))

    def _describe(self) -> None:
        if not (self.state.result and self.isVisible()) or self.state.is_simulating:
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
        joules = summary["energy_by_component_j"]
        self._rows = [name for name in reversed(curves.POWER_ROWS) if names.get(name) and joules[name]]
        self.energies.show_bars(
            [
                Bar(names[name], joules[name] / summary["energy_j"], theme.POWER[name], format_si(joules[name], "J"))
                for name in self._rows
            ]
        )

    def _read_cursor(self) -> None:
        if self.isVisible():
            self.readout.show_rows(self.plot.rows_at(self.state.cursor_ps))
