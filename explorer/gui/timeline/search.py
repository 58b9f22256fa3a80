"""The field at the timeline's foot that finds operators and tensors."""

import numpy as np
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from explorer.analysis.trace.ranges import search_operators
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.style import label, row

_OWN_KEYS = (Qt.Key.Key_Escape, Qt.Key.Key_Return, Qt.Key.Key_Enter)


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
        """To the next match in order of start, or the one before; past the end, round to the other."""
        if not (self.state.result and len(self.matches)):
            return
        ranks = self.state.result.run.timeline.start_ranks
        current = ranks[self.state.cursor.operator_id]
        if direction > 0:
            at = np.searchsorted(ranks[self.matches], current, "right")
        else:
            at = np.searchsorted(ranks[self.matches], current, "left") - 1
        self.state.cursor.go_to_operator(int(self.matches[at % len(self.matches)]))

    def _close(self) -> None:
        if parent := self.parentWidget():
            parent.setFocus()
        self.hide()
        self.field.clear()
        self.changed.emit()

    def eventFilter(self, watched: object, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent) or event.key() not in _OWN_KEYS:
            return False
        event.accept()  # before the window's shortcuts can take it
        if event.type() != QEvent.Type.KeyPress:
            return True
        if event.key() == Qt.Key.Key_Escape:
            self._close()
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.step(-1)
        else:
            self.step(1)
        return True
