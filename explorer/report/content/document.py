"""What a report says, apart from how it is laid out. `html_page` and `pdf_pages` each take one of these."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter

WIDTH_PX = 820  # of every figure; a page scales it to fit
SIMULATED = "These results are simulated, not measured."
_FIGURE = re.compile(r"[≈$−-]? ?\d")
Paint = Callable[[QPainter, QRectF], None]


class Paragraph(NamedTuple):
    text: str
    role: str = "plain"  # or note, warning, or code, whose lines are kept


class Illustration(NamedTuple):
    caption: str
    height_px: int
    paint: Paint
    timeline: Mapping[str, Any] | None = None  # what a browser draws in its place, to zoom and pan


class TableCell(NamedTuple):
    text: str
    value: float | None = None  # to sort by; a column of these is aligned to the right
    colour: QColor | None = None  # of a dot before the text


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[TableCell]]
    total: Sequence[TableCell] = ()

    @property
    def is_numeric(self) -> list[bool]:
        return [any(row[at].value is not None for row in self.rows) for at in range(len(self.headers))]

    @property
    def is_sortable(self) -> list[bool]:
        """Not a column of figures that have no values: sorted as text, 900 GB/s would rank above 10 TB/s."""
        return [
            is_numeric or sum(bool(_FIGURE.match(row[at].text)) for row in self.rows) < 2
            for at, is_numeric in enumerate(self.is_numeric)
        ]


Block = Paragraph | Illustration | Table


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


class Verdict(NamedTuple):
    heading: str
    sentence: str
    colour: QColor


class Document(NamedTuple):
    title: str
    conditions: Sequence[str]  # the lines under the title
    verdict: Verdict
    headline: Sequence[tuple[str, str]]  # a name and a figure
    sections: Sequence[Section]
