"""Paint a row of the layer list: a name, a bar and a time, in the colour of what limits it."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import (
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
)

from explorer.drawing import theme
from explorer.drawing.shapes import RIGHT, draw_box, draw_text, text_width
from explorer.units.display import format_time

ROW = Qt.ItemDataRole.UserRole  # (first slot, time, bound, share of the longest layer, layers folded into the row)
_TIME_PX = 56
_ROW_PX = 25


class RowDelegate(QStyledItemDelegate):
    def __init__(self, tree: QTreeWidget) -> None:
        super().__init__(tree)
        self._tree = tree

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        return QSize(120, _ROW_PX)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        _, time_ps, bound, share, count = index.data(ROW)
        box = QRectF(option.rect).adjusted(6, 0, -4, 0)
        is_operator = index.parent().isValid()
        is_open = self._tree.isExpanded(index)
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(option.rect, theme.PANEL)
        if is_selected:
            draw_box(painter, box, theme.SELECTED, 5)
        bar_px = min(max(box.width() - 230, 22), 90)
        bar_x = box.right() - _TIME_PX - 6 - bar_px
        if not is_operator:
            draw_text(painter, box.adjusted(5, 0, 0, 0), "▾" if is_open else "▸" if count == 1 else "≡", theme.MUTED)
        left = box.left() + (26 if is_operator else 20)
        colour = theme.TEXT if is_operator or is_open or is_selected else theme.MUTED
        name = index.data()
        time = format_time(time_ps)
        if count > 1:
            time = f"{count} × {time}"
        # A long name, or a count, takes the bar's place.
        name_end = box.right() - text_width(time, 11) - 10
        has_bar = left + text_width(name, 13) + 4 < bar_x and count == 1
        name_box = QRectF(left, box.top(), name_end - left, box.height())
        draw_text(painter, name_box, name, colour, 13 if text_width(name, 13) <= name_box.width() else 11)
        bar = QRectF(bar_x, box.center().y() - 4, max(bar_px * share, 3), 8)
        if has_bar:
            draw_box(painter, bar, theme.mix(theme.PANEL, theme.BOUND[bound], 1 if is_operator else 0.55), 2.5)
        draw_text(painter, box.adjusted(0, 0, -5, 0), time, theme.MUTED if has_bar else theme.BOUND[bound], 11, RIGHT)
