"""A sweep's chart, and the card that describes one of its points."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from explorer.decisions.sweep.definition import Look, Place, Point, Sweep
from explorer.decisions.sweep.metrics import METRICS, rate_key, time_key
from explorer.drawing import theme
from explorer.drawing.charts.sweep import SweepChart
from explorer.drawing.shapes import CENTRE, draw_text
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.bars import Bar, Bars
from explorer.gui.widgets.canvas import Canvas
from explorer.gui.widgets.style import column, facts_html, label
from explorer.workload.graph import Kind


def _facts(point: Point, *keys: str) -> list[tuple[str, str]]:
    keys = (time_key(point.figures), rate_key(point.figures), *keys)
    shown = [(METRICS[key].title, METRICS[key].show(point.figures[key])) for key in keys if point.figures.get(key)]
    return list(dict.fromkeys(shown))


class SweepPlot(Canvas):
    def __init__(self, state: ExplorerState, clicked: Callable[[Point], object]) -> None:
        super().__init__(state, "Sweep chart")
        self.selected: Place | None = None
        self._clicked = clicked
        self._shown: tuple[Sweep, Sequence[Point], Look] | None = None
        self._chart: SweepChart | None = None
        self.setMinimumSize(420, 220)

    def show_points(self, sweep: Sweep, points: Sequence[Point], look: Look) -> None:
        self._shown = (sweep, points, look)
        self._chart = None
        self.update()

    def clear(self) -> None:
        self._shown = self._chart = None
        self.update()

    @property
    def chart(self) -> SweepChart | None:
        if self._shown and not (self._chart and self._chart.box == QRectF(self.rect())):
            self._chart = SweepChart(*self._shown, QRectF(self.rect()))
        return self._chart

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self.chart:
                self.chart.paint(painter, self.selected)
            else:
                painter.fillRect(self.rect(), theme.PANEL)
                draw_text(painter, QRectF(self.rect()), "Choose what to vary, then Run.", theme.MUTED, 13, CENTRE)

    def tooltip_at(self, at: QPointF) -> str:
        if not (self.chart and (point := self.chart.point_at(at))):
            return ""
        facts = _facts(point, *self.chart.look[1:])
        last = ("", point.error) if point.error else ("Bound by", point.words["binds"])
        return facts_html(self.chart.sweep.describe(point.place), [*facts, last])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.chart and (point := self.chart.point_at(event.position())):
            self._clicked(point)


class PointCard(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title = label(role="heading", wraps=True)
        self.facts = label(role="muted", wraps=True)
        self.memory = Bars(70, "Memory of a chip")
        column(self, self.title, self.memory, self.facts, spacing=4)

    def show_point(self, title: str, point: Point | None) -> None:
        self.title.setText(title)
        if not point or point.error:
            self.facts.setText(point.error if point else "")
            self.memory.show_bars([])
            return
        figures = point.figures
        words = point.words
        size = METRICS["held_bytes"].show
        facts = _facts(point, "path_communication_s", "hidden_communication_s")
        facts += [("Bound by", words["binds"]), ("Plan", words["plan"]), ("Parameters", words["parameters"])]
        self.facts.setText("\n".join(f"{name}: {text}" for name, text in facts))
        parts = [
            ("Weights", figures["weight_bytes"], theme.TENSOR[Kind.WEIGHT]),
            ("KV cache", figures["cache_bytes"], theme.TENSOR[Kind.CACHE]),
            (f"All, of {size(figures['capacity_bytes'])}", figures["held_bytes"], theme.ACCENT),
        ]
        self.memory.show_bars(
            [Bar(name, held / figures["capacity_bytes"], colour, size(held)) for name, held, colour in parts if held]
        )
