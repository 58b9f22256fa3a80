"""The newest job under way, how far it has come, and a button to cancel it."""

import time

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QWidget

from explorer.gui.jobs.background import Background
from explorer.gui.widgets.style import button, label, row

_TICK_MS = 200  # work that ends sooner is never shown


class JobProgress(QWidget):
    def __init__(self, background: Background) -> None:
        super().__init__()
        self._background = background
        self.text = label(role="muted")
        self.bar = QProgressBar(textVisible=False)
        self.text.setMaximumWidth(230)
        self.bar.setAccessibleName("Progress")
        self.bar.setFixedSize(70, 6)
        self.cancel = button("Cancel", background.cancel_newest, "quiet", "Cancel (Ctrl+.)")
        row(self, self.text, self.bar, self.cancel, margins=(6, 0), spacing=8)
        self.hide()
        self._ticks = QTimer(self, interval=_TICK_MS)
        self._ticks.timeout.connect(self._refresh)
        background.jobs_changed.connect(self._follow_jobs)

    def _follow_jobs(self) -> None:
        if self._background.jobs:
            self._ticks.start()
        else:
            self._ticks.stop()
            self.hide()

    def _refresh(self) -> None:
        job = self._background.jobs[-1]
        self.text.setText(f"{job.title}… {time.monotonic() - job.started_s:.0f} s")
        self.bar.setMaximum(0 if job.fraction is None else 100)
        self.bar.setValue(round(100 * (job.fraction or 0)))
        self.show()
