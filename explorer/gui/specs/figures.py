"""The chip's figures, each marked published, derived, fitted or estimated. A click or Enter edits one."""

import re
from collections.abc import Callable, Collection

from PySide6.QtCore import QAbstractItemModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import (
    QHeaderView,
    QLineEdit,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from explorer.analysis.metrics.specs import chip_totals
from explorer.decisions.spelling import spell
from explorer.drawing import theme
from explorer.drawing.shapes import font
from explorer.gui.widgets.style import facts_html
from explorer.hardware.chip import Chip
from explorer.hardware.spec.keys import KEYS, SECTION_TITLES, section_of
from explorer.hardware.spec.kinds import Number

Index = QModelIndex | QPersistentModelIndex
_KEY = Qt.ItemDataRole.UserRole
_TYPED = Qt.ItemDataRole.UserRole + 1
_WITH_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


def plain_tree(name: str, *widths_px: int) -> QTreeWidget:
    """The first column takes the room that the others leave."""
    tree = QTreeWidget()
    tree.setAccessibleName(name)
    tree.setColumnCount(1 + len(widths_px))
    tree.setHeaderHidden(True)
    tree.setIndentation(0)
    tree.setItemsExpandable(False)
    tree.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    tree.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
    tree.setStyleSheet("font-size: 12px;")
    tree.header().setStretchLastSection(False)
    tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    for at, width_px in enumerate(widths_px, start=1):
        tree.header().resizeSection(at, width_px)
    return tree


def add_section(tree: QTreeWidget, title: str) -> QTreeWidgetItem:
    section = QTreeWidgetItem(tree, [title])
    section.setFont(0, font(12, bold=True))
    section.setFirstColumnSpanned(True)
    section.setExpanded(True)
    return section


def add_row(section: QTreeWidgetItem, cells: list[str], tip: str) -> QTreeWidgetItem:
    item = QTreeWidgetItem(section, cells)
    item.setForeground(0, theme.MUTED)
    for at in range(len(cells)):
        item.setToolTip(at, tip)
    return item


class _Editing(QStyledItemDelegate):
    """Hands on what was typed. The row changes only when the changed run arrives."""

    def __init__(self, parent: QWidget, edit: Callable[[str, str], object]) -> None:
        super().__init__(parent)
        self._edit = edit

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: Index) -> QWidget:
        editor = QLineEdit(parent, placeholderText="as in its file")
        editor.setAcceptDrops(False)
        editor.setAccessibleName(index.data(_KEY))
        return editor

    def setEditorData(self, editor: QWidget, index: Index) -> None:
        assert isinstance(editor, QLineEdit)
        editor.setText(index.data(_TYPED))

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: Index) -> None:
        assert isinstance(editor, QLineEdit)
        key = index.data(_KEY)
        text = editor.text().strip()
        if isinstance(KEYS[key].kind, Number) and _WITH_THOUSANDS.fullmatch(text):
            text = text.replace(",", "")  # as the panel shows it
        if editor.isModified() and text != index.data(_TYPED):
            editor.setModified(False)
            self._edit(key, text)


class FigureList:
    def __init__(self, edit: Callable[[str, str], object]) -> None:
        self.tree = plain_tree("Specs", 116, 68)
        self.rows = dict[str, QTreeWidgetItem]()
        self.tree.setItemDelegate(_Editing(self.tree, edit))
        for signal in (self.tree.itemClicked, self.tree.itemActivated):
            signal.connect(self._open)

    def _open(self, item: QTreeWidgetItem) -> None:
        if item.data(1, _KEY) and not self.tree.isPersistentEditorOpen(item, 1):
            self.tree.editItem(item, 1)

    def show_chip(self, chip: Chip, changed: Collection[str]) -> None:
        tree = self.tree
        scrolled = self.tree.verticalScrollBar().value()
        current = tree.currentIndex().siblingAtColumn(1).data(_KEY)
        tree.clear()
        self.rows = {}
        sections = {"": add_section(tree, SECTION_TITLES[""])}
        for name, text, status, source in chip_totals(chip):
            tip = facts_html(f"{name}: {text}", [(status.capitalize(), source), ("", "It follows the figures below.")])
            add_row(sections[""], [name, text, status], tip).setForeground(2, theme.STATUS[status])
        for figure in chip.listed_figures():
            name = section_of(figure.key)
            key = KEYS[figure.key]
            if name not in sections:
                sections[name] = add_section(tree, SECTION_TITLES[name])
            facts = [("", key.about), ("Key", figure.key), (figure.status.capitalize(), figure.source)]
            tip = facts_html(f"{key.title}: {figure.text}", facts)
            item = add_row(sections[name], [key.title, figure.text, figure.status], tip)
            self.rows[figure.key] = item
            item.setForeground(2, theme.STATUS[figure.status])
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            item.setData(1, _KEY, figure.key)
            item.setData(1, _TYPED, spell(key.kind, figure.value, 4))
            if figure.key in changed:
                item.setForeground(1, theme.ACCENT)
                item.setFont(1, font(12, bold=True))
        if current in self.rows:
            tree.setCurrentItem(self.rows[current])
        tree.doItemsLayout()
        tree.verticalScrollBar().setValue(scrolled)
