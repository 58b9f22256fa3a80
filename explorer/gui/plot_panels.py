"""SRAM and power over the stretch that the timeline shows, in pyqtgraph, with the values at the cursor."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from explorer.analysis import curves
from explorer.analysis.wording import resource_names
from explorer.display import format_bytes, format_si
from explorer.drawing import theme
from explorer.drawing.shapes import RIGHT, draw_box, draw_text, font
from explorer.engine.records import Rows
from explorer.gui.state import ExplorerState
from explorer.gui.style import column, label
from explorer.workload.graph import Kind

_BINS, _ROW_PX = 240, 19


class StackPlot(pg.PlotWidget):
    """Stacked areas under a limit. A click or a drag moves the shared cursor."""

    def __init__(self, state: ExplorerState, unit: str) -> None:
        super().__init__(background=theme.PANEL, enableMenu=False)
        self.state = state
        self.setMouseEnabled(x=False, y=False)
        self.hideButtons()
        self.setMinimumHeight(85)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for side, suffix in (("left", unit), ("bottom", "s")):
            axis = self.getAxis(side)
            axis.setPen(theme.BORDER)
            axis.setTextPen(theme.MUTED)
            axis.setStyle(tickFont=font(10), maxTickLevel=0, hideOverlappingLabels=side == "bottom")
            axis.tickStrings = lambda values, *_, suffix=suffix: [format_si(value, suffix, 6) for value in values]
        self.getAxis("left").setWidth(52)
        self.getAxis("bottom").setTickDensity(0.6)
        self._cursor = pg.InfiniteLine(pen=pg.mkPen(theme.TEXT))
        self._cursor.setZValue(1)

    def show_stack(self, edges_ps: Rows, rows: Rows, colours: list[QColor], limit: float) -> None:
        self.clear()
        tops = np.cumsum(rows, axis=0)
        for top, colour in reversed(list(zip(tops, colours, strict=True))):
            brush = theme.mix(theme.PANEL, colour, 0.85)
            self.addItem(pg.PlotCurveItem(edges_ps * 1e-12, top, stepMode="center", pen=None, fillLevel=0, brush=brush))
        self.addItem(pg.InfiniteLine(limit, angle=0, pen=pg.mkPen(theme.MUTED, style=Qt.PenStyle.DashLine)))
        self.addItem(self._cursor)
        self.setRange(xRange=edges_ps[[0, -1]] * 1e-12, yRange=(0, 1.08 * max(limit, tops[-1].max())), padding=0)

    def show_cursor(self) -> None:
        self._cursor.setValue(self.state.cursor_ps * 1e-12)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            time_s = self.getViewBox().mapSceneToView(self.mapToScene(event.position().toPoint())).x()
            self.state.set_playing(False)
            self.state.seek(min(max(round(time_s * 1e12), self.state.view_ps[0]), self.state.view_ps[1] - 1))


class Readout(QWidget):
    """Rows of a colour, a name and a value."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self.rows: list[tuple[QColor | None, str, str]] = []
        self.setMinimumHeight(3 * _ROW_PX)
        self.setMaximumHeight(most * _ROW_PX)

    def show_rows(self, rows: list[tuple[QColor | None, str, str]]) -> None:
        if rows != self.rows:
            self.rows = rows
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        rows, room = self.rows, self.height() // _ROW_PX
        if len(rows) > room:
            rows = [*rows[: room - 1], (None, f"and {len(rows) - room + 1} more", "")]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for at, (colour, name, value) in enumerate(rows):
                line = QRectF(0, at * _ROW_PX, self.width(), _ROW_PX)
                if colour:
                    draw_box(painter, QRectF(0, line.center().y() - 4, 8, 8), colour, 2.5)
                draw_text(painter, line.adjusted(14, 0, -62, 0), name, theme.MUTED)
                draw_text(painter, line, value, theme.TEXT, 12, RIGHT)


class _PlotPanel(QWidget):
    """Works only while it is in sight."""

    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state, self._is_stale = state, True
        self.edges_ps = np.zeros(2, np.int64)
        state.view_changed.connect(self._invalidate)
        state.cursor_moved.connect(self._refresh)

    def _invalidate(self) -> None:
        self._is_stale = True
        self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if self.state.result and self.isVisible():
            if self._is_stale:
                from_ps, to_ps = self.state.view_ps
                self.edges_ps, self._is_stale = curves.bin_edges(from_ps, to_ps, min(_BINS, to_ps - from_ps)), False
                self.plot_view()
            self.read_cursor()

    def plot_view(self) -> None:
        raise NotImplementedError

    def read_cursor(self) -> None:
        raise NotImplementedError


