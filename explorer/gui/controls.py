"""The bar of live controls and headline figures."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QPointF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QComboBox, QFrame, QPushButton, QSizePolicy, QWidget

from explorer.analysis.wording import describe_plan, headline
from explorer.drawing import theme
from explorer.errors import InputError
from explorer.gui.chip_list import ChipList
from explorer.gui.state import ExplorerState, with_chip, with_model
from explorer.gui.style import column, facts_html, label, row
from explorer.plan.options import Options
from explorer.quantities import parse_count
from explorer.workload.models import presets

_OPERATORS = ("gemm:2048x2048x2048", "attention:32x8x128", "all_reduce:64MiB")
_ALL_FIGURES_FROM_PX, _WIDEST_FIELD_PX = 1500, 290


class Dropdown(QComboBox):
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.MUTED)
            x, y = self.width() - 6, self.height() / 2
            painter.drawPolygon([QPointF(x - 4, y - 2), QPointF(x + 4, y - 2), QPointF(x, y + 3)])

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # a stray scroll must not start a run


class Field(QFrame):
    """A caption over a list. `chosen` gets an item's value, or what was typed."""

    def __init__(self, caption: str, width_px: int, chosen: Callable[[str], None], editable: bool = False) -> None:
        super().__init__()
        self.setObjectName("field")
        self._chosen, self._width_px, self._shown = chosen, width_px, ""
        self.box = Dropdown()
        self.box.setAccessibleName(caption)
        self.box.setEditable(editable)
        self.box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.box.setMaxVisibleItems(24)
        self.box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.box.setFocusPolicy(Qt.FocusPolicy.StrongFocus if editable else Qt.FocusPolicy.TabFocus)
        self.box.activated.connect(self._commit)
        if editor := self.box.lineEdit():
            self.box.setCompleter(None)  # type: ignore[arg-type]
            editor.editingFinished.connect(self._commit)
        self.caption = label(caption, "caption")
        column(self, self.caption, self.box, margins=(9, 4))
        self.setMinimumWidth(int(width_px * 0.8))

    def sizeHint(self) -> QSize:
        needed_px = self.box.fontMetrics().horizontalAdvance(self.box.currentText()) + 44
        return QSize(min(max(self._width_px, needed_px), _WIDEST_FIELD_PX), super().sizeHint().height())

    def offer(self, items: Sequence[tuple[str, str]], value: str, text: str | None = None) -> None:
        """Items are (text, value)."""
        editor = self.box.lineEdit()
        typed = editor.text() if editor and editor.hasFocus() and editor.isModified() else None
        self.box.clear()
        for shown, data in items:
            self.box.addItem(shown, data)
        self.box.setCurrentIndex(self.box.findData(value))
        self.box.view().setMinimumWidth(self.box.view().sizeHintForColumn(0) + 28)
        if editor:
            editor.setText(text or self.box.currentText() or value)
            editor.setCursorPosition(0)
        self._shown = self.box.currentText()
        self.setToolTip(facts_html(self._shown, []))
        self.setMinimumWidth(
            min(self.sizeHint().width(), int(self._width_px * 1.2)) if editor else int(self._width_px * 0.8)
        )
        self.updateGeometry()
        if editor and typed is not None:
            editor.setText(typed)
            editor.setModified(True)

    def _commit(self) -> None:
        text, index = self.box.currentText().strip(), self.box.currentIndex()
        if editor := self.box.lineEdit():
            editor.setModified(False)
        if text != self._shown or not self.box.isEditable():
            self._shown = text
            self._chosen(self.box.itemData(index) if text == self.box.itemText(index) else text)
        self.box.clearFocus()  # so that Space and the arrows play and step again


def _read_count(text: str, caption: str) -> int:
    try:
        return parse_count(text)
    except ValueError as error:
        raise InputError(str(error), "Type one, such as 8.", key=caption) from None


