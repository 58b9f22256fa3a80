"""A number opens to show how it was reached."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QLabel, QPushButton, QWidget

from explorer.analysis.bottleneck.levers import figure_name
from explorer.drawing import theme
from explorer.gui.widgets.style import column, facts_html, label
from explorer.units.display import unbroken
from explorer.wording.derivations.terms import Derivation

OPENING_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
_WIDTH_PX = 380


def _table(rows: list[list[QLabel]]) -> QWidget:
    table = QWidget()
    grid = QGridLayout(table)
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setHorizontalSpacing(10)
    grid.setVerticalSpacing(3)
    grid.setColumnStretch(0, 1)
    for line, cells in enumerate(rows):
        for at, cell in enumerate(cells):
            if at:
                cell.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            grid.addWidget(cell, line, at)
    return table


class DerivationPopup(QFrame):
    """Esc or a click elsewhere closes it."""

    def __init__(self, anchor: QWidget, derivation: Derivation) -> None:
        super().__init__(anchor.window(), Qt.WindowType.Popup)
        self.derivation = derivation
        self.setObjectName("derivation")
        self.setStyleSheet(
            f"#derivation {{ background: {theme.RAISED.name()}; border: 1px solid {theme.FAINT.name()}; }}"
        )
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setAccessibleName(f"{derivation.title}: {derivation.text}. {derivation.sentence}")
        parts: list[QWidget] = [
            _table([[label(derivation.title, "heading", wraps=True), label(derivation.text, "heading")]]),
            label(unbroken(derivation.sentence), wraps=True),
        ]
        if derivation.terms:
            terms = [[label(term.name, "muted", wraps=True), label(term.text)] for term in derivation.terms]
            parts.append(_table(terms))
        inputs = []
        for figure in derivation.inputs:
            status = label(figure.status, "muted")
            status.setStyleSheet(f"color: {theme.STATUS[figure.status].name()};")
            cells = [label(figure_name(figure.key), "muted", wraps=True), label(figure.text), status]
            for cell in cells:
                cell.setToolTip(facts_html(figure.key, [(figure.status.capitalize(), figure.source)]))
            inputs.append(cells)
        if inputs:
            parts += [label("From the chip file", "heading"), _table(inputs)]
        self._column = column(self, *parts, margins=(14, 12), spacing=8)

    def offer(self, text: str, action: Callable[[], object]) -> None:
        button = QPushButton(text)
        button.setDefault(True)
        button.clicked.connect(self.close)
        button.clicked.connect(lambda: action())
        self._column.addWidget(button)
        button.setFocus()

    def open_below(self, anchor: QWidget) -> None:
        self.ensurePolished()
        self.setFixedSize(_WIDTH_PX, self._column.totalHeightForWidth(_WIDTH_PX))
        room = anchor.screen().availableGeometry()
        corner = anchor.mapToGlobal(QPoint(0, anchor.height() + 4))
        if corner.y() + self.height() > room.bottom():
            corner.setY(corner.y() - anchor.height() - self.height() - 8)
        right = min(room.right(), max(anchor.window().geometry().right(), room.left() + _WIDTH_PX))
        left = max(min(corner.x(), right - _WIDTH_PX), room.left())
        self.move(left, max(corner.y(), room.top()))
        self.show()


def show_derivation(
    anchor: QWidget, derivation: Derivation, action: tuple[str, Callable[[], object]] | None = None
) -> DerivationPopup:
    popup = DerivationPopup(anchor, derivation)
    if action:
        popup.offer(*action)
    popup.open_below(anchor)
    return popup


class _Opener(QObject):
    def __init__(self, widget: QWidget, get_derivation: Callable[[], Derivation | None]) -> None:
        super().__init__(widget)
        self._get_derivation = get_derivation

    def eventFilter(self, widget: QObject, event: QEvent) -> bool:
        kind = event.type()
        is_enter = isinstance(event, QKeyEvent) and event.key() in OPENING_KEYS
        if not isinstance(widget, QWidget):
            return False
        if kind in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            underlined = widget.font()
            underlined.setUnderline(kind == QEvent.Type.FocusIn)
            widget.setFont(underlined)
        if is_enter and kind == QEvent.Type.ShortcutOverride:
            event.accept()
            return True
        is_left_button = isinstance(event, QMouseEvent) and event.button() == Qt.MouseButton.LeftButton
        is_entered = is_enter and kind == QEvent.Type.KeyPress
        is_clicked = is_left_button and kind == QEvent.Type.MouseButtonPress
        if not (is_entered or is_clicked):
            return False
        if derivation := self._get_derivation():
            show_derivation(widget, derivation)
        return True


def make_explainable(widget: QWidget, get_derivation: Callable[[], Derivation | None]) -> None:
    """`get_derivation` may give None while there is no run."""
    widget.setCursor(Qt.CursorShape.PointingHandCursor)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.setAccessibleDescription("Enter shows how this figure was reached")
    widget.installEventFilter(_Opener(widget, get_derivation))
