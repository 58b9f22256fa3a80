"""Sweeps and their points, made without simulating."""

from html import unescape

from explorer.decisions.sweep.axes import read_axis
from explorer.decisions.sweep.definition import Look, Point, Sweep
from explorer.decisions.sweep.metrics import PointWords
from explorer.plan.options import Options
from explorer.report.sweep_export import export_sweep


def make_sweep(limit_s, *axes):
    return Sweep(Options("t4", "llama-3.2-1b"), tuple(map(read_axis, axes)), limit_s)


def make_point(place, time_s, rate, chips=1):
    figures = {"time_per_token_s": time_s, "tokens_per_s": rate * chips, "tokens_per_s_per_chip": rate, "chips": chips}
    figures |= {"tokens_per_s_per_user": 1 / time_s, "avg_power_w": 70, "held_bytes": 1e9}
    return Point(place, figures, PointWords(plan="a plan", binds="DRAM"))


def report(tmp_path, sweep, points):
    export_sweep(tmp_path / "sweep.html", sweep, points, Look())
    return unescape((tmp_path / "sweep.html").read_text("utf-8"))
