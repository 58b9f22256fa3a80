"""What the window says to the user, and what it asks. Knows no Qt."""

from explorer.gui.state.event import Event
from explorer.gui.state.questions import Question


class Messages:
    def __init__(self) -> None:
        self.text = ""  # in the banner
        self.is_error = False
        self.question: Question | None = None  # the latest
        self.changed = Event()
        self.asked = Event()

    def tell(self, text: str, is_error: bool = False) -> None:
        self.text = text
        self.is_error = is_error
        self.changed.emit()

    def add_warnings(self, warnings: list[str]) -> None:
        """Above whatever is being said already."""
        if warnings:
            self.tell("\n".join([*warnings, self.text]).strip(), self.is_error)

    def ask(self, question: Question) -> None:
        self.question = question
        self.asked.emit()
