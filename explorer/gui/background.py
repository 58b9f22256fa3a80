"""Simulate and export off the GUI thread. A newer request cancels the one before it."""

import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from explorer.analysis.result import Result
from explorer.analysis.summary import summarise
from explorer.engine.engine import Cancellation, Cancelled
from explorer.errors import InputError
from explorer.gui.state import ExplorerState
from explorer.plan.options import Options
from explorer.plan.run import simulate
from explorer.report.export import export


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    traceback.print_exception(error)
    return f"Chip Explorer failed, which is a fault of its own ({error!r}). What was open is unchanged."


class Background(QObject):
    _finished = Signal(object)  # carries a function to call on the GUI thread

    def __init__(self, state: ExplorerState, parent: QObject) -> None:
        super().__init__(parent)
        self.state = state
        self._simulations, self._exports = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._latest = Cancellation()
        self._finished.connect(self._deliver)
        state.requested.connect(self._start)

    def _deliver(self, action: Callable[[], None]) -> None:
        action()

    def _start(self) -> None:
        self._latest.cancel()
        self._latest = Cancellation()
        self._simulations.submit(self._simulate, self.state.options, self._latest)

    def _simulate(self, options: Options, cancellation: Cancellation) -> None:
        try:
            result = Result(simulate(options, cancellation))
            summary = summarise(result)
        except Cancelled:
            return
        except Exception as error:
            message = _explain(error)
            self._finished.emit(lambda: None if cancellation.is_set else self.state.fail(message))
        else:
            self._finished.emit(lambda: None if cancellation.is_set else self.state.show(result, summary))

    def export(self, result: Result, path: Path) -> None:
        self.state.tell(f"Exporting {path.name}…")
        self._exports.submit(self._export, result, path)

    def _export(self, result: Result, path: Path) -> None:
        try:
            export(result, path)
        except Exception as error:
            message = _explain(error)
            self._finished.emit(lambda: self.state.tell(message, is_error=True))
        else:
            self._finished.emit(lambda: self.state.tell(f"Exported {path}"))

    def shut_down(self) -> None:
        """Drop any simulation, but let an export finish."""
        self._latest.cancel()
        self._simulations.shutdown(cancel_futures=True)
        self._exports.shutdown()
