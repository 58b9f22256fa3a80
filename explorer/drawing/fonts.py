"""See that Qt has a font to draw with. Without one it draws every letter as a box, and says nothing."""

import os
from pathlib import Path

from PySide6.QtGui import QFont, QFontDatabase, QFontMetricsF, QGuiApplication

from explorer.errors import InputError

# The files of the usual sans-serif families of Linux, Windows and macOS, regular and bold. The first found is used.
_FAMILIES = (
    ("dejavusans.ttf", "dejavusans-bold.ttf"),
    ("segoeui.ttf", "segoeuib.ttf"),
    ("notosans-regular.ttf", "notosans-bold.ttf"),
    ("liberationsans-regular.ttf", "liberationsans-bold.ttf"),
    ("arial.ttf", "arialbd.ttf", "arial bold.ttf"),
    ("helvetica.ttc",),
)


def provide_font() -> None:
    """Qt knows none under its offscreen platform on Windows, or where Fontconfig has no configuration."""
    # Qt lists families such as Sans Serif even when no font stands behind them, so ask for a letter.
    if QFontMetricsF(QGuiApplication.font()).inFont("a"):
        return
    found = {path.name.lower(): path for folder in font_folders() for path in folder.rglob("*")}
    for names in _FAMILIES:
        handles = [QFontDatabase.addApplicationFont(str(found[name])) for name in names if name in found]
        families = [family for handle in handles for family in QFontDatabase.applicationFontFamilies(handle)]
        if families:
            QGuiApplication.setFont(QFont(families[0]))
            return
    remedy = "Install one, as with: sudo apt-get install -y fonts-dejavu-core"
    raise InputError("this computer has no font to draw labels with", remedy)


def font_folders() -> list[Path]:
    folders = [Path("/usr/share/fonts"), Path("/usr/local/share/fonts"), Path("/System/Library/Fonts")]
    if windows := os.environ.get("WINDIR"):
        folders.append(Path(windows, "Fonts"))
    return folders
