"""Charts as reports paint them."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QSize
from PySide6.QtSvg import QSvgRenderer

from explorer.analysis.metrics.roofline import build_roofline
from explorer.analysis.result import Result
from explorer.analysis.trace import curves
from explorer.decisions.sweep.axes import read_axis
from explorer.decisions.sweep.definition import CHARTS, Look, Point, Sweep
from explorer.decisions.sweep.metrics import PointWords
from explorer.drawing.charts.axes import Scale
from explorer.drawing.charts.chart import Chart
from explorer.drawing.charts.power import PowerPlot
from explorer.drawing.charts.rendering import paint_chart
from explorer.drawing.charts.roofline import RooflinePlot
from explorer.drawing.charts.sweep import sweep_plot
from explorer.plan.options import Options
from explorer.report.writers.devices import paint_image, svg_bytes
from explorer.units.display import format_number
from tests.support.charts import made_sweep
from tests.support.shared_runs import simulated

pytestmark = pytest.mark.usefixtures("qapp")
SIZE = 820, 340


def svg_of(plot):
    return svg_bytes(partial(paint_chart, plot), *SIZE, "A chart")


def texts_of(plot):
    return [text.text for text in ElementTree.fromstring(svg_of(plot)).iterfind(".//{*}text")]


def pixels_of(paint):
    image = paint_image(paint, *SIZE)
    return np.frombuffer(image.constBits(), np.uint8).reshape(-1, 4).astype(int)


def run_plots():
    result = Result(simulated(Options("h100", "gpt-2", tokens=128)))
    chip = result.run.chip
    # A short stretch, late in the run, whose times need more digits than SVG is written with.
    from_ps = result.run.duration_ps * 9 // 10
    span_ps = from_ps, from_ps + 700
    edges_ps = curves.bin_edges(*span_ps, 700)
    power = PowerPlot(chip, edges_ps, curves.power_w(result, edges_ps), span_ps)
    return {"Roofline": RooflinePlot(build_roofline(result), chip), "Power": power}


@pytest.mark.parametrize("name", ["Roofline", "Power", *CHARTS])
def test_a_chart_is_the_same_picture_in_vectors(name):
    plot = sweep_plot(*made_sweep(unit_s=1e-9), Look(name)) if name in CHARTS else run_plots()[name]
    svg = svg_of(plot)
    assert b"<image" not in svg
    direct = pixels_of(partial(paint_chart, plot))
    through_svg = pixels_of(QSvgRenderer(svg).render)
    assert (abs(direct - through_svg).max(axis=1) > 24).mean() < 0.025


def test_axes_are_written_with_their_units():
    plots = run_plots()
    assert {"1 T", "100 T", "memory-bound", "FLOP per byte of HBM3 traffic"} <= set(texts_of(plots["Roofline"]))
    texts = texts_of(plots["Power"])
    assert {"0 W", "cap 700 W"} <= set(texts)
    times = [text for text in texts if text.endswith(" µs")]
    assert len(set(times)) == len(times) >= 3


@pytest.mark.parametrize("kind", CHARTS)
def test_a_users_name_stays_text(kind):
    assert "chip <b>a&b.toml" in texts_of(sweep_plot(*made_sweep("h100,<b>a&b.toml"), Look(kind)))


def test_a_long_name_at_the_end_of_an_axis_is_shortened_and_kept():
    sweep = Sweep(Options("h100", "gpt-2"), (read_axis("chip=h100," + "a-long-name-" * 9 + "end.toml"),))
    points = [Point(place, {"samples_per_s": 1.0, "latency_s": 1.0}, PointWords()) for place in sweep.places()]
    texts = texts_of(sweep_plot(sweep, points, Look("Lines")))
    assert any(text.startswith("a-long") and "…" in text and text.endswith("end.toml") for text in texts)


def test_a_script_may_draw_from_threads_with_no_event_loop():
    plot = run_plots()["Power"]
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(svg_of, [plot] * 3)) == {svg_of(plot)}


def test_a_tick_says_where_it_stands_at_any_zoom(qtbot):
    generator = random.Random(16)
    chart = Chart()
    qtbot.addWidget(chart)
    chart.resize(QSize(*SIZE))
    for _ in range(200):
        low = 10 ** generator.uniform(-3, 1)
        values = [low, low * 10 ** generator.uniform(0.1, 2)]
        scale = Scale.spanning(values, "", format_number, is_logarithmic=generator.random() < 0.5)
        chart.set_axes(scale, scale)
        length = generator.choice([scale.narrowest, np.ptp(scale.ends)])
        first = generator.uniform(scale.ends[0], scale.ends[1] - length)
        ticks = chart.up.ticks(first, first + length, 300)
        assert len(ticks) >= 2
        for at, text in ticks.items():
            assert float(text.replace(",", "")) == pytest.approx(scale.value(at), rel=1e-6, abs=1e-12)
