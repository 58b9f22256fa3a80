"""A, B and C at the cursor. Pointing at a block lights its tiles on the chip, and the other way round."""

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QFocusEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent

from explorer.analysis.trace.tiling_blocks import AXES, STATE_NAMES, BlockMap, Cell
from explorer.drawing import theme
from explorer.drawing.tiling import cell_at, most_cells, paint_tiling
from explorer.engine.records import Ints, Mask
from explorer.engine.tiling import G
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.state.selection import Pointed
from explorer.gui.widgets.canvas import Canvas
from explorer.gui.widgets.derivation_popup import OPENING_KEYS
from explorer.gui.widgets.style import facts_html
from explorer.simulation.kernel_runs import KernelRun

LEAST_HEIGHT_PX = 176  # for three matrices with their captions
_MOVES: dict[int, tuple[int, int, int]] = {  # to another matrix, down, across
    Qt.Key.Key_Left: (0, 0, -1),
    Qt.Key.Key_Right: (0, 0, 1),
    Qt.Key.Key_Up: (0, -1, 0),
    Qt.Key.Key_Down: (0, 1, 0),
    Qt.Key.Key_PageUp: (-1, 0, 0),
    Qt.Key.Key_PageDown: (1, 0, 0),
}


class TilingPicture(Canvas):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state, "Blocks of A, B and C")
        self.setAccessibleDescription("Arrows move among the blocks, Page Up and Down among A, B and C; Enter selects")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setMouseTracking(True)
        self.setMinimumHeight(LEAST_HEIGHT_PX)
        self.marked: Cell | None = None
        self._mapped: tuple[tuple[KernelRun, QSize], BlockMap] | None = None
        self._group = 0
        self._states: tuple[object, dict[str, Ints]] | None = None
        state.cursor.moved.connect(self._follow_cursor)
        for event in (
            state.cursor.operator_changed,
            state.selection.pointed_changed,
            state.selection.changed,
            state.look.theme_changed,
        ):
            event.connect(self.update)
        state.cursor.operator_changed.connect(lambda: self._mark(None))

    @property
    def box(self) -> QRectF:
        return QRectF(self.rect()).adjusted(1, 1, 0, 0)

    @property
    def blocks(self) -> BlockMap | None:
        if not self.state.result:
            return None
        kernel_run = self.state.result.run.timeline[self.state.cursor.operator_id].kernel_run
        if not kernel_run.work.flops:
            return None
        if not self._mapped or self._mapped[0] != (kernel_run, self.size()):
            self._mark(None)
            blocks = BlockMap(self.state.result.run.machine, kernel_run, most_cells(self.box))
            self._mapped = ((kernel_run, self.size()), blocks)
            self._group = 0
        return self._mapped[1]

    def _follow_cursor(self) -> None:
        blocks = self.blocks if self.isVisible() else None
        if not blocks or not self._states:
            return
        _, before = self._states
        after = self.states(blocks)
        if not all(np.array_equal(before[matrix], after[matrix]) for matrix in AXES):
            self.update()

    def _lit_nodes(self) -> tuple[int, ...]:
        selected = self.state.selection.node
        return self.state.selection.pointed.nodes or (() if selected is None else (selected,))

    def group(self, blocks: BlockMap) -> int:
        """That of the tile last pointed at."""
        group = blocks.group_of(self._lit_nodes())
        if group is not None:
            self._group = group
        return self._group

    def states(self, blocks: BlockMap) -> dict[str, Ints]:
        group = self.group(blocks)
        key = (blocks, self.state.cursor.time_ps, group)
        if not self._states or self._states[0] != key:
            progress = blocks.progress(self.state.cursor.instant)
            self._states = key, {matrix: blocks.states(matrix, progress, group) for matrix in AXES}
        return self._states[1]

    def lit(self, blocks: BlockMap) -> dict[str, Mask] | None:
        """The cells of the tiles that another view points at."""
        nodes = self._lit_nodes()
        if self.marked or blocks.group_of(nodes) is None:
            return None
        return {matrix: blocks.cells_of(matrix, nodes, self.group(blocks)) for matrix in AXES}

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.PANEL)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if blocks := self.blocks:
                paint_tiling(painter, self.box, blocks, self.states(blocks), self.lit(blocks), self.marked)

    def tooltip_at(self, at: QPointF) -> str:
        blocks = self.blocks
        if not self.state.result or not blocks:
            return ""
        cell = cell_at(self.box, blocks, at)
        if not cell:
            return ""
        group = self.group(blocks)
        facts = []
        count = 1
        for dim, index in zip(AXES[cell.matrix], (cell.row, cell.column), strict=True):
            elements = blocks.elements(dim, index)
            facts.append(("GMNK"[dim], f"{elements.start:,} to {elements.stop - 1:,}"))
            count *= int(blocks.edges[dim][index + 1] - blocks.edges[dim][index])
        if blocks.kernel.sizes[G] > 1:
            iteration = blocks.group_iteration(blocks.progress(self.state.cursor.instant), group)
            number = iteration * blocks.tiling.splits[G] + group + 1
            facts.append(("Group", f"{number:,} of {blocks.kernel.sizes[G]:,}"))
        tiles = len(blocks.nodes_of(cell, group))
        noun = self.state.result.run.chip.tiles.label
        facts.append(("On", f"{tiles:,} {noun}s" if tiles > 1 else f"{tiles} {noun}"))
        block_state = self.states(blocks)[cell.matrix][cell.row, cell.column]
        facts.append(("State", STATE_NAMES[block_state]))
        amount = "A block" if count == 1 else f"{count:,} blocks"
        return facts_html(f"{amount} of {cell.matrix}, {blocks.tensor(cell.matrix)[0]}", facts)

    def _mark(self, cell: Cell | None) -> None:
        if cell == self.marked:
            return
        self.marked = cell
        pointed = Pointed()
        blocks = self.blocks if cell else None
        if cell and blocks:
            pointed = Pointed(blocks.nodes_of(cell, self._group), blocks.tensor(cell.matrix)[0])
        self.state.selection.point_at(pointed)
        self.update()

    def _select(self) -> None:
        self.state.selection.select_node(self.state.selection.pointed.nodes[0] if self.marked else None)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            event.setAccepted(event.key() in (*_MOVES, *OPENING_KEYS))
            return True
        if event.type() in (QEvent.Type.Leave, QEvent.Type.Hide):
            self._mark(None)
        return super().event(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if blocks := self.blocks:
            self._mark(cell_at(self.box, blocks, event.position()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        self._select()

    def focusInEvent(self, event: QFocusEvent) -> None:
        is_by_tab = event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)
        if is_by_tab and self.blocks:
            self._mark(Cell("A", 0, 0))

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._mark(None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in OPENING_KEYS:
            self._select()
        elif event.key() in _MOVES and self.blocks:
            self._move_mark(self.blocks, *_MOVES[event.key()])
        else:
            super().keyPressEvent(event)

    def _move_mark(self, blocks: BlockMap, onward: int, down: int, across: int) -> None:
        cell = self.marked or Cell("A", 0, 0)
        matrix = "ABC"[("ABC".index(cell.matrix) + onward) % 3]
        rows, columns = blocks.shape(matrix)
        row = min(max(cell.row + down, 0), rows - 1)
        column = min(max(cell.column + across, 0), columns - 1)
        self._mark(Cell(matrix, row, column))
