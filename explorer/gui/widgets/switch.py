"""A row of small tabs inside a panel."""

from collections.abc import Iterable

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QTabBar


class Switch(QTabBar):
    def __init__(self, name: str, titles: Iterable[str]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setDrawBase(False)
        self.setExpanding(False)
        self.setUsesScrollButtons(False)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setStyleSheet("QTabBar::tab { padding: 2px 4px 3px; margin: 0 8px 0 0; font-size: 12px; }")
        for title in titles:
            self.addTab(title)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            event.setAccepted(event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right))  # rather than step the run
            return True
        return super().event(event)
