"""The drop-down lists that the bars of controls are made of."""

from collections.abc import Callable, Iterable, Sequence

from PySide6.QtCore import QPointF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QComboBox, QFrame, QSizePolicy

from explorer.drawing import theme
from explorer.errors import InputError
from explorer.gui.widgets.style import column, facts_html, label
from explorer.units.quantities import parse_count

_WIDEST_FIELD_PX = 290  # beyond this a long name is cut short, so that the other fields keep their room
_NARROWEST_SHARE = 0.8  # of its usual width, to which a field gives way in a narrow window
_FRAME_AND_ARROW_PX = 40
_LIST_PADDING_PX = 28


class Dropdown(QComboBox):
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.MUTED)
            x = self.width() - 6
            y = self.height() / 2
            painter.drawPolygon([QPointF(x - 4, y - 2), QPointF(x + 4, y - 2), QPointF(x, y + 3)])

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # a stray scroll must not start a run


class Field(QFrame):
    """A caption over a list. `chosen` gets an item's value, or what was typed."""

    def __init__(self, caption: str, width_px: int, chosen: Callable[[str], None], editable: bool = False) -> None:
        super().__init__()
        self.setObjectName("field")
        self._chosen = chosen
        self._width_px = width_px
        self._shown = ""
        self.box = Dropdown()
        self.box.setAccessibleName(caption)
        self.box.setEditable(editable)
        self.box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.box.setMaxVisibleItems(24)
        self.box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.box.setFocusPolicy(Qt.FocusPolicy.StrongFocus if editable else Qt.FocusPolicy.TabFocus)
        self.box.activated.connect(self._commit)
        if editor := self.box.lineEdit():
            editor.setAcceptDrops(False)  # it would take a file's name as a move, and the file might be deleted
            self.box.setCompleter(None)  # type: ignore[arg-type]
            editor.editingFinished.connect(self._commit)
        self.caption = label(caption, "caption")
        column(self, self.caption, self.box, margins=(9, 4))
        self.setMinimumWidth(int(width_px * _NARROWEST_SHARE))

    def sizeHint(self) -> QSize:
        needed_px = self.box.fontMetrics().horizontalAdvance(self.box.currentText()) + _FRAME_AND_ARROW_PX
        width_px = min(max(self._width_px, needed_px), _WIDEST_FIELD_PX)
        return QSize(width_px, super().sizeHint().height())

    def offer(self, items: Sequence[tuple[str, str]], value: str, text: str | None = None) -> None:
        """Items are (text, value)."""
        editor = self.box.lineEdit()
        typed = editor.text() if editor and editor.hasFocus() and editor.isModified() else None
        self.box.clear()
        for shown, data in items:
            self.box.addItem(shown, data)
        self.box.setCurrentIndex(self.box.findData(value))
        self.box.view().setMinimumWidth(self.box.view().sizeHintForColumn(0) + _LIST_PADDING_PX)
        if editor:
            editor.setText(text or self.box.currentText() or value)
            editor.setCursorPosition(0)
        self._shown = self.box.currentText()
        self.setToolTip(facts_html(self._shown, []))
        self.updateGeometry()
        if editor and typed is not None:
            editor.setText(typed)
            editor.setModified(True)

    def offer_counts(self, counts: Sequence[int], count: int) -> None:
        """`count` is shown even if it is none of those in the list."""
        self.offer(count_items(*counts), str(count), f"{count:,}")

    def _commit(self) -> None:
        text = self.box.currentText().strip()
        index = self.box.currentIndex()
        if editor := self.box.lineEdit():
            editor.setModified(False)
        if text != self._shown or not self.box.isEditable():
            self._shown = text
            self._chosen(self.box.itemData(index) if text == self.box.itemText(index) else text)
        # So that Space and the arrows play and step again. With no focus at all, the first field would get it.
        if self.window().focusWidget() is self.box:
            self.window().setFocus()


def read_count(text: str, caption: str) -> int:
    try:
        return parse_count(text)
    except ValueError as error:
        raise InputError(str(error), "Type one, such as 8.", key=caption) from None


def read_chips(text: str) -> int | None:
    """None for the fewest that fit. A plan may follow the count, as the field shows it."""
    word = text.split()[0].lower() if text else "auto"
    return None if word in ("auto", "fewest") else read_count(word, "Chips")


def chip_count_items(most_chips: int, also: Iterable[int] = ()) -> list[tuple[str, str]]:
    counts = [count for count in sorted({1, 2, 4, 8, 16, 32, 64, *also}) if count <= most_chips]
    return [("Fewest that fit", "auto"), *count_items(*counts)]


def count_items(*values: int) -> list[tuple[str, str]]:
    return [(f"{value:,}", str(value)) for value in values]
