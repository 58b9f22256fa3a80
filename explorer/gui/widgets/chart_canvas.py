"""A chart in the window. Until it is first in sight it builds nothing, and pyqtgraph is not loaded."""

from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QKeyEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy

from explorer.gui.state.explorer_state import ExplorerState
from explorer.gui.widgets.canvas import Canvas
from explorer.gui.widgets.style import column

if TYPE_CHECKING:
    from explorer.drawing.charts.chart import Chart

_GESTURES = "Drag or Ctrl+wheel to zoom, Shift+drag to pan, double-click to show all"


class ChartCanvas(Canvas):
    """A subclass gives `chart` a plot, and says what lies at a position and what a click there does."""

    def __init__(self, state: ExplorerState, name: str) -> None:
        super().__init__(state, name)
        self._layout = column(self)

    @cached_property
    def chart(self) -> "Chart":
        from explorer.drawing.charts.chart import Chart

        chart = Chart(self)
        chart.setAccessibleName(self.accessibleName())
        # A graphics view asks for the size that it has, so a scrolling panel would let it grow but never shrink.
        chart.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        chart.clicked.connect(self.click_at)
        chart.double_clicked.connect(self.show_whole)
        self.state.look.theme_changed.connect(chart.redraw)
        self._layout.addWidget(chart)
        self.prepare(chart)
        chart.show()
        self._layout.activate()
        return chart

    def prepare(self, chart: "Chart") -> None:
        """Called once, when the chart has been made."""

    def describe(self, at: QPointF) -> str:
        raise NotImplementedError

    def click_at(self, at: QPointF) -> None:
        """A click in the plot, as opposed to a drag."""

    def show_whole(self) -> None:
        self.chart.show_whole()

    def tooltip_at(self, at: QPointF) -> str:
        return self.describe(at) or (_GESTURES if self.chart.is_in_plot(at) else "")

    def showEvent(self, event: QShowEvent) -> None:
        self.chart.redraw()

    def takes_key(self, event: QKeyEvent) -> bool:
        """Whether a key is this view's, ahead of the window's shortcuts."""
        return event.key() == Qt.Key.Key_F and self.chart.is_zoomed

    def event(self, event: QEvent) -> bool:
        is_shortcut = event.type() == QEvent.Type.ShortcutOverride
        if is_shortcut and isinstance(event, QKeyEvent) and not event.modifiers() and self.takes_key(event):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_F:
            self.show_whole()
        else:
            super().keyPressEvent(event)
