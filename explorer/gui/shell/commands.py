"""Every menu entry and key, in one table. The `?` sheet is made from it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QDialog, QMenu, QWidget

from explorer.gui.widgets.style import button, facts_html, label, row
from explorer.study.words import COLOURINGS, PANELS, THEMES, ZOOMS

if TYPE_CHECKING:
    from explorer.gui.shell.window import MainWindow
    from explorer.gui.state.compare_state import CompareState

Item = TypeVar("Item")
_GESTURES = [
    ("Tab", "Next control; Space and arrows work it"),
    ("Ctrl+wheel", "Zoom the chip or the timeline"),
    ("Drag", "Pan the chip; select a range of time"),
    ("Shift+drag", "Pan the timeline"),
    ("Click", "Select a part, a task or a tensor"),
    ("Double-click", "Zoom to a part or an operator"),
]
_SHEET_COLUMNS = (("&File", "&Edit", "&Play", "&Help"), ("&View", "&Tours"), ("Pa&nels", "&Decide"))


class Command(NamedTuple):
    title: str
    keys: tuple[str, ...]
    action: Callable[[], object]


def _after(items: Sequence[Item], item: Item) -> Item:
    return items[(items.index(item) + 1) % len(items)]


def list_commands(window: "MainWindow") -> dict[str, list[Command]]:
    """By menu."""
    state = window.state
    documents = window.documents
    docks = window.docks
    tours = window.tour_bar
    timeline = window.timeline_view

    def either(alone: Callable[[], object], compared: Callable[["CompareState"], object]) -> Callable[[], object]:
        return lambda: compared(window.comparison.sides) if window.is_comparing else alone()

    def show_panel(title: str) -> None:
        window.show_comparison(False)
        state.look.show_panel(title)

    def show_cost() -> None:
        (window.comparison.tables if window.is_comparing else window).bring_up("Cost")

    def step_layer(steps: int) -> Callable[[], object]:
        return either(partial(state.cursor.step_layer, steps), lambda sides: sides.step_layer(steps))

    def step_operator(steps: int) -> Callable[[], object]:
        return either(partial(state.cursor.step_operator, steps), lambda sides: sides.nudge(steps))

    def speed(steps: int) -> Callable[[], object]:
        return either(partial(state.clock.step_speed, steps), lambda sides: sides.clock.step_speed(steps))

    play = either(
        lambda: state.clock.set_playing(not state.clock.is_playing),
        lambda sides: sides.clock.set_playing(not sides.clock.is_playing),
    )
    level = either(
        lambda: state.look.zoom_to("chip" if state.look.shows_system else "system"),
        lambda sides: sides.show_system(not sides.shows_system),
    )
    return {
        "&File": [
            Command("Open…", ("Ctrl+O",), documents.ask_to_open),
            Command("Save the study", ("Ctrl+S",), documents.save),
            Command("Save the study as…", ("Ctrl+Shift+S",), documents.ask_to_save),
            Command("Export…", ("Ctrl+E",), window.exporter.ask),
            Command("Quit", ("Ctrl+Q",), window.close),
        ],
        "&Edit": [
            Command("Undo", ("Ctrl+Z",), either(window.state.history.undo, lambda sides: sides.history.undo())),
            Command(
                "Redo",
                ("Ctrl+Shift+Z", "Ctrl+Y"),
                either(window.state.history.redo, lambda sides: sides.history.redo()),
            ),
            Command("Copy a picture", ("Ctrl+Shift+C",), window.copy_picture),
            Command("Cancel the work under way", ("Ctrl+.",), window.background.cancel_newest),
            Command("Go to the controls", ("Ctrl+L",), window.focus_controls),
            Command("Search the timeline", ("/",), window.search_timeline),
            Command("Search the layers", ("Ctrl+F",), window.search_layers),
            Command("Mark the selection", ("M",), timeline.mark),
            Command("Clear the selection", ("Esc",), window.clear_selection),
        ],
        "&Play": [
            Command("Play or pause", ("Space",), play),
            Command("Faster", ("+", "="), speed(1)),
            Command("Slower", ("-",), speed(-1)),
            Command("Next layer", ("Down", "PgDown"), step_layer(1)),
            Command("Previous layer", ("Up", "PgUp"), step_layer(-1)),
            Command("Next operator", ("Right",), step_operator(1)),
            Command("Previous operator", ("Left",), step_operator(-1)),
            Command("Next event", (".",), lambda: timeline.step_event(1)),
            Command("Previous event", (",",), lambda: timeline.step_event(-1)),
            Command("Next cycle", ("]",), lambda: state.step_cycle(1)),
            Command("Previous cycle", ("[",), lambda: state.step_cycle(-1)),
            Command("Back to the start", ("Home",), either(lambda: state.cursor.seek(0), lambda sides: sides.rewind())),
        ],
        "&View": [
            Command("Zoom in", ("W",), lambda: window.zoom(1.25)),
            Command("Zoom out", ("S",), lambda: window.zoom(0.8)),
            Command("Pan left", ("A",), lambda: window.pan(-1)),
            Command("Pan right", ("D",), lambda: window.pan(1)),
            Command("Frame the selection, or fit", ("F",), window.frame),
            *(
                Command(f"Zoom to the {zoom}", (str(at),), partial(state.look.zoom_to, zoom))
                for at, zoom in _keyed(ZOOMS)
            ),
            Command("Chip or system", ("U",), level),
            Command("Show the current layer", ("L",), state.cursor.frame_layer),
            Command("Show the whole run", ("R",), state.cursor.frame_run),
            Command("Next colouring", ("C",), lambda: state.look.colour_by(_after(COLOURINGS, state.look.colouring))),
            Command("Dark or light", ("T",), lambda: window.choose_theme(_after(THEMES, state.look.theme))),
        ],
        "Pa&nels": [
            *(Command(title, (f"Ctrl+{at}",), partial(show_panel, title)) for at, title in _keyed(PANELS)),
            Command("Layers", ("Ctrl+9",), lambda: window.bring_up("Layers")),
            Command("Model", ("Ctrl+D",), lambda: window.bring_up("Model")),
            Command("Timeline", ("Ctrl+0",), lambda: window.bring_up("Timeline")),
            Command("Arrange the panels, or lock them", ("Ctrl+Shift+A",), docks.toggle_arranging),
            Command("Reset the panels", ("Ctrl+Shift+R",), docks.reset),
        ],
        "&Decide": [
            Command("Compare chips, or go back to one", ("Ctrl+K",), window.toggle_comparison),
            Command("What if: edit the chip", ("Ctrl+I",), window.edit_chip),
            Command("Sweep…", ("Ctrl+J",), lambda: window.sweep.show_sweep()),
            Command("Cost", ("Ctrl+M",), show_cost),
        ],
        "&Tours": [
            Command("List the tours", ("Ctrl+T",), lambda: window.bring_up("Tours")),
            Command("Next step", ("N",), lambda: tours.move_on(1)),
            Command("Previous step", ("B",), lambda: tours.move_on(-1)),
            Command("Close the tour", ("X",), tours.end),
        ],
        "&Help": [
            Command("Keys and gestures", ("?", "F1"), lambda: _show_keys(window)),
            Command("Accuracy against silicon", ("Ctrl+Shift+V",), lambda: window.accuracy.show_tables([])),
        ],
    }


def _keyed(names: Sequence[str]) -> list[tuple[int, str]]:
    return list(enumerate(names, start=1))


def add_menus(window: "MainWindow") -> None:
    menus = {}
    by_menu = list_commands(window)
    for title, commands in by_menu.items():
        menus[title] = window.menuBar().addMenu(title)
        for command in commands:
            action = menus[title].addAction(command.title)
            action.setShortcuts([QKeySequence(key) for key in command.keys])
            action.triggered.connect(lambda _=False, command=command: command.action())
    for start in window.tours.buttons.values():
        menus["&Tours"].addAction(start.text(), start.click)
    _offer_decisions(window, by_menu["&Decide"])
    recent = window.recent_menu
    menus["&File"].insertMenu(menus["&File"].actions()[1], recent)
    recent.aboutToShow.connect(lambda: _list_recent(window, recent))


def _offer_decisions(window: "MainWindow", commands: list[Command]) -> None:
    """A newcomer would not look for these in a menu."""
    corner = QWidget(window.menuBar())
    links = [
        button(name, command.action, "link", f"{command.title} ({command.keys[0]})")
        for name, command in zip(("Compare", "What if", "Sweep"), commands, strict=False)
    ]
    row(corner, *links, spacing=18).setContentsMargins(0, 2, 14, 0)
    window.menuBar().setCornerWidget(corner)


def _list_recent(window: "MainWindow", menu: QMenu) -> None:
    menu.clear()
    for path in window.remembered.recent:
        action = menu.addAction(f"{path.name}  ({path.parent})".replace("&", "&&"))
        action.triggered.connect(lambda _=False, path=path: window.documents.open([path]))
    if menu.isEmpty():
        menu.addAction("Nothing yet").setEnabled(False)


def _show_keys(window: "MainWindow") -> None:
    commands = list_commands(window)
    sheet = QDialog(window)
    sheet.setObjectName("keys")
    sheet.setWindowTitle("Keys and gestures")
    layout = row(sheet, margins=(20, 14), spacing=26)
    for menus in _SHEET_COLUMNS:
        tables = [
            facts_html(menu.replace("&", ""), [(" or ".join(one.keys), one.title) for one in commands[menu]])
            for menu in menus
        ]
        tables += [facts_html("Gestures", _GESTURES)] * (menus is _SHEET_COLUMNS[-1])
        text = label("".join(f"<p>{table}</p>" for table in tables))
        text.setTextFormat(Qt.TextFormat.RichText)
        layout.addWidget(text, alignment=Qt.AlignmentFlag.AlignTop)
    sheet.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    sheet.open()
