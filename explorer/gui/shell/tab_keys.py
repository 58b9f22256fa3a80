"""Space and the arrows play and step, except in a control that was reached with Tab: there they work the control."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QAbstractButton, QAbstractItemView, QComboBox, QTabBar, QWidget

_KEY = Qt.Key
_LIST_KEYS = (_KEY.Key_Space, _KEY.Key_Up, _KEY.Key_Down, _KEY.Key_Home, _KEY.Key_PageUp, _KEY.Key_PageDown)
_OWN_KEYS = {
    QAbstractButton: (_KEY.Key_Space,),
    QComboBox: _LIST_KEYS,
    QAbstractItemView: _LIST_KEYS,
    QTabBar: (_KEY.Key_Left, _KEY.Key_Right),
}


class TabKeys(QObject):
    def lend_to(self, control: QWidget | None) -> None:
        if control:
            control.installEventFilter(self)

    def eventFilter(self, control: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            if any(isinstance(control, kind) and event.key() in keys for kind, keys in _OWN_KEYS.items()):
                event.accept()
                return True
        elif isinstance(event, QFocusEvent) and event.lostFocus() and event.reason() != Qt.FocusReason.PopupFocusReason:
            control.removeEventFilter(self)
        return False
