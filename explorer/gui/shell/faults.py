"""An error that nothing expected shows a dialog with its details, and the window carries on."""

import platform
import sys
import threading
import traceback
from types import TracebackType

import PySide6
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QApplication, QDialog, QPlainTextEdit, QWidget

from explorer.errors import InputError, describe_fault
from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.style import button, column, label, row
from explorer.version import __version__


class FaultDialog(QDialog):
    def __init__(self, details: str, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("An unexpected error")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        text = "Chip Explorer failed, which is a fault of its own. Your study is still open, and you can save it."
        self.details = QPlainTextEdit(details, readOnly=True)
        buttons = QWidget()
        self.details.setAccessibleName("Details of the error")
        self.details.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.copy = button("Copy the details", lambda: QApplication.clipboard().setText(details))
        close = button("Close", self.close)
        close.setDefault(True)
        row(buttons, None, self.copy, close, spacing=8)
        column(self, label(text, wraps=True), self.details, buttons, margins=(20, 14), spacing=12)
        self.resize(720, 400)


class Faults(QObject):
    """From its making on, it takes the errors of every Qt slot, event handler and thread."""

    _refused = Signal(str)
    _failed = Signal(str, str)

    def __init__(self, state: ExplorerState, window: QWidget) -> None:
        super().__init__(window)
        self.state = state
        self._window = window
        self._seen = set[str]()
        # Queued, because the error may come from another thread, or from the middle of painting.
        self._refused.connect(self._refuse, Qt.ConnectionType.QueuedConnection)
        self._failed.connect(self._show, Qt.ConnectionType.QueuedConnection)
        sys.excepthook = self._take
        threading.excepthook = lambda raised: self._take(raised.exc_type, raised.exc_value, raised.exc_traceback)

    def _take(self, kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, InputError):
            self._refused.emit(str(error))
        elif error:
            self._failed.emit(describe_fault(error), "".join(traceback.format_exception(kind, error, trace)))
        traceback.clear_frames(trace)  # a painter that they kept alive would crash Qt

    def _refuse(self, message: str) -> None:
        if message != self.state.messages.text:
            self.state.messages.tell(message, is_error=True)

    def _show(self, message: str, trace: str) -> None:
        """An error that comes with every frame gets one dialog, and from then on the banner."""
        place = "".join(line for line in trace.splitlines() if line.startswith("  File"))
        if self.state.clock.is_playing:
            self.state.clock.set_playing(False)
        if place in self._seen:
            if not self.state.messages.is_error:  # the banner makes the window paint, which may fail again
                self.state.messages.tell(message, is_error=True)
        elif not any(dialog.isVisible() for dialog in self._window.findChildren(FaultDialog)):
            self._seen.add(place)
            versions = f"Python {platform.python_version()}, PySide6 {PySide6.__version__}, {platform.platform()}"
            details = f"Chip Explorer {__version__}, {versions}\n{self.state.requests.options}\n\n{trace}"
            FaultDialog(details, self._window).show()
