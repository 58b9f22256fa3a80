"""Ask for files to open, or for the name of one to write."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

from explorer.gui.state.choices import OPENABLE
from explorer.simulation.run import Run

Write = Callable[[Path], object]
Kind = tuple[str, str, Write]  # its name, its ending, and what writes it


def kinds_of(names: Mapping[str, str], write: Write) -> list[Kind]:
    """`names` are those of the formats, by ending."""
    return [(name, ending, write) for ending, name in names.items()]


def subject_of(run: Run) -> str:
    return f"{run.model.name} on {run.chip.name}"


def ask_to_read(parent: QWidget, chosen: Callable[[list[Path]], object]) -> None:
    patterns = " ".join(f"*{ending}" for ending in OPENABLE)
    kinds = f"Studies, chips and models ({patterns});;All files (*)"
    dialog = QFileDialog(parent, "Open a study, a chip or a model", "", kinds)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.filesSelected.connect(lambda names: chosen([Path(name) for name in names]))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()


def ask_to_write(parent: QWidget, title: str, subject: str, kinds: Iterable[Kind]) -> None:
    """The first kind is the default, and `subject` gives the name on offer."""
    filters = {f"{name} (*{ending})": (ending, write) for name, ending, write in kinds}
    first_ending, first_write = next(iter(filters.values()))
    offered_name = re.sub(r"[^\w-]+", "-", subject).lower()
    dialog = QFileDialog(parent, title, offered_name, ";;".join(filters))

    def follow_kind(chosen_filter: str) -> None:
        ending, _ = filters[chosen_filter]
        dialog.setDefaultSuffix(ending)

    def write_chosen(name: str) -> None:
        _, write = filters.get(dialog.selectedNameFilter(), (first_ending, first_write))
        write(Path(name))

    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    # The dialog adds the ending itself, so that it also asks before replacing a file.
    dialog.setDefaultSuffix(first_ending)
    dialog.filterSelected.connect(follow_kind)
    dialog.fileSelected.connect(write_chosen)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()
