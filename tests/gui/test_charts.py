"""Charts in the window, under real wheels, drags, hovers and clicks."""

import math
import threading

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QHelpEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QToolTip, QWidget

from explorer.accuracy.validation import read_tables, validate
from explorer.analysis.result import Result
from explorer.analysis.trace import curves
from explorer.decisions.sweep.definition import CHARTS, Look
from explorer.drawing import theme
from explorer.drawing.charts import labels
from explorer.drawing.charts.chart import Chart
from explorer.drawing.charts.rendering import paint_chart
from explorer.gui.jobs.deferred import finish_painting
from explorer.gui.jobs.worker import Worker
from explorer.gui.panels.accuracy import AccuracyCanvas
from explorer.gui.panels.power import PowerPanel
from explorer.gui.panels.roofline import RooflinePanel
from explorer.gui.shell.clipboard import _grab
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.sweep.plot import SweepCanvas
from explorer.plan.options import Options
from explorer.report.writers.devices import svg_bytes
from explorer.wording.summary import summarise
from tests.support.charts import made_sweep
from tests.support.shared_runs import simulated

LEFT = Qt.MouseButton.LeftButton
NO_BUTTON = Qt.MouseButton.NoButton
PLAIN = Qt.KeyboardModifier.NoModifier
CTRL = Qt.KeyboardModifier.ControlModifier
SHIFT = Qt.KeyboardModifier.ShiftModifier
RUN = Options("h100", "gpt-2", tokens=128)


@pytest.fixture
def show(qtbot):
    def show_view(make, size=(700, 500)):
        state = ExplorerState(RUN)
        result = Result(simulated(RUN))
        view = make(state)
        qtbot.addWidget(view)
        view.resize(*size)
        view.show()
        state.show(result, summarise(result))
        QApplication.processEvents()
        finish_painting(view)
        return view, state

    return show_view


def mouse(chart, kind, at, button, buttons, modifiers=PLAIN):
    event = QMouseEvent(kind, at, chart.viewport().mapToGlobal(at), button, buttons, modifiers)
    QApplication.sendEvent(chart.viewport(), event)


def click(chart, at, press=QEvent.Type.MouseButtonPress):
    mouse(chart, press, at, LEFT, LEFT)
    mouse(chart, QEvent.Type.MouseButtonRelease, at, LEFT, NO_BUTTON)
    chart.grab()


def double_click(chart, at):
    click(chart, at)
    click(chart, at, QEvent.Type.MouseButtonDblClick)


def drag(qtbot, chart, start, end, modifiers=PLAIN):
    mouse(chart, QEvent.Type.MouseButtonPress, start, LEFT, LEFT, modifiers)
    for at in ((start + end) / 2, end):
        qtbot.wait(15)  # pyqtgraph takes a hundred moves a second
        mouse(chart, QEvent.Type.MouseMove, at, NO_BUTTON, LEFT, modifiers)
    mouse(chart, QEvent.Type.MouseButtonRelease, end, LEFT, NO_BUTTON, modifiers)
    chart.grab()


