"""The cells of a matrix unit in one cycle, with the operands that queue for it and the sums that leave."""

import itertools
import math

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter

from explorer.analysis.trace.matrix_cycles import OUTPUT_STATIONARY, BlockCycles, Passing
from explorer.drawing import theme
from explorer.drawing.arrays import Indices, Mask
from explorer.drawing.chip.legend import ink_on
from explorer.drawing.shapes import (
    CENTRE,
    draw_label,
    draw_text,
    fill_rectangle,
    fill_rectangles,
    fitting_size,
    stroke_segments,
)
from explorer.workload.graph import Kind

OPERANDS = {"A": "mk", "B": "kn", "C": "mn"}
# By dataflow: the operand that comes from the left, that from above, and that which leaves.
ROLES = (("A", "B", "C"), ("B", "A", "C"), ("A", "B", "C"))
_KINDS = {"A": Kind.ACTIVATION, "B": Kind.WEIGHT, "C": Kind.OUTPUT}
_CAPTION_PX = 18
_GAP_PX = 6
_LARGEST_CELL_PX = 84  # room for two operands' names; larger would only be emptier
_SPACED_FROM_PX = 4  # smaller cells have no room for a gap between them
_MOST_PLANES = 16  # drawn behind a deep array, however deep it is


def operand_colour(name: str) -> QColor:
    return theme.TENSOR[_KINDS[name]]


def held_colour(name: str) -> QColor:
    return theme.mix(theme.IDLE_UNIT, operand_colour(name), 0.35)


def padding_colour() -> QColor:
    return theme.mix(theme.IDLE_UNIT, theme.ERROR, 0.4)


def held_operand(block: BlockCycles) -> str:
    return "BAC"[block.unit.dataflow]


def tree_leaves(block: BlockCycles) -> int:
    """The products that one adder tree sums: a column's, or where the sums stay, one cell's."""
    if block.is_systolic:
        return 1
    if block.unit.dataflow != OUTPUT_STATIONARY:
        return block.unit.rows
    return block.unit.depth if block.unit.depth > 1 else max(round(1 / block.vector_cycles), 1)


