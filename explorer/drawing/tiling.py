"""Paint a matrix product's A, B and C, cut into blocks: B above C and A beside it, so that rows and columns line up."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter

from explorer.analysis.trace.tiling_blocks import DONE, IN_FLIGHT, NEEDED_AGAIN, STATE_NAMES, TO_DO, BlockMap, Cell
from explorer.drawing import theme
from explorer.drawing.arrays import Indices, Mask, Rectangles
from explorer.drawing.shapes import CENTRE, draw_box, draw_legend, draw_text, fill_rectangles, text_width

_CAPTION_PX = 17
_GAP_PX = 10
_STRENGTHS = {TO_DO: 0.13, NEEDED_AGAIN: 0.32, DONE: 0.56, IN_FLIGHT: 1.0}
_SMALLEST_CELL_PX = 3.7  # with its gap; where blocks would be smaller, a cell stands for several
_MOST_CELLS = 64  # along a side; more would show finer detail, and slow each frame
_DIMMED = 0.45  # the strength left to cells that are not lit


def matrix_boxes(box: QRectF) -> dict[str, QRectF]:
    height = box.height() - 2 * _CAPTION_PX - 2
    left_width = round(box.width() * 0.38)
    right_x = box.x() + left_width + _GAP_PX
    upper = QRectF(right_x, box.y(), box.right() - right_x, round(height * 0.44))
    lower = QRectF(right_x, upper.bottom() + _CAPTION_PX + 2, upper.width(), height - upper.height())
    return {"A": QRectF(box.x(), lower.y(), left_width, lower.height()), "B": upper, "C": lower}


def most_cells(box: QRectF) -> tuple[int, int, int]:
    """Along M, N and K."""
    boxes = matrix_boxes(box)
    room_px = (boxes["C"].height(), boxes["C"].width(), min(boxes["B"].height(), boxes["A"].width()))
    m, n, k = (min(max(int(side_px / _SMALLEST_CELL_PX), 1), _MOST_CELLS) for side_px in room_px)
    return m, n, k


def cell_box(box: QRectF, blocks: BlockMap, cell: Cell) -> QRectF:
    whole = matrix_boxes(box)[cell.matrix]
    rows, columns = blocks.shape(cell.matrix)
    width = whole.width() / columns
    height = whole.height() / rows
    return QRectF(whole.x() + cell.column * width, whole.y() + cell.row * height, width, height)


def cell_at(box: QRectF, blocks: BlockMap, at: QPointF) -> Cell | None:
    for matrix, whole in matrix_boxes(box).items():
        rows, columns = blocks.shape(matrix)
        down = (at.y() - whole.y()) / whole.height()
        across = (at.x() - whole.x()) / whole.width()
        if 0 <= down < 1 and 0 <= across < 1:
            return Cell(matrix, int(down * rows), int(across * columns))
    return None


def shade(colour: QColor, state: int, is_dimmed: bool = False) -> QColor:
    return theme.mix(theme.PANEL, colour, _STRENGTHS[state] * (_DIMMED if is_dimmed else 1))


def _paint_matrix(painter: QPainter, box: QRectF, states: Indices, colour: QColor, lit: Mask | None) -> None:
    """Neighbours in one state are one rectangle, and the gaps are ruled over them."""
    rows, columns = states.shape
    xs = np.linspace(box.left(), box.right(), columns + 1).round()
    ys = np.linspace(box.top(), box.bottom(), rows + 1).round()
    gap = 2 if min(box.width() / columns, box.height() / rows) > 9 else 1

    def spans(down: Indices, first: Indices, end: Indices) -> Rectangles:
        return np.column_stack([xs[first], ys[down], xs[end] - xs[first] - gap, ys[down + 1] - ys[down] - gap])

    down, first = np.nonzero(np.diff(states, axis=1, prepend=-1))
    following = np.roll(first, -1)
    runs = spans(down, first, np.where(following, following, columns))
    run_states = states[down, first]
    for state in _STRENGTHS:
        fill_rectangles(painter, runs[run_states == state], shade(colour, state, lit is not None))
    rules = np.tile((0.0, ys[0], gap, ys[-1] - ys[0]), (columns, 1))
    rules[:, 0] = xs[1:] - gap
    fill_rectangles(painter, rules, theme.PANEL)
    if lit is not None:
        down, across = np.nonzero(lit)
        cells = spans(down, across, across + 1)
        fill_rectangles(painter, np.add(cells, (-1, -1, 2, 2)), theme.ACCENT)
        for state in _STRENGTHS:
            fill_rectangles(painter, cells[states[lit] == state], shade(colour, state))


def _caption(blocks: BlockMap, matrix: str, width: float) -> str:
    _, m, n, k = blocks.kernel.sizes
    shape = {"A": f"{m:,} × {k:,}", "B": f"{k:,} × {n:,}", "C": f"{m:,} × {n:,}"}[matrix]
    name, kind = blocks.tensor(matrix)
    wordy = f"{matrix}  {name if name == 'scores' else theme.TENSOR_NAMES[kind]}  {shape}"
    return next((text for text in (wordy, f"{matrix}  {shape}") if text_width(text, 11) <= width), matrix)


def paint_tiling(
    painter: QPainter,
    box: QRectF,
    blocks: BlockMap,
    states: Mapping[str, Indices],
    lit: Mapping[str, Mask] | None = None,
    marked: Cell | None = None,
) -> None:
    """Cells that are not `lit` fade."""
    boxes = matrix_boxes(box)
    for matrix, whole in boxes.items():
        _paint_matrix(
            painter, whole, states[matrix], theme.TENSOR[blocks.tensor(matrix)[1]], lit[matrix] if lit else None
        )
        below = QRectF(whole.x(), whole.bottom(), whole.width(), _CAPTION_PX)
        draw_text(painter, below, _caption(blocks, matrix, whole.width()), theme.MUTED, 11, CENTRE)
    if marked:
        draw_box(painter, cell_box(box, blocks, marked).adjusted(-0.5, -0.5, -0.5, -0.5), None, 0, theme.TEXT)
    line_px = min(boxes["B"].height() / len(_STRENGTHS), 18)
    colour = theme.TENSOR[blocks.tensor("A")[1]]
    for at, state in enumerate((IN_FLIGHT, DONE, NEEDED_AGAIN, TO_DO)):
        line = QRectF(box.x(), box.y() + at * line_px, boxes["A"].width(), line_px)
        draw_legend(painter, line, [(STATE_NAMES[state], shade(colour, state))])
