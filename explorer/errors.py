"""The one error that users see."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input, or a run that cannot be made. Reads as `file, line 3, key: cause. Remedy.`"""

    def __init__(
        self, cause: str, remedy: str = "", *, source: str = "", line: int | None = None, key: str = ""
    ) -> None:
        place = ", ".join(part for part in (source, f"line {line}" if line else "", key) if part)
        message = f"{place}: {cause}" if place else cause
        super().__init__(f"{message.rstrip('.')}. {remedy}".strip())


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return "Did you mean …?" for a near miss, or nothing."""
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f"Did you mean {close[0]}?" if close else ""
