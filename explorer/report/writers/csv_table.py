"""Rows as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from explorer.units.display import printable


def _cell(value: object) -> object:
    text = ", ".join(value) if isinstance(value, list) else value
    if not isinstance(text, str):
        return text
    text = text if text.isprintable() else printable(text)
    # A spreadsheet would run a name that starts like a formula; where lists part at semicolons, after one too.
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(("=", "+", "-", "@")) else part for part in text.split(";")
    )


def csv_bytes(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows(map(_cell, row) for row in (headers, *rows))
    return text.getvalue().encode()
