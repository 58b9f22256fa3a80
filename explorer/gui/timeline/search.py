"""The field at the timeline's foot that finds operators and tensors."""

import numpy as np
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from explorer.analysis.trace.ranges import search_operators
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.style import label, row


class TimelineSearch(QWidget):
    """Enter goes to the next match, Shift+Enter to the one before, and Esc closes it."""

    changed = Signal()

    def __init__(self, state: ExplorerState, parent: QWidget) -> None:
        super().__init__(parent)
        self.state = state
        self.matches = np.zeros(0, np.int64)
        self.field = QLineEdit(placeholderText="Find an operator or a tensor")
        self.count = label(role="caption")
        self.field.setObjectName("search")
        self.field.setAccessibleName("Search the timeline")
        self.field.setFixedWidth(190)
        self.count.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        row(self, self.count, self.field, spacing=6)
        self.resize(290, 19)
        self.hide()
        self.field.installEventFilter(self)
        self.field.textChanged.connect(self._search)
        state.result_changed.connect(self._search)
        state.cursor.operator_changed.connect(self._count)

    def _search(self) -> None:
        if self.state.result:
            self.matches = search_operators(self.state.result, self.field.text())
        self._count()
        self.changed.emit()

    def _count(self) -> None:
        at = np.flatnonzero(self.matches == self.state.cursor.operator_id)
        count = len(self.matches)
        text = f"{at[0] + 1:,} of {count:,}" if len(at) else f"{count:,} found"
        self.count.setText(text if self.field.text().strip() else "")

    def step(self, direction: int) -> None:
        if count := len(self.matches):
            at = np.searchsorted(self.matches, self.state.cursor.operator_id, "right" if direction > 0 else "left")
            self.state.cursor.go_to_operator(int(self.matches[(at - (direction < 0)) % count]))

    def eventFilter(self, watched: object, event: QEvent) -> bool:
        if not (
            isinstance(event, QKeyEvent) and event.key() in (Qt.Key.Key_Escape, Qt.Key.Key_Return, Qt.Key.Key_Enter)
        ):
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress and event.key() != Qt.Key.Key_Escape:
            self.step(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        elif event.type() == QEvent.Type.KeyPress:
            if parent := self.parentWidget():
                parent.setFocus()
            self.hide()
            self.field.clear()
            self.changed.emit()
        return True