def wheel(chart, at, notches, modifiers=CTRL):
    turn = QPoint(0, 120 * notches)
    on_screen = chart.viewport().mapToGlobal(at)
    event = QWheelEvent(at, on_screen, QPoint(), turn, NO_BUTTON, modifiers, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(chart.viewport(), event)
    chart.grab()
    return event


def middle_of(caption):
    return caption.geometry().center()


def disc_of(view, name):
    point = next(point for point in view.roofline.points if point.kernel_run.work.name.startswith(name))
    view.chart.settle()
    return point, view.chart.position(*view.plot.spots[point.kernel_run])


def test_ctrl_and_the_wheel_zoom_about_the_pointer_and_the_bare_wheel_is_left_to_scroll(show):
    chart = show(RooflinePanel)[0].view.chart
    whole = np.array(chart.box.viewRange())
    at = QPointF(300, 200)
    under = chart.coordinates(at)
    assert not wheel(chart, at, 2, PLAIN).isAccepted()
    assert np.array_equal(chart.box.viewRange(), whole) and not chart.whole_button.isVisible()
    wheel(chart, at, 2)
    assert (np.ptp(chart.box.viewRange(), axis=1) < 0.6 * np.ptp(whole, axis=1)).all()
    assert (chart.position(under.x(), under.y()) - at).manhattanLength() < 1
    wheel(chart, at, -9)
    assert np.allclose(chart.box.viewRange(), whole) and not chart.whole_button.isVisible()


@pytest.mark.parametrize("way_back", ["button", "double click", "key"])
def test_a_drag_frames_shift_pans_and_there_is_a_way_back(qtbot, show, way_back):
    view = show(RooflinePanel)[0].view
    chart = view.chart
    whole = np.array(chart.box.viewRange())
    start, end = QPointF(200, 120), QPointF(400, 260)
    first, last = chart.coordinates(start), chart.coordinates(end)
    drag(qtbot, chart, start, end)
    assert np.allclose(chart.box.viewRange(), [[first.x(), last.x()], [last.y(), first.y()]])
    held = chart.coordinates(start)
    drag(qtbot, chart, start, end, SHIFT)
    assert (chart.position(held.x(), held.y()) - end).manhattanLength() < 1
    if way_back == "button":
        click(chart, middle_of(chart.whole_button))
    elif way_back == "key":
        qtbot.keyClick(view, Qt.Key.Key_F)
        chart.grab()
    else:
        double_click(chart, start)
    assert np.allclose(chart.box.viewRange(), whole) and not chart.whole_button.isVisible()


def test_the_roofline_shares_the_selection_at_any_zoom(qtbot, show):
    panel, state = show(RooflinePanel, (900, 700))
    view = panel.view
    point, centre = disc_of(view, "LM head")
    totals = state.result.totals[point.kernel_run]
    rate = totals.flops / point.kernel_run.duration_ps * 1e12
    assert view.plot.spots[point.kernel_run] == (math.log10(totals.flops / totals.dram_bytes), math.log10(rate))
    wheel(view.chart, centre + QPointF(30, 30), 2)
    centre = disc_of(view, "LM head")[1]
    click(view.chart, centre)
    assert state.result.run.timeline[state.cursor.operator_id].kernel_run is point.kernel_run
    assert view.chart.is_zoomed and panel.verdict.text().startswith("LM head")
    qtbot.keyClick(view, Qt.Key.Key_Right)
    assert view.selected.intensity(0) > point.intensity(0)
    state.cursor.go_to_layer(1)
    assert panel.verdict.text().startswith(state.result.run.timeline[state.cursor.operator_id].kernel_run.work.name)
    intensity = view.plot.spots[point.kernel_run][0]
    qtbot.mouseClick(panel.memories, LEFT, pos=panel.memories.tabRect(1).center())
    view.grab()
    assert view.plot.spots[point.kernel_run][0] != intensity and not view.chart.is_zoomed


def test_a_hover_reads_both_axes_and_names_what_is_there(show):
    view = show(RooflinePanel)[0].view
    chart = view.chart
    mouse(chart, QEvent.Type.MouseMove, chart.position(2, 12), NO_BUTTON, NO_BUTTON)
    across, up = chart.readings
    assert across.isVisible() and float(across.text) == pytest.approx(100, rel=0.02)
    assert up.text.endswith((" T", " G"))
    at = disc_of(view, "LM head")[1].toPoint()
    QApplication.sendEvent(chart.viewport(), QHelpEvent(QEvent.Type.ToolTip, at, chart.mapToGlobal(at)))
    assert "LM head" in QToolTip.text()
    QToolTip.hideText()
    QApplication.sendEvent(chart, QEvent(QEvent.Type.Leave))
    assert not across.isVisible()


def test_the_legend_hides_a_series_and_brings_it_back(qtbot, show):
    view = show(RooflinePanel)[0].view
    chart = view.chart
    centre = disc_of(view, "LM head")[1]
    mouse(chart, QEvent.Type.MouseMove, centre, NO_BUTTON, NO_BUTTON)
    for is_shown in (False, True):
        click(chart, middle_of(next(entry for entry in chart.legend if entry.text == "HBM3")))
        qtbot.wait(15)
        mouse(chart, QEvent.Type.MouseMove, centre, NO_BUTTON, NO_BUTTON)
        assert ("LM head" in view.tooltip_at(centre)) == is_shown


def test_the_power_chart_shares_the_cursor_and_the_view(qtbot, show):
    panel, state = show(PowerPanel, (345, 500))
    chart = panel.plot.chart

    def time_at(x):
        area = chart.area
        from_ps, to_ps = state.cursor.view_ps
        return pytest.approx(from_ps + (x - area.left()) / area.width() * (to_ps - from_ps), abs=2)

    drag(qtbot, chart, QPointF(100, 50), QPointF(200, 50))
    assert state.cursor.time_ps == time_at(200)
    edges_ps = panel.plot.data.shown[1]
    at = np.searchsorted(edges_ps, state.cursor.time_ps, "right")
    assert panel.readout.rows[0].text == f"{curves.power_w(state.result, edges_ps[at - 1 : at + 1]).sum():,.1f} W"
    assert chart.grab().toImage().pixelColor(200, 10) == theme.TEXT

    length_ps = np.ptp(state.cursor.view_ps)
    wheel(chart, QPointF(200, 50), 3)
    assert np.ptp(state.cursor.view_ps) < length_ps / 2 and state.cursor.time_ps == time_at(200)
    drag(qtbot, chart, QPointF(200, 50), QPointF(150, 50), SHIFT)
    assert state.cursor.time_ps == time_at(150)
    double_click(chart, QPointF(200, 50))
    assert state.cursor.view_ps == (0, state.result.run.duration_ps)


def test_a_click_on_a_part_takes_it_out_of_the_power_chart(qtbot, show):
    panel = show(PowerPanel, (345, 500))[0]
    chart = panel.plot.chart
    floor = QPoint(200, round(chart.area.bottom()) - 3)
    static = theme.mix(theme.PANEL, theme.POWER["static"], 0.8)
    assert chart.grab().toImage().pixelColor(floor) == static
    qtbot.mouseClick(panel.readout, LEFT, pos=QPoint(30, 18 * len(panel.readout.rows) - 9))
    assert chart.grab().toImage().pixelColor(floor) != static


def test_the_parts_can_be_toggled_when_a_zoom_leaves_the_cursor_out(qtbot, show):
    panel, state = show(PowerPanel, (345, 500))
    parts = [row.name for row in panel.readout.rows[1:]]
    state.cursor.seek(0)
    half_ps = state.result.run.duration_ps // 2
    state.cursor.set_view(half_ps, half_ps)
    finish_painting(panel)
    assert [(row.name, row.text) for row in panel.readout.rows[1:]] == [(name, "") for name in parts]
    qtbot.mouseClick(panel.readout, LEFT, pos=QPoint(30, 18 * len(panel.readout.rows) - 9))
    assert panel.plot.chart.hidden == {"Static"}


def test_the_values_on_the_axes_follow_a_zoom_under_a_still_pointer(qtbot, show):
    chart = show(RooflinePanel)[0].view.chart
    end = QPointF(400, 260)

    def values_under_pointer():
        point = chart.coordinates(end)
        return [chart.across.measure.read(point.x()), chart.up.measure.read(point.y())]

    whole = values_under_pointer()
    drag(qtbot, chart, QPointF(200, 120), end)
    assert [reading.text for reading in chart.readings] == values_under_pointer() != whole
    chart.show_whole()
    chart.grab()
    assert [reading.text for reading in chart.readings] == whole


def test_the_name_under_the_pointer_lies_over_its_tick_and_goes_with_the_chart(show):
    view = show(lambda state: SweepCanvas(state, print))[0]
    view.show_points(*made_sweep(), Look("Heat map"))
    chart = view.chart
    mouse(chart, QEvent.Type.MouseMove, chart.position(1.1, 0.9), NO_BUTTON, NO_BUTTON)
    across, up = chart.readings
    cell = chart.position(1.5, 0.5)
    assert across.isVisible() and up.isVisible()
    assert (middle_of(across).x(), middle_of(up).y()) == pytest.approx((cell.x(), cell.y()))
    view.hide()
    view.show()
    assert not across.isVisible() and not up.isVisible()


@pytest.mark.parametrize("roof", range(3))
def test_a_name_on_the_roofline_lies_nearest_to_its_own_disc_and_covers_none(show, monkeypatch, roof):
    panel = show(RooflinePanel, (384, 400))[0]
    panel.memories.setCurrentIndex(roof)
    view = panel.view
    view.plot.selected = None
    boxes = []
    monkeypatch.setattr(labels, "draw_text", lambda painter, box, text, *_: boxes.append((text, box)))
    view.chart.grab()

    def clearance_px(kernel_run, box):
        centre = view.chart.position(*view.plot.spots[kernel_run])
        across = max(box.left() - centre.x(), 0, centre.x() - box.right())
        down = max(box.top() - centre.y(), 0, centre.y() - box.bottom())
        return math.hypot(across, down) - view.plot._radii_px[kernel_run]

    names = {kernel_run.work.name for kernel_run in view.plot.spots}
    named = [(text, box) for text, box in boxes if text in names]
    assert named
    for text, box in named:
        nearest = min(view.plot.spots, key=lambda kernel_run: clearance_px(kernel_run, box))
        assert nearest.work.name == text and clearance_px(nearest, box) >= 0


def test_a_copied_chart_has_no_values_of_the_pointer(show):
    panel = show(RooflinePanel)[0]
    plain = panel.grab().toImage()
    mouse(panel.view.chart, QEvent.Type.MouseMove, QPointF(300, 200), NO_BUTTON, NO_BUTTON)
    assert panel.grab().toImage() != plain
    assert _grab(panel) == plain


@pytest.mark.parametrize("kind", CHARTS)
def test_a_click_opens_a_point_of_a_sweep_and_keeps_the_zoom(show, kind):
    clicked = []
    view = show(lambda state: SweepCanvas(state, clicked.append))[0]
    sweep, points = made_sweep()
    view.show_points(sweep, points, Look(kind))
    view.grab()
    point = points[3]
    wheel(view.chart, view.chart.position(*view.plot.spots[point.place]), 2)
    zoom = view.chart.box.viewRange()
    click(view.chart, view.chart.position(*view.plot.spots[point.place]))
    view.show_points(sweep, points, Look(kind))
    view.grab()
    assert clicked == [point]
    assert view.chart.is_zoomed and np.allclose(view.chart.box.viewRange(), zoom)


def test_a_click_on_a_measurement_plays_it(show):
    played = []
    view = show(lambda state: AccuracyCanvas(state, played.append))[0]
    rows = validate(read_tables([])[:20:10]).predictions
    view.show_rows(rows)
    at = view.chart.position(math.log10(rows[1].measured), math.log10(rows[1].predicted))
    click(view.chart, at)
    assert played == [rows[1].measurement.options] and "Measured" in view.tooltip_at(at)


@pytest.mark.parametrize("kind", [RooflinePanel, PowerPanel])
def test_a_hidden_panel_builds_no_chart(qtbot, kind):
    state = ExplorerState(RUN)
    panel = kind(state)
    qtbot.addWidget(panel)
    result = Result(simulated(RUN))
    state.show(result, summarise(result))
    state.cursor.go_to_layer(2)
    assert not panel.findChildren(Chart)


@pytest.mark.parametrize("is_write", [True, False])
def test_a_job_draws_its_chart_on_the_gui_thread_even_while_the_window_closes(qtbot, is_write):
    threads = []
    pictures = []
    has_started = threading.Event()

    class Plot:
        def draw(self, chart):
            threads.append(threading.current_thread())
            chart.add_message("drawn")

    def export(job):
        has_started.set()
        return svg_bytes(lambda painter, box: paint_chart(Plot(), painter, box), 300, 200, "")

    window = QWidget()
    qtbot.addWidget(window)
    worker = Worker(window, "test", finishes_jobs=is_write)
    worker.submit(export, pictures.append)
    has_started.wait()
    worker.shut_down()
    assert threads == ([threading.main_thread()] if is_write else [])
    assert [b">drawn<" in picture for picture in pictures] == ([True] if is_write else [])
