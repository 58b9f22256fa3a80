"""The tours on offer."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QFrame, QWidget

from explorer.gui.widgets.style import ScrollingPanel, button, column, label, panel, row
from explorer.tours.tour import Tour, shipped_tours


class ToursPanel(QWidget):
    def __init__(self, start: Callable[[Tour], None]) -> None:
        super().__init__()
        tours = shipped_tours()
        body = panel()
        self.buttons = {name: button(tour.title, partial(start, tour), "link") for name, tour in tours.items()}
        layout = column(body, margins=(12, 4))
        for name, tour in tours.items():
            self.buttons[name].setMinimumWidth(1)
            layout.addWidget(self.buttons[name])
            layout.addWidget(label(tour.about, "muted", wraps=True))
            layout.addSpacing(6)
        layout.addStretch(1)
        column(self, ScrollingPanel(body=body))


class TourOffer(QFrame):
    """One line at the first start."""

    def __init__(self, show_tours: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("tour")
        text = label(f"New here? {len(shipped_tours())} short tours show how these chips work, on live runs.")
        self.accept = button("See the tours", show_tours, "link")
        dismiss = button("Dismiss", self.hide, "quiet")
        self.accept.clicked.connect(self.hide)
        row(self, text, self.accept, None, dismiss, margins=(14, 1), spacing=10)
        self.hide()
