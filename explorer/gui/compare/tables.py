"""A comparison's figures, its layers with their causes, and its costs."""

from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QTabWidget, QTreeWidget, QTreeWidgetItem

from explorer.decisions.compare.rows import TextRows, figure_rows, layer_rows
from explorer.decisions.compare.sides import MOST_SIDES
from explorer.decisions.cost.prices import PRICES
from explorer.drawing import theme
from explorer.drawing.captions import cause_colour
from explorer.gui.panels.cost import CostSheet, with_price
from explorer.gui.state.compare_state import CompareState
from explorer.gui.widgets.style import facts_html

_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def _table(name: str) -> QTreeWidget:
    table = QTreeWidget()
    table.setAccessibleName(name)
    table.setIndentation(0)
    table.setUniformRowHeights(True)
    table.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    table.setStyleSheet("* { font-size: 12px; } QTreeView::item { padding: 2px 3px; }")
    table.header().setStretchLastSection(False)
    table.header().setTextElideMode(Qt.TextElideMode.ElideRight)
    return table


def _fill(table: QTreeWidget, headers: list[str], rows: TextRows, stretching: range) -> list[QTreeWidgetItem]:
    scrolled = table.verticalScrollBar().value()
    table.clear()
    table.setColumnCount(len(headers))
    table.setHeaderLabels(headers)
    items = [table.headerItem(), *(QTreeWidgetItem(table, texts) for texts in rows)]
    for at in range(len(headers)):
        mode = QHeaderView.ResizeMode.Stretch if at in stretching else QHeaderView.ResizeMode.ResizeToContents
        table.header().setSectionResizeMode(at, mode)
        for item in items:
            item.setToolTip(at, facts_html(item.text(0), [(headers[at], item.text(at))]) if at else "")
            if at:
                item.setTextAlignment(at, _RIGHT)
    table.doItemsLayout()
    table.verticalScrollBar().setValue(scrolled)
    return items[1:]


class CompareTables(QTabWidget):
    def __init__(self, sides: CompareState) -> None:
        super().__init__()
        self._sides = sides
        self.setDocumentMode(True)
        self.tabBar().setDrawBase(False)
        self.tabBar().setAccessibleName("Tables")
        self.figures = _table("Figures of the sides")
        self.layers = _table("Differences by layer")
        self.cost = CostSheet(MOST_SIDES, self._edit_price)
        for title, page in (("Figures", self.figures), ("Layers", self.layers), ("Cost", self.cost)):
            self.addTab(page, title)
        self.layers.itemClicked.connect(lambda item: sides.go_to_layer(item.text(0)))
        self.layers.itemActivated.connect(lambda item: sides.go_to_layer(item.text(0)))
        self._layer_items: dict[str, QTreeWidgetItem] = {}
        sides.changed.connect(self._refresh)
        sides.explorer.look.theme_changed.connect(self._refresh)
        sides.moved.connect(self._follow)

    def bring_up(self, title: str) -> None:
        self.setCurrentIndex([self.tabText(at) for at in range(self.count())].index(title))

    def _edit_price(self, at: int, name: str, text: str) -> None:
        """The terms of the data centre are the same for every side."""
        only = at if PRICES[name].usual is None else None
        self._sides.change_sides(lambda side: replace(side, prices=with_price(side.prices, name, text)), only)

    def _refresh(self) -> None:
        if not self._sides.compared:
            return
        value = self._sides.compared.value
        labels = [run["label"] for run in value["runs"]]
        for item in _fill(self.figures, ["", *labels], figure_rows(value), range(1, len(labels) + 1)):
            item.setForeground(0, theme.MUTED)
        rows = layer_rows(value, value["layers"])
        # The slowest side's time is coloured, so the cause needs no name beside it.
        short = [[*texts[:-2], layer["cause_text"]] for texts, layer in zip(rows, value["layers"], strict=True)]
        if len(labels) < 3:
            short = [[*texts[:-1], layer["cause_text"]] for texts, layer in zip(rows, value["layers"], strict=True)]
        headers = ["Layer", *labels, *["Gap"] * (len(labels) < 3), "Main cause"]
        items = _fill(self.layers, headers, short, range(1, len(labels) + 1))
        for item, layer, texts in zip(items, value["layers"], rows, strict=True):
            if cause := layer["cause"]:
                for at in (layer["slowest"] + 1, len(headers) - 1):
                    item.setForeground(at, cause_colour(cause))
                    item.setToolTip(at, facts_html(texts[0], [("Gap", texts[-2]), ("Main cause", texts[-1])]))
        self._layer_items = {item.text(0): item for item in items}
        self.cost.show_runs(value["runs"])
        self._follow()

    def _follow(self) -> None:
        lap = self._sides.lap
        if lap and (item := self._layer_items.get(lap.name)) and item is not self.layers.currentItem():
            self.layers.setCurrentItem(item)
