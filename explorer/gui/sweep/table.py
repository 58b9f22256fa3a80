"""A sweep's points as a table, which fills in as they arrive."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from explorer.decisions.sweep.definition import Point, Sweep
from explorer.decisions.sweep.picks import tabulate
from explorer.drawing import theme
from explorer.gui.widgets.style import facts_html


class PointTable(QTreeWidget):
    def __init__(self, chosen: Callable[[int], object]) -> None:
        """`chosen` gets the number of the point that is clicked."""
        super().__init__()
        self.setAccessibleName("Points")
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setHeaderHidden(True)
        self.setStyleSheet("* { font-size: 12px; } QTreeView::item { padding: 3px 8px 3px 0; }")
        for signal in (self.itemClicked, self.itemActivated):
            signal.connect(lambda item: chosen(self.indexOfTopLevelItem(item)))

    def add_new_points(self, sweep: Sweep, points: Sequence[Point]) -> None:
        first = self.topLevelItemCount()
        headers, rows = tabulate(sweep, points, first)
        last = len(headers) - 1
        self.setColumnCount(len(headers))
        self.setHeaderLabels(headers)
        self.setHeaderHidden(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(last, QHeaderView.ResizeMode.Stretch)
        for point, cells in zip(points[first:], rows, strict=True):
            item = QTreeWidgetItem(self, cells)
            item.setForeground(last, theme.ERROR if point.error else theme.MUTED)
            item.setToolTip(last, facts_html(sweep.describe(point.place), [("", cells[last])]))
