"""The one error that users see, and the words for any other."""

import difflib
import sys
from collections.abc import Iterable


class InputError(Exception):
    """Bad input, or a run that cannot be made. Reads as `file, line 3, key: cause. Remedy.`"""

    def __init__(
        self, cause: str, remedy: str = "", *, source: str = "", line: int | None = None, key: str = ""
    ) -> None:
        line_words = f"line {line}" if line else ""
        place = ", ".join(part for part in (source, line_words, key) if part)
        message = f"{place}: {cause}" if place else cause
        super().__init__(f"{_sentence(message)} {remedy}".strip())


def _sentence(text: str) -> str:
    return text if text.endswith("?") else f"{text.rstrip('.')}."


def refusal(problem: ValueError | str, *, source: str = "", line: int | None = None, key: str = "") -> InputError:
    """Readers of single values know no place, and say "cause; remedy"."""
    cause, _, remedy = str(problem).partition("; ")
    if remedy:
        remedy = _sentence(remedy[0].upper() + remedy[1:])
    return InputError(cause, remedy, source=source, line=line, key=key)


def describe_fault(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "This computer has too little memory for that. Try fewer tiles, or a smaller model."
    return f"Chip Explorer failed, which is a fault of its own ({repr(error)[:200]})."


def report_fault(error: Exception) -> str:
    """Pass on an error that a worker caught, so that the window can show its details. Returns what to say."""
    sys.excepthook(type(error), error, error.__traceback__)
    return describe_fault(error)


def suggestion(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Return "Did you mean …?" for a near miss, or nothing."""
    close = difflib.get_close_matches(word[:200].lower(), list(known), n=1, cutoff=likeness)
    return f"Did you mean {close[0]}?" if close else ""
