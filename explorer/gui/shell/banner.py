"""Errors, warnings and notices, above the views and out of the way of the run."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from explorer.drawing import theme
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.style import button, label, row

_LONGEST_TEXT = 900  # characters: about five lines, after which the banner would crowd out the views


class Banner(QFrame):
    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self.setObjectName("banner")
        self.text = label(wraps=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.text.setMinimumWidth(1)
        self.text.setAccessibleName("Message")
        dismiss = button("Dismiss", lambda: state.messages.tell(""), "quiet")
        row(self, self.text, dismiss, margins=(14, 4), spacing=8).setStretchFactor(self.text, 1)
        self.hide()
        state.messages.changed.connect(self._refresh)
        state.look.theme_changed.connect(self._refresh)

    def _refresh(self) -> None:
        message = self.state.messages.text
        colour = theme.ERROR if self.state.messages.is_error else theme.WARNING
        tint = theme.mix(theme.PANEL, colour, 0.16).name()
        self.setStyleSheet(f"#banner {{ background: {tint}; border-left: 4px solid {colour.name()}; }}")
        self.text.setText(message if len(message) <= _LONGEST_TEXT else f"{message[:_LONGEST_TEXT]}…")
        self.setVisible(bool(message))