class ArrayPicture:
    def __init__(self, block: BlockCycles, box: QRectF) -> None:
        self.block = block
        unit = block.unit
        self.keeps_sums = unit.dataflow == OUTPUT_STATIONARY
        self.leaves = tree_leaves(block)
        has_tree = self.leaves > 1
        # How many cells of each queue are drawn: to the left, above and below.
        self.queue = max(min(unit.rows, unit.columns) // 4, 2 if block.is_systolic else 1)
        if self.keeps_sums:
            self.queue_above = self.queue
            self.queue_below = 0
        else:
            self.queue_above = math.ceil(self.queue / 3)
            self.queue_below = math.ceil(self.queue / 2) if block.is_systolic else 1
        self.tree_px = min(0.2 * box.height(), 130) if has_tree else 0
        self.depth_px = min(0.06 * box.height(), 40) if has_tree and self.keeps_sums else 0
        across = unit.columns + self.queue
        down = unit.rows + self.queue_above + self.queue_below
        extra_x = _CAPTION_PX + _GAP_PX + self.depth_px
        extra_y = 2 * (_CAPTION_PX + _GAP_PX) + self.depth_px + self.tree_px
        if has_tree:
            extra_y += _CAPTION_PX
        cell = max(min((box.width() - extra_x) / across, (box.height() - extra_y) / down, _LARGEST_CELL_PX), 0.05)
        if cell >= _SPACED_FROM_PX:
            cell = math.floor(cell)
        self.cell = cell
        x = box.center().x() - (across * cell + extra_x) / 2 + _CAPTION_PX + _GAP_PX + self.queue * cell
        y = box.center().y() - (down * cell + extra_y) / 2 + _CAPTION_PX + _GAP_PX + self.queue_above * cell
        self.array = QRectF(round(x), round(y + self.depth_px), unit.columns * cell, unit.rows * cell)
        self.box = box

    def _fill(self, painter: QPainter, x: float, y: float, chosen: Mask, colour: QColor, inset: float = 0) -> None:
        if not chosen.any():
            return
        cell = self.cell
        if cell >= _SPACED_FROM_PX:
            rows, columns = np.nonzero(chosen)
            margin = round(inset * cell)
            gap = 2 if cell > 24 else 1
            sides = np.full(len(rows), cell - gap - 2 * margin)
            boxes = np.column_stack([x + columns * cell + margin, y + rows * cell + margin, sides, sides])
        else:  # runs of cells
            rows, edges = np.nonzero(np.diff(chosen, axis=1, prepend=False, append=False))
            rows = rows[::2]
            starts = edges[::2]
            ends = edges[1::2]
            boxes = np.column_stack(
                [x + starts * cell, y + rows * cell, (ends - starts) * cell, np.full(len(rows), cell)]
            )
        fill_rectangles(painter, boxes, colour)

    def _fill_waves(
        self, painter: QPainter, x: float, y: float, now: Passing, colour: QColor, inset: float = 0
    ) -> None:
        """Every other vector is darker, so that the eye can follow one."""
        band = max(round(1 / self.block.vector_cycles), math.ceil(_GAP_PX / self.cell), 1)
        is_odd = now.streamed // band % 2 > 0
        self._fill(painter, x, y, now.is_real & ~is_odd, colour, inset)
        self._fill(painter, x, y, now.is_real & is_odd, theme.mix(theme.IDLE_UNIT, colour, 0.72), inset)

    def _name(self, painter: QPainter, x: float, y: float, now: Passing, names: str, colour: QColor) -> None:
        """Write each element's row and column in its cell, a line for each operand."""
        cell = self.cell
        places = dict(zip(self.block.axes, now[2:], strict=True))
        longest = f"B{max(self.block.real) - 1},{sorted(self.block.real)[1] - 1}"
        if len(names) > 1:
            longest = f"×{longest}"
        size_px = fitting_size(longest, cell - 3, (cell - 3) / len(names), 15)
        if not size_px:
            return
        for at in zip(*np.nonzero(now.is_real), strict=True):
            for line, name in enumerate(names):
                element = name + ",".join(str(places[axis][at]) for axis in OPERANDS[name])
                text = f"×{element}" if line else element
                shift = (line - (len(names) - 1) / 2) * 1.2 * size_px
                box = QRectF(x + at[1] * cell - 1, y + at[0] * cell + shift - 1, cell, cell)
                draw_text(painter, box, text, ink_on(colour), size_px, CENTRE)

    def _paint_queue(self, painter: QPainter, x: float, y: float, now: Passing, name: str) -> None:
        self._fill(painter, x, y, ~now.is_active, theme.mix(theme.PANEL, theme.IDLE_UNIT, 0.35))
        self._fill(painter, x, y, now.is_active & ~now.is_real, theme.mix(theme.PANEL, padding_colour(), 0.5))
        self._fill_waves(painter, x, y, now, operand_colour(name))
        self._name(painter, x, y, now, name, operand_colour(name))

    def _held(self, fold: int, row: Indices) -> Passing:
        """The stationary operand's elements in some rows of a fold."""
        block = self.block
        across, down = divmod(fold, self.block.padded[0])
        down_at = down * block.unit.rows + row
        across_at = across * block.unit.columns + block.grid[1]
        is_there = (row >= 0) & (row < block.unit.rows) & (fold < block.folds)
        is_real = is_there & (down_at < block.real[0]) & (across_at < block.real[1])
        return Passing(*np.broadcast_arrays(is_there, is_real, down_at, across_at, 0 * row))

    def paint(self, painter: QPainter, cycle: int | None) -> None:
        """With no cycle, the array is empty."""
        x = self.array.x()
        y = self.array.y()
        block = self.block
        planes = min(self.leaves, _MOST_PLANES) if self.depth_px else 0
        for plane in reversed(range(1, planes)):
            shift = plane * self.depth_px / planes
            colour = theme.mix(theme.PANEL, theme.FAINT, 0.2 + plane % 2 / 3)
            fill_rectangle(painter, x + shift, y - shift, self.array.width(), self.array.height(), colour)
        painter.fillRect(self.array, theme.PANEL)
        self._paint_captions(painter)
        is_plain = np.ones((block.unit.rows, block.unit.columns), bool)
        if self.leaves > 1:
            self._paint_tree(painter, cycle)
        if cycle is None:
            self._fill(painter, x, y, is_plain, theme.IDLE_UNIT)
            return
        # The stationary operand is pushed in from above, its last row first.
        missing = block.unit.rows - block.loaded_rows(cycle)
        held = self._held(block.fold_at(cycle), block.grid[0] + missing)
        now = block.cells(cycle)
        name = held_operand(block)
        held = held._replace(is_real=held.is_real & ~now.is_active)
        self._fill(painter, x, y, ~held.is_real & ~now.is_active, theme.IDLE_UNIT)
        self._fill(painter, x, y, held.is_real, held_colour(name))
        self._fill(painter, x, y, now.is_active & ~now.is_real, padding_colour())
        self._fill_waves(painter, x, y, now, theme.BOUND["matrix"])
        self._name(painter, x, y, held, name, held_colour(name))
        self._name(painter, x, y, now, "AB", theme.BOUND["matrix"])
        if 9 <= self.cell < 30:
            self._fill(painter, x, y, now.is_real, operand_colour(ROLES[block.unit.dataflow][0]), 0.3)
        self._paint_queues(painter, cycle, missing)

    def _paint_queues(self, painter: QPainter, cycle: int, missing_rows: int) -> None:
        block = self.block
        array = self.array
        cell = self.cell
        row, column = block.grid
        left, above, leaving = ROLES[block.unit.dataflow]
        ahead = np.arange(-self.queue, 0)
        skews = int(block.is_systolic)
        now = block.passing(cycle, row, 0 * ahead[None], row * skews + ahead[None])
        self._paint_queue(painter, array.x() - _GAP_PX - self.queue * cell, array.y(), now, left)
        ahead = np.arange(-self.queue_above, 0)[:, None]
        if self.keeps_sums:
            now = block.passing(cycle, 0 * ahead, column, column * skews + ahead)
        else:
            fold = block.fold_at(cycle)
            if not missing_rows:  # this fold is loaded, and the next one queues
                fold += 1
            now = self._held(fold, (missing_rows or block.unit.rows) + ahead)
        self._paint_queue(painter, array.x(), array.y() - self.depth_px - _GAP_PX - len(ahead) * cell, now, above)
        if self.queue_below:
            behind = np.arange(1, self.queue_below + 1)[:, None]
            delay = behind + (block.unit.rows - 1 + column if block.is_systolic else block.unit.skew_cycles - 1)
            self._paint_queue(
                painter, array.x(), array.bottom() + _GAP_PX, block.passing(cycle, 0 * behind, column, delay), leaving
            )

    def _paint_captions(self, painter: QPainter) -> None:
        array = self.array
        cell = self.cell
        left, above, _ = ROLES[self.block.unit.dataflow]
        down = self.block.axes[0]
        across = self.block.axes[1]
        x = array.x() - _GAP_PX - self.queue * cell - _CAPTION_PX - 1
        side = QRectF(x, array.y(), _CAPTION_PX, array.height())
        text = f"{left} streams in, a row for each {down}"
        is_roomy = fitting_size(text, side.height(), side.width(), 12) >= 10
        draw_label(painter, side, text if is_roomy else f"{left} streams in", theme.MUTED, 12)
        verb = "streams in" if self.keeps_sums else "is loaded"
        below = "Each cell keeps one sum of C" if self.keeps_sums else "Sums of C leave"
        if self.depth_px:
            below += f", {self.leaves} multipliers deep"
        top = array.y() - self.depth_px - _GAP_PX - self.queue_above * cell - _CAPTION_PX
        draw_label(painter, self._line(top), f"{above} {verb}, a column for each {across}", theme.MUTED, 12)
        bottom = array.bottom() + _GAP_PX + self.queue_below * cell
        draw_label(painter, self._line(bottom), below, theme.MUTED, 12)

    def _line(self, y: float) -> QRectF:
        half = self.box.right() - self.array.center().x()
        return QRectF(self.array.center().x() - half, y, 2 * half, _CAPTION_PX - 1)

    def _paint_tree(self, painter: QPainter, cycle: int | None) -> None:
        """One of the adder trees. Each level works on what the level above had a cycle before."""
        array = self.array
        levels = math.ceil(math.log2(self.leaves))
        zero = np.zeros(1, np.int64)
        top = array.bottom() + _GAP_PX + self.queue_below * self.cell + _CAPTION_PX + 6
        xs = array.x() + (np.arange(self.leaves) + 0.5) * array.width() / self.leaves
        pitch = (self.tree_px - 12) / levels
        for level in itertools.count():
            is_lit = cycle is not None and self.block.passing(cycle, zero, zero, zero + level).is_real[0]
            colour = theme.BOUND["matrix"] if is_lit else theme.FAINT
            y = top + level * pitch
            side = min(max(0.5 * array.width() / len(xs), 1), 7)
            fill_rectangles(painter, np.array([(x - side / 2, y - side / 2, side, side) for x in xs]), colour)
            if len(xs) == 1:
                break
            pairs = np.arange(len(xs)) // 2
            joined = np.bincount(pairs, xs) / np.bincount(pairs)
            ys = np.full(len(xs), y)
            stroke_segments(painter, np.column_stack([xs, ys, joined[pairs], ys + pitch]), colour)
            xs = joined
        text = f"Adder tree of the first {'cell' if self.keeps_sums else 'column'}: {self.leaves} products, one sum"
        draw_label(painter, self._line(top + self.tree_px - 7), text, theme.MUTED, 12)
