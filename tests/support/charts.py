"""A sweep with made-up figures, for charts to draw."""

from explorer.decisions.sweep.axes import read_axis
from explorer.decisions.sweep.definition import Point, Sweep
from explorer.decisions.sweep.metrics import PointWords
from explorer.plan.options import Options


def made_sweep(chips="h100,t4", unit_s=1e-3):
    sweep = Sweep(Options("h100", "gpt-2"), (read_axis("batch=1,2,4,8"), read_axis(f"chip={chips}")))
    points = []
    for batch, chip in sweep.places():
        latency_s = unit_s * (2 + batch + 3 * chip)
        rate = 2**batch / latency_s
        figures = {
            "latency_s": latency_s,
            "samples_per_s": rate,
            "samples_per_s_per_chip": rate,
            "avg_power_w": 99 + batch,
        }
        points.append(Point((batch, chip), figures, PointWords(binds="Matrix")))
    return sweep, points
