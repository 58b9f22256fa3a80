"""Paint what has been measured of a track: a heat map, load, a stack, or single tasks."""

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPainter

from explorer.analysis.trace.curves import POWER_ROWS
from explorer.analysis.trace.tracks import GROUPS, Measured
from explorer.drawing import theme
from explorer.drawing.shapes import draw_text, fill_rectangles, text_width
from explorer.drawing.timeline.time_axis import TimeScale, columns, paint_limit, paint_stack
from explorer.engine.records import Rows
from explorer.hardware.machine import Unit
from explorer.units.display import format_bytes, format_si
from explorer.workload.graph import Kind

_SHORT_LABEL_PX = 18
_ANY_LABEL_PX = 46


def paint_track(painter: QPainter, measured: Measured, scale: TimeScale, box: QRectF, name: str) -> None:
    values = measured.values[name]
    xs_px = scale.xs_px(measured.edges_ps)
    chip = measured.result.run.chip
    if name == "tiles":
        _paint_tiles(painter, box, values)
    elif name in ("sram", "power"):
        if name == "sram":
            colours = [theme.TENSOR[kind] for kind in Kind]
            limit = float(chip.sram_bytes)
            caption = f"capacity {format_bytes(limit)}"
        else:
            colours = [theme.POWER[row] for row in POWER_ROWS]
            limit = chip.power_cap_w
            caption = f"cap {format_si(limit, 'W')}"
        highest = max(limit, float(values.sum(axis=0).max()))
        paint_stack(painter, xs_px, box, values / highest, colours)
        paint_limit(painter, box, limit / highest, caption)
    else:
        painter.fillRect(QRectF(box.x(), box.bottom() - 1, box.width(), 1), theme.RAISED)
        fill_rectangles(painter, columns(xs_px, box, 0 * values[0], values[0]), theme.BOUND.get(name, theme.CONTROL))


def _paint_tiles(painter: QPainter, box: QRectF, shares: Rows) -> None:
    """Sixteen levels of each unit's share index a table of colours."""
    matrix, vector = (shares * 15 + 0.5).astype(np.uint8)
    levels = np.arange(256)
    under, green, lime = np.array(
        [
            (tint.red(), tint.green(), tint.blue())
            for tint in (theme.PANEL, theme.BOUND["matrix"], theme.BOUND["vector"])
        ]
    )
    table = under + (green - under) * (0.72 * (levels // 16) / 15)[:, None]
    table += (lime - table) * (0.8 * (levels % 16) / 15 * (1 - 0.75 * (levels // 16) / 15))[:, None]
    data = (table.astype(np.uint32) @ np.array([2**16, 2**8, 1], np.uint32) | np.uint32(255 << 24))[
        matrix * 16 + vector
    ]
    data = np.ascontiguousarray(data)
    # A vector device keeps the image after the array is gone.
    image = QImage(data.data, data.shape[1], data.shape[0], data.strides[0], QImage.Format.Format_RGB32).copy()
    painter.drawImage(box, image)
    # Rules between groups of rows, as fine as there is room for.
    step = next(step for step in (1, 2, 4, 8, 16, 32, 64) if step * box.height() >= 5 * len(matrix) or step == 64)
    rules = [
        (box.x(), box.y() + row * box.height() / len(matrix) - 1, box.width(), 1)
        for row in range(step, len(matrix), step)
    ]
    fill_rectangles(painter, np.array(rules), theme.PANEL)


def paint_member(painter: QPainter, measured: Measured, scale: TimeScale, box: QRectF, resource: int) -> None:
    run = measured.result.run
    unit = Unit(run.machine.resources["unit"][resource])
    bounds = {Unit.MATRIX: "matrix", Unit.VECTOR: "vector", Unit.LAYOUT: "vector", Unit.REDUCE: "vector"}
    colour = theme.BOUND.get(bounds.get(unit, GROUPS[unit]), theme.CONTROL)
    painter.fillRect(QRectF(box.x(), box.bottom(), box.width(), 1), theme.RAISED)
    if resource in measured.shares:
        shares = measured.shares[resource]
        fill_rectangles(painter, columns(scale.xs_px(measured.edges_ps), box, 0 * shares, shares), colour)
    if resource not in measured.slices:
        return
    slices = measured.slices[resource]
    lefts = np.round(scale.xs_px(slices["start_ps"]))
    rights = np.round(scale.xs_px(slices["end_ps"]))
    lefts += slices["is_first"] * (rights - lefts > 2)
    bars = np.column_stack(np.broadcast_arrays(lefts, box.top(), rights - lefts, box.height()))
    fill_rectangles(painter, bars, colour)
    is_wide = bars[:, 2] > _SHORT_LABEL_PX
    for bar, (slot, flow) in zip(
        bars[is_wide].tolist(), slices[["operator_id", "flow"]][is_wide].tolist(), strict=True
    ):
        stage = run.timeline[slot].kernel_run
        name = stage.work.name if unit < Unit.SRAM else stage.flows[flow].name
        if bar[2] > min(text_width(name, 10) + 6, _ANY_LABEL_PX):
            draw_text(painter, QRectF(*bar).adjusted(4, 0, -2, 0), name, theme.ON_COLOUR, 10)
