"""Choose a sweep's chart."""

from collections.abc import Sequence

from explorer.decisions.sweep.definition import Look, Point, Sweep
from explorer.decisions.sweep.picks import settle_look
from explorer.drawing.charts.heat_map import HeatMap
from explorer.drawing.charts.sweep_curves import CurvePlot
from explorer.drawing.charts.sweep_points import SweepPlot


def sweep_plot(sweep: Sweep, points: Sequence[Point], look: Look) -> SweepPlot:
    kind = HeatMap if settle_look(sweep, points, look).chart == "Heat map" else CurvePlot
    return kind(sweep, points, look)
