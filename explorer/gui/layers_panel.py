"""The model's layers and operators, each with its time and what limits it."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTreeWidget, QTreeWidgetItem, QWidget

from explorer.analysis.wording import resource_names
from explorer.display import format_time
from explorer.drawing import theme
from explorer.drawing.shapes import RIGHT, draw_box, draw_legend, draw_text
from explorer.gui.state import ExplorerState
from explorer.gui.style import column, facts_html, label

_ROW = Qt.ItemDataRole.UserRole  # (first slot, time, bound, share of the longest layer)
_TIME_PX, _ROW_PX = 56, 25


class _RowDelegate(QStyledItemDelegate):
    def __init__(self, tree: QTreeWidget) -> None:
        super().__init__(tree)
        self._tree = tree

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        return QSize(120, _ROW_PX)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        _, time_ps, bound, share = index.data(_ROW)
        box, is_operator, is_open = (
            QRectF(option.rect).adjusted(6, 0, -4, 0),
            index.parent().isValid(),
            self._tree.isExpanded(index),
        )
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(option.rect, theme.PANEL)
        if is_selected:
            draw_box(painter, box, theme.SELECTED, 5)
        bar_px = min(max(box.width() - 215, 22), 90)
        bar_x = box.right() - _TIME_PX - 6 - bar_px
        if not is_operator:
            draw_text(painter, box.adjusted(5, 0, 0, 0), "▾" if is_open else "▸", theme.MUTED)
        left = box.left() + (24 if is_operator else 18)
        colour = theme.TEXT if is_operator or is_open or is_selected else theme.MUTED
        draw_text(painter, QRectF(left, box.top(), bar_x - left - 4, box.height()), index.data(), colour, 13)
        bar = QRectF(bar_x, box.center().y() - 4, max(bar_px * share, 3), 8)
        draw_box(painter, bar, theme.mix(theme.PANEL, theme.BOUND[bound], 1 if is_operator else 0.55), 2.5)
        draw_text(painter, box.adjusted(0, 0, -5, 0), format_time(time_ps), theme.MUTED, 11, RIGHT)


class _Legend(QWidget):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self.setFixedHeight(64)
        state.result_changed.connect(self.update)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.state.result:
            names = resource_names(self.state.result.run.chip) | {"latency": "Latency"}
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                line = QRectF(14, 4, self.width() - 20, 18)
                draw_text(painter, line, "Bar length is time. Limited by:", theme.MUTED, 11)
                draw_legend(
                    painter, line.translated(0, 19), [(name, theme.BOUND[bound]) for bound, name in names.items()], 10
                )


class LayersPanel(QWidget):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self.tree = QTreeWidget()
        self.tree.setAccessibleName("Layers")
        self.tree.setHeaderHidden(True)
        self.tree.setIndentation(0)
        self.tree.setUniformRowHeights(True)
        self.tree.setExpandsOnDoubleClick(False)
        self.tree.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tree.setItemDelegate(_RowDelegate(self.tree))
        self.tree.itemClicked.connect(lambda item: state.go_to_operator(item.data(0, _ROW)[0]))
        self._open: QTreeWidgetItem | None = None
        self._longest_ps = 1
        heading = label("Layers", "heading")
        heading.setContentsMargins(14, 9, 0, 6)
        column(self, heading, self.tree, _Legend(state))
        self.setMinimumWidth(245)
        state.result_changed.connect(self._list_layers)
        state.operator_changed.connect(self._follow_cursor)

    def _item(self, name: str, slot: int, time_ps: int, bound: str) -> QTreeWidgetItem:
        item = QTreeWidgetItem([name])
        item.setData(0, _ROW, (slot, float(time_ps), bound, time_ps / self._longest_ps))
        item.setToolTip(0, facts_html(name, [("Time", format_time(time_ps)), ("Limited by", bound)]))
        return item

    def _list_layers(self) -> None:
        assert self.state.result
        result, run = self.state.result, self.state.result.run
        times_ps = [end - start for start, end in map(result.layer_span_ps, range(len(run.layer_slots)))]
        self._longest_ps, self._open = max(*times_ps, 1), None
        self.tree.clear()
        for at, layer in enumerate(run.partition.layers):
            self.tree.addTopLevelItem(
                self._item(layer.name, run.layer_slots[at][0], times_ps[at], result.layer_bound(at))
            )

    def _follow_cursor(self) -> None:
        """Only the layer at the cursor is open."""
        assert self.state.result
        result, index = self.state.result, self.state.slot_index
        layer = result.run.slots[index].layer
        item, slots = self.tree.topLevelItem(layer), result.run.layer_slots[layer]
        assert item
        if item is not self._open:
            if self._open:
                self._open.setExpanded(False)
            if not item.childCount():
                stages = [result.run.slots[at].stage for at in slots]
                for at, stage in zip(slots, stages, strict=True):
                    item.addChild(self._item(stage.work.name, at, stage.duration_ps, result.totals[stage].bound))
            item.setExpanded(True)
            self.tree.scrollToItem(item.child(item.childCount() - 1) or item)
            self.tree.scrollToItem(item)
            self._open = item
        self.tree.setCurrentItem(item.child(index - slots[0]) or item)
