"""Put the state's questions to the user."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from explorer.gui.state.questions import Question
from explorer.gui.widgets.style import button, column, label, row

_WIDTH_PX = 520


class QuestionDialog(QDialog):
    """Esc, like closing it, is Cancel."""

    def __init__(self, question: Question, parent: QWidget) -> None:
        super().__init__(parent)
        self.question = question
        self.setWindowTitle(question.title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.buttons = {
            name: button(name, partial(self._answer, action), "primary" if name == question.default else "")
            for name, action in question.answers.items()
        }
        self.buttons["Cancel"] = button("Cancel", self.reject)
        self.rejected.connect(lambda: question.cancelled())
        foot = QWidget()
        row(foot, None, *self.buttons.values(), spacing=8)
        text = label(question.text, wraps=True)
        column(self, label(question.title, "title", wraps=True), text, foot, margins=(20, 16), spacing=14)
        self.setFixedWidth(_WIDTH_PX)
        safe = self.buttons[question.default or "Cancel"]
        safe.setDefault(True)
        safe.setFocus()

    def _answer(self, action: Callable[[], object]) -> None:
        self.accept()
        action()
