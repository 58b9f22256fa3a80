"""Paint a matrix product's A, B and C, cut into the blocks of its turns, at an instant."""

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter

from explorer.analysis.instant import Instant
from explorer.drawing import theme
from explorer.drawing.shapes import CENTRE, draw_text, fill_rectangles
from explorer.engine.records import Rows
from explorer.engine.tiling import K, M, N
from explorer.plan.kernels import Kernel
from explorer.workload.graph import Kind

_MOST_CELLS = 16  # along a dimension; beyond that a cell stands for several blocks
_CAPTION_PX, _GAP_PX = 18, 10
TO_DO, DONE, IN_FLIGHT = range(3)


def cell_states(instant: Instant) -> dict[str, Rows]:
    """For A (M × K), B (K × N) and C (M × N), the state of each cell. A turn takes one run of cells of each."""
    tiling, kernel = instant.slot.stage.tiling, instant.slot.stage.work
    assert tiling and isinstance(kernel, Kernel)
    turns, indices = tiling.turns(kernel.sizes), instant.loop_indices
    now = dict(zip(tiling.order, indices, strict=True)) if indices else dict(enumerate(turns))
    is_now, is_past = {}, {}
    for dim in (M, N, K):
        cells = min(-(-kernel.sizes[dim] // tiling.blocks[dim]), _MOST_CELLS)
        edges = np.arange(cells + 1) * kernel.sizes[dim] / cells / (tiling.blocks[dim] * tiling.splits[dim])
        is_past[dim] = edges[1:] <= now[dim] + 1e-9
        is_now[dim] = ~is_past[dim] & (edges[:-1] < now[dim] + 1 - 1e-9)

    def states(down: int, across: int, first: int) -> Rows:
        """`first` is the dimension of the outer of the two loops."""
        grid = {down: (is_past[down][:, None], is_now[down][:, None]), across: (is_past[across], is_now[across])}
        (outer_past, outer_now), (inner_past, inner_now) = grid[first], grid[down + across - first]
        return np.where(outer_now & inner_now, IN_FLIGHT, np.where(outer_past | (outer_now & inner_past), DONE, TO_DO))

    return {"A": states(M, K, M), "B": states(K, N, N), "C": states(M, N, tiling.order[1])}


def _paint_matrix(painter: QPainter, box: QRectF, states: Rows, colours: tuple[QColor, ...], caption: str) -> None:
    down, across = np.indices(states.shape).reshape(2, -1)
    width, height = box.width() / states.shape[1], box.height() / states.shape[0]
    gap = 2 if min(width, height) > 9 else 1
    sizes = np.full((len(down), 2), (width - gap, height - gap))
    cells = np.column_stack([box.x() + across * width, box.y() + down * height, sizes])
    for state, colour in enumerate(colours):
        fill_rectangles(painter, cells[states.ravel() == state], colour)
    draw_text(
        painter, QRectF(box.x() - 8, box.bottom(), box.width() + 16, _CAPTION_PX), caption, theme.MUTED, 11, CENTRE
    )


def paint_tiling(painter: QPainter, box: QRectF, instant: Instant) -> None:
    kernel = instant.slot.stage.work
    assert isinstance(kernel, Kernel)
    states, height = cell_states(instant), box.height() - 2 * _CAPTION_PX - 4
    left_width, right_x = box.width() * 0.33, box.x() + box.width() * 0.33 + _GAP_PX
    upper = QRectF(right_x, box.y(), box.right() - right_x, height * 0.42)
    lower = QRectF(right_x, upper.bottom() + _CAPTION_PX + 4, upper.width(), height * 0.58)

    def shades(kind: Kind) -> tuple[QColor, ...]:
        return tuple(theme.mix(theme.PANEL, theme.TENSOR[kind], share) for share in (0.16, 0.42, 1))

    a, b = (access.tensor.kind for access in kernel.inputs[:2])
    is_attention = len(kernel.products) > 1
    beside = QRectF(box.x(), lower.y(), left_width, lower.height())
    _paint_matrix(painter, beside, states["A"], shades(a), "scores  M × K" if is_attention else "A  M × K")
    _paint_matrix(painter, upper, states["B"], shades(b), f"B  {theme.TENSOR_NAMES[b]}  K × N")
    results = (theme.RAISED, theme.mix(theme.PANEL, theme.BOUND["matrix"], 0.45), theme.TENSOR[Kind.OUTPUT])
    _paint_matrix(painter, lower, states["C"], results, "C  done · in flight · to do")