class SramPanel(_PlotPanel):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state)
        self._tiles_title, self._store_title = label(role="heading"), label(role="heading")
        self.tiles_plot, self.store_plot, self.readout = StackPlot(state, "B"), StackPlot(state, "B"), Readout(8)
        parts = (
            self._tiles_title,
            self.tiles_plot,
            self._store_title,
            self.store_plot,
            label("At the cursor", "heading"),
            self.readout,
        )
        layout = column(self, *parts, margins=(14, 8), spacing=3)
        for part in (self.tiles_plot, self.store_plot, self.readout):
            layout.setStretchFactor(part, 1)

    def plot_view(self) -> None:
        assert self.state.result
        result, machine = self.state.result, self.state.result.run.machine
        in_tiles, in_store = curves.buffer_bytes(result, self.edges_ps), curves.store_bytes(result, self.edges_ps)
        has_store = machine.store is not machine.tile_sram
        shown = (
            (self._tiles_title, self.tiles_plot, machine.tile_sram, in_tiles if has_store else in_tiles + in_store),
            (self._store_title, self.store_plot, machine.store, in_store),
        )
        for title, plot, memory, rows in shown:
            title.setText(f"{memory.name}: {format_bytes(memory.capacity_bytes)} in all")
            plot.show_stack(self.edges_ps, rows, [theme.TENSOR[kind] for kind in Kind], memory.capacity_bytes)
        if result.run.scratch_bytes:
            self._store_title.setText(
                f"{machine.store.name}: {format_bytes(result.run.scratch_bytes)} scratch, the rest cache"
            )
        self._store_title.setVisible(has_store)
        self.store_plot.setVisible(has_store)

    def read_cursor(self) -> None:
        instant = self.state.instant
        self.tiles_plot.show_cursor()
        self.store_plot.show_cursor()
        rows: list[tuple[QColor | None, str, str]] = [
            (theme.TENSOR[holding.kind], f"{holding.name} · {holding.note}", format_bytes(held))
            for holding, held in zip(instant.slot.holdings, instant.held_bytes, strict=True)
        ]
        self.readout.show_rows(
            [*rows, (None, "blocks in the tiles' buffers", format_bytes(instant.buffer_bytes.sum()))]
        )


class PowerPanel(_PlotPanel):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state)
        self._title, self._note = label(role="heading"), label(role="muted", wraps=True)
        self.plot, self.readout = StackPlot(state, "W"), Readout(8)
        self.readout.setFixedHeight(8 * _ROW_PX)
        self._watts = np.zeros((len(curves.POWER_ROWS), 1))
        column(self, self._title, self._note, self.plot, self.readout, margins=(14, 8), spacing=4).setStretchFactor(
            self.plot, 1
        )

    def plot_view(self) -> None:
        assert self.state.result
        chip, summary = self.state.result.run.chip, self.state.summary
        self._watts = curves.power_w(self.state.result, self.edges_ps)
        self.plot.show_stack(
            self.edges_ps, self._watts, [theme.POWER[row] for row in curves.POWER_ROWS], chip["power_cap"]
        )
        self._title.setText(f"One chip; an operator may average {format_si(chip['power_cap'], 'W')}")
        energy, mean = format_si(summary["energy_j"], "J"), format_si(summary["avg_power_w"], "W")
        self._note.setText(
            f"The run takes {energy}, at {mean} on average. Energies are {chip.figures['energy.mac'].status}."
        )

    def read_cursor(self) -> None:
        assert self.state.result
        self.plot.show_cursor()
        at = np.clip(
            np.searchsorted(self.edges_ps, self.state.cursor_ps, side="right") - 1, 0, self._watts.shape[1] - 1
        )
        names = resource_names(self.state.result.run.chip)
        names |= {"static": "Static", "links": names.get("link", "")}
        rows: list[tuple[QColor | None, str, str]] = [
            (theme.POWER[row], names[row], f"{watts:,.1f} W")
            for row, watts in zip(curves.POWER_ROWS, self._watts[:, at], strict=True)
            if names.get(row)
        ]
        self.readout.show_rows([(None, "At the cursor", f"{self._watts[:, at].sum():,.1f} W"), *reversed(rows)])
