"""The `?` sheet, which lists the menus' keys and the gestures."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from explorer.gui.widgets.style import facts_html, label, row

Keys = list[tuple[str, str]]  # the keys or the gesture, and what they do

_GESTURES = [
    ("Tab", "Next control; Space and arrows work it"),
    ("Ctrl+wheel", "Zoom the chip or the timeline"),
    ("Drag", "Pan the chip; select a range of time"),
    ("Shift+drag", "Pan the timeline"),
    ("Click", "Select a part, a task or a tensor"),
    ("Double-click", "Zoom to a part or an operator"),
]
# Shared out so that the columns are about equally long.
_COLUMNS = (("File", "Edit", "Play", "Help"), ("View", "Tours"), ("Panels", "Decide", "Gestures"))


def show_key_sheet(window: QWidget, keys_by_menu: dict[str, Keys]) -> None:
    sections = keys_by_menu | {"Gestures": _GESTURES}
    sheet = QDialog(window)
    sheet.setObjectName("keys")
    sheet.setWindowTitle("Keys and gestures")
    layout = row(sheet, margins=(20, 14), spacing=26)
    for titles in _COLUMNS:
        tables = [f"<p>{facts_html(title, sections[title])}</p>" for title in titles]
        text = label("".join(tables))
        text.setTextFormat(Qt.TextFormat.RichText)
        layout.addWidget(text, alignment=Qt.AlignmentFlag.AlignTop)
    sheet.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    sheet.open()
