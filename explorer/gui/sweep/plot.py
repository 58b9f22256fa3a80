"""A sweep's chart, and the card that describes one of its points."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QWidget

from explorer.decisions.sweep.definition import Look, Place, Point, Sweep
from explorer.decisions.sweep.metrics import METRICS, rate_key, time_key
from explorer.drawing import theme
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.bars import Bar, Bars
from explorer.gui.widgets.chart_canvas import ChartCanvas
from explorer.gui.widgets.style import column, facts_html, label
from explorer.workload.graph import Kind

if TYPE_CHECKING:
    from explorer.drawing.charts.chart import Chart
    from explorer.drawing.charts.sweep_points import SweepPlot


def _facts(point: Point, *keys: str) -> list[tuple[str, str]]:
    keys = (time_key(point.figures), rate_key(point.figures), *keys)
    shown = [(METRICS[key].title, METRICS[key].show(point.figures[key])) for key in keys if point.figures.get(key)]
    return list(dict.fromkeys(shown))


class _Invitation:
    def draw(self, chart: "Chart") -> None:
        chart.add_message("Choose what to vary, then Run.")


class SweepCanvas(ChartCanvas):
    def __init__(self, state: ExplorerState, clicked: Callable[[Point], object]) -> None:
        super().__init__(state, "Sweep chart")
        self.selected: Place | None = None
        self.plot: SweepPlot | None = None
        self._clicked = clicked
        self.setMinimumSize(420, 220)

    def prepare(self, chart: "Chart") -> None:
        chart.show_plot(_Invitation())

    def show_points(self, sweep: Sweep, points: Sequence[Point], look: Look) -> None:
        from explorer.drawing.charts.sweep import sweep_plot

        earlier = self.plot
        self.plot = sweep_plot(sweep, points, look)
        self.plot.selected = self.selected
        if not earlier or earlier.sweep != sweep:
            self.chart.hidden.clear()
        # Other points bring other axes, on which the zoom would show some other stretch.
        if not earlier or (earlier.sweep, earlier.look, earlier.points) != (sweep, self.plot.look, self.plot.points):
            self.chart.show_whole()
        self.chart.show_plot(self.plot)

    def clear(self) -> None:
        if self.plot:
            self.plot = None
            self.chart.show_plot(_Invitation())

    def _point_at(self, at: QPointF) -> Point | None:
        return self.plot.point_at(self.chart, at) if self.plot else None

    def describe(self, at: QPointF) -> str:
        point = self._point_at(at)
        if not (self.plot and point):
            return ""
        facts = _facts(point, self.plot.look.figure, self.plot.look.against)
        facts.append(("", point.error) if point.error else ("Bound by", point.words.binds))
        return facts_html(self.plot.sweep.describe(point.place), facts)

    def click_at(self, at: QPointF) -> None:
        if point := self._point_at(at):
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
        facts += [("Bound by", words.binds), ("Plan", words.plan), ("Parameters", words.parameters)]
        self.facts.setText("\n".join(f"{name}: {text}" for name, text in facts))
        parts = [
            ("Weights", figures["weight_bytes"], theme.TENSOR[Kind.WEIGHT]),
            ("KV cache", figures["cache_bytes"], theme.TENSOR[Kind.CACHE]),
            (f"All, of {size(figures['capacity_bytes'])}", figures["held_bytes"], theme.ACCENT),
        ]
        self.memory.show_bars(
            [Bar(name, held / figures["capacity_bytes"], colour, size(held)) for name, held, colour in parts if held]
        )
