"""A heading in the colour of a limit, over the words that explain it."""

from PySide6.QtWidgets import QFrame

from explorer.drawing.captions import cause_colour
from explorer.gui.widgets.style import column, label
from explorer.units.display import unbroken


class VerdictCard(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("card")
        self.heading = label(role="heading", wraps=True)
        self.sentence = label(wraps=True)
        column(self, self.heading, self.sentence, margins=(11, 8), spacing=3)

    def show_verdict(self, limit: str, heading: str, sentence: str) -> None:
        self.heading.setText(heading)
        self.sentence.setText(unbroken(sentence))
        self.setAccessibleName(f"{heading}. {sentence}")
        colour = cause_colour(limit).name()
        sheet = f"#card {{ border: 0; border-left: 3px solid {colour}; border-radius: 3px; }}"
        if sheet != self.styleSheet():
            self.setStyleSheet(sheet)
            self.heading.setStyleSheet(f"color: {colour};")