def _counts(*values: int) -> list[tuple[str, str]]:
    return [(f"{value:,}", str(value)) for value in values]


class Controls(QWidget):
    def __init__(self, state: ExplorerState, chips: ChipList, export: Callable[[], None]) -> None:
        super().__init__()
        self.state, self._chips = state, chips
        self._models: dict[str, str] = {name: name for name in (*presets(), *_OPERATORS)}

        def field(
            caption: str, width_px: int, alter: Callable[[Options, str], Options], editable: bool = False
        ) -> Field:
            return Field(caption, width_px, lambda text: state.change(lambda options: alter(options, text)), editable)

        self.chip = field("Chip", 130, with_chip)
        self.chips = field("Chips", 135, self._with_chips, editable=True)
        self.model = field("Model", 160, with_model, editable=True)
        self.phase = field("Phase", 100, lambda options, text: replace(options, phase=text))
        self.batch = field("Batch", 74, lambda options, text: replace(options, batch=_read_count(text, "Batch")), True)
        self.tokens = field(
            "Tokens", 88, lambda options, text: replace(options, tokens=_read_count(text, "Tokens")), True
        )
        self.dtype = field("Format", 86, lambda options, text: replace(options, dtype=text))
        self.figures = [(label(role="caption"), label(role="figure")) for _ in range(4)]
        self._cards = [QWidget() for _ in self.figures]
        for card, labels in zip(self._cards, self.figures, strict=True):
            column(card, *labels, margins=(10, 0))
        self.export = QPushButton("Export")
        self.export.setProperty("role", "primary")
        self.export.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.export.clicked.connect(export)
        fields = (self.chip, self.chips, self.model, self.phase, self.batch, self.tokens, self.dtype)
        row(self, *fields, None, *self._cards, None, self.export, margins=(12, 6), spacing=7)
        state.status_changed.connect(self._refresh)
        self._refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._cards[-1].setVisible(self.width() >= _ALL_FIGURES_FROM_PX)

    @staticmethod
    def _with_chips(options: Options, text: str) -> Options:
        word = text.split()[0].lower() if text else "auto"
        return replace(
            options, chips=None if word in ("auto", "fewest") else _read_count(word, "Chips"), tp=None, pp=None
        )

    def _refresh(self) -> None:
        state, options = self.state, self.state.options
        for card in self._cards:
            card.setEnabled(not state.is_simulating)
        self.export.setEnabled(state.result is not None)
        if state.result and not state.is_simulating:
            self._models.setdefault(options.model, state.result.run.model.name)
            self._show_run()
        self.chip.offer(self._chips.entries(options.chip), options.chip)
        models = [(name, reference) for reference, name in self._models.items()]
        self.model.offer(models, options.model, self._models.get(options.model, Path(options.model).name))

    def _show_run(self) -> None:
        assert self.state.result
        run, summary = self.state.result.run, self.state.summary
        counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= run.chip.most_chips]
        items = [("Fewest that fit", "auto"), *_counts(*counts)]
        self.chips.offer(items, str(run.options.chips or "auto"), describe_plan(summary))
        self.chips.caption.setText("Chips" if run.options.chips else "Chips: fewest that fit")
        self.phase.offer([(phase.capitalize(), phase) for phase in run.model.phases], run.sizes.phase)
        self.batch.offer(_counts(1, 2, 4, 8, 16, 32, 64, 128, 256), str(run.sizes.batch), f"{run.sizes.batch:,}")
        self.tokens.offer(
            _counts(128, 512, 1024, 2048, 4096, 8192, 32768), str(run.sizes.tokens), f"{run.sizes.tokens:,}"
        )
        self.tokens.setEnabled("tokens_per_s" in summary)
        self.dtype.offer([(dtype.upper(), dtype) for dtype in run.chip.dtypes], run.formats.arithmetic)
        for (caption, figure), (name, text) in zip(self.figures, headline(summary), strict=True):
            caption.setText(name)
            figure.setText(text)
