"""Work out a verdict, its what-ifs and its flip points off the GUI thread, handing each over as it arrives."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from PySide6.QtCore import QObject, Signal

from explorer.analysis.bottleneck.what_if import Flip, Gain, flip_point, what_would_help
from explorer.analysis.bottleneck.why import Explanation, explain
from explorer.analysis.result import Result
from explorer.errors import report_fault
from explorer.runtime.cancellation import Cancellation, Cancelled

MOST_FLIPS = 3


@dataclass
class Findings:
    """All that is known so far of one scope."""

    explanation: Explanation | None = None
    gains: dict[str, Gain] = field(default_factory=dict)
    flips: dict[str, Flip] = field(default_factory=dict)
    has_all_gains: bool = False
    is_complete: bool = False
    failure: str = ""


class WhyWorker(QObject):
    _arrived = Signal(object)  # carries a function to call on the GUI thread

    def __init__(self, parent: QObject, changed: Callable[[], None]) -> None:
        super().__init__(parent)
        self.is_busy = False
        self._changed = changed
        self._latest = Cancellation()
        self._thread: ThreadPoolExecutor | None = None
        self._arrived.connect(self._deliver)

    def _deliver(self, action: Callable[[], None]) -> None:
        action()

    def start(self, findings: Findings, result: Result, scope: str, operator_id: int, simulates: bool) -> None:
        self.cancel()
        self._latest = Cancellation()
        self.is_busy = True
        self._thread = self._thread or ThreadPoolExecutor(1, "why")
        self._thread.submit(self._find, findings, result, scope, operator_id, simulates, self._latest)

    def cancel(self) -> None:
        self._latest.cancel()
        self.is_busy = False

    def shut_down(self) -> None:
        """Wait for the thread to end. A later start makes another."""
        self.cancel()
        if self._thread:
            self._thread.shutdown(cancel_futures=True)
            self._thread = None

    def _take(self, findings: Findings, news: dict[str, object], is_last: bool, cancellation: Cancellation) -> None:
        if not cancellation.is_set:
            vars(findings).update(news)
            self.is_busy = not is_last
            self._changed()

    def _find(
        self, findings: Findings, result: Result, scope: str, index: int, simulates: bool, cancellation: Cancellation
    ) -> None:
        def tell(is_last: bool = False, **news: object) -> None:
            if not cancellation.is_set:
                self._arrived.emit(partial(self._take, findings, news, is_last, cancellation))

        try:
            tell(not simulates, explanation=(found := explain(result, scope, index, cancellation)))
            if not simulates:
                return
            gains = findings.gains
            flips = findings.flips
            for gain in () if findings.has_all_gains else what_would_help(result, scope, index, cancellation):
                tell(gains=(gains := gains | {gain.name: gain}))
            tell(has_all_gains=True)
            for key in [figure.key for figure in found.estimates[:MOST_FLIPS] if figure.key not in flips]:
                tell(flips=(flips := flips | {key: flip_point(result, key, scope, index, cancellation)}))
            tell(True, is_complete=True)
        except Cancelled:
            pass
        except Exception as error:
            tell(True, is_complete=True, failure=report_fault(error))
