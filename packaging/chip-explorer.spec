# PyInstaller's recipe. bundle.py runs it in an environment that holds the wheel.
import shutil
import sys
from importlib.resources import files
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

HERE = Path(SPECPATH)
sys.path.insert(0, SPECPATH)
from icons import render_icon, write_icon_theme
from notices import write_notices

ICON = Path(str(files("explorer") / "icon.svg"))
# Those that a desktop may lack, or have in another version. The others must match its drivers, fonts and themes.
SYSTEM_LIBRARIES = "xcb- xkbcommon ssl crypto ffi bz2 lzma sqlite3 uuid expat".split()
UNUSED_QT = ("qgtk3", "eglfs", "egldeviceintegrations", "qvnc", "qlinuxfb", "/translations/")
# pyqtgraph imports these by computed names, which PyInstaller cannot follow.
PYQTGRAPH_QT = ("PySide6.QtOpenGL", "PySide6.QtOpenGLWidgets")

analysis = Analysis(
    [str(HERE / "bundle_entry.py")],
    hiddenimports=[*collect_submodules("explorer", on_error="raise"), *PYQTGRAPH_QT],
    datas=[*collect_data_files("explorer"), *copy_metadata("chip-explorer")],
    # readline is under the GPL.
    excludes=["readline", "tkinter", "setuptools", "pkg_resources", "pip", "PySide6.QtNetwork"],
)
if sys.platform.startswith("linux"):
    analysis.exclude_system_libraries([f"lib{name}*" for name in SYSTEM_LIBRARIES])
binaries, datas = (
    [entry for entry in entries if not any(word in Path(entry[0]).as_posix().lower() for word in UNUSED_QT)]
    for entries in (analysis.binaries, analysis.datas)
)
program = EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    [("X utf8", None, "OPTION")],
    exclude_binaries=True,
    name="chip-explorer",
    icon=str(render_icon(ICON, 256, Path(workpath) / "icon.png")) if sys.platform == "win32" else None,
    hide_console="hide-early" if sys.platform == "win32" else None,
)
bundle = Path(COLLECT(program, binaries, datas, name="chip-explorer").name)

sources = [Path(source) for _, source, kind in [*analysis.pure, *binaries, *datas] if source and kind != "SYMLINK"]
write_notices(bundle / "licences", sources)
if sys.platform.startswith("linux"):
    shutil.copytree(HERE / "desktop", bundle / "desktop")
    write_icon_theme(ICON, bundle / "desktop/icons")
    (bundle / "desktop/install.sh").rename(bundle / "install.sh")
