"""What the charts of a sweep share: its points, their figure and the marks on them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor

from explorer.decisions.sweep.definition import Look, Place, Point, Sweep
from explorer.decisions.sweep.metrics import METRICS, Metric
from explorer.decisions.sweep.picks import pick_best, settle_look
from explorer.drawing import theme
from explorer.drawing.charts.axes import Scale
from explorer.drawing.charts.chart import Chart

_LOGARITHMIC_FROM = 12  # highest value over lowest; its square for an axis that would otherwise start at zero


def is_wide(values: Sequence[float], ratio: float) -> bool:
    return min(values) > 0 and max(values) / min(values) >= ratio


def titled(title: str, is_logarithmic: bool) -> str:
    return f"{title} (logarithmic)" if is_logarithmic else title


def figure_scale(values: Sequence[float], metric: Metric, from_zero: bool = True) -> Scale:
    values = values or [1]
    if is_wide(values, _LOGARITHMIC_FROM**2 if from_zero else _LOGARITHMIC_FROM):
        return Scale.spanning(values, titled(metric.title, True), metric.show, is_logarithmic=True)
    scale = Scale.spanning([0, *values] if from_zero else values, metric.title, metric.show)
    return replace(scale, ticked=(0, math.inf))


class SweepPlot:
    def __init__(self, sweep: Sweep, points: Sequence[Point], look: Look) -> None:
        self.sweep = sweep
        self.points = list(points)
        self.look = settle_look(sweep, points, look)
        self.selected: Place | None = None  # it only marks the picture, so a change needs a repaint and no `draw`
        self.curves = sweep.curves(points)
        self.axis = sweep.axes[sweep.along]
        self.metric = METRICS[self.look.figure]
        self.drawn = [point for point in points if self.look.figure in point.figures]
        self.marked = [pick.best for pick in pick_best(sweep, points) if pick.best]
        self.spots: dict[Place, tuple[float, float]] = {}  # the coordinates of the points that are shown

    @property
    def axis_numbers(self) -> Sequence[float]:
        """What stands for each of the axis's values. Words are a step apart."""
        return self.axis.numbers or range(len(self.axis.values))

    def draw(self, chart: Chart) -> None:
        raise NotImplementedError

    def point_at(self, chart: Chart, at: QPointF) -> Point | None:
        return chart.subject_at(at)

    def rings(self) -> list[tuple[Point, QColor, float]]:
        """The best points and the selected one, each with a colour and a radius in pixels."""
        rings = [(point, theme.WARNING, 7.0) for point in self.marked]
        rings += [(point, theme.TEXT, 10.0) for point in self.points if point.place == self.selected]
        return [ring for ring in rings if ring[0].place in self.spots]
