"""Gather the licence notices of everything in the bundle, by finding the owner of each file that went into it."""

import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from importlib.metadata import Distribution, distributions
from pathlib import Path

HERE = Path(__file__).resolve().parent
_NOTICE = re.compile(r"(?i)(^|/)(licen[cs]e|copying|notice|authors|third.?party)[^/]*$|\.dist-info/(licenses|sboms)/")
_QT = ("pyside6_essentials", "shiboken6")
_PREFACE = """\
Chip Explorer's bundle holds the software and data below. Each folder here has the notices of one of them.
Those of the measurements that Chip Explorer ships are in its own folder.

Qt, PySide6 and Shiboken are copyright The Qt Company Ltd. and others, and are used unchanged under the GNU Lesser
General Public License, version 3. They are shared libraries in _internal/, which you may replace with your own builds.
Their source is at https://download.qt.io/official_releases/ (qt/ and QtForPython/), and the notices of what Qt itself
includes are at https://doc.qt.io/qt-6/licenses-used-in-qt.html.

"""


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _licence_name(package: Distribution) -> str:
    def values(key: str) -> list[str]:
        return package.metadata.get_all(key) or []

    classified = [text.rpartition(" :: ")[2] for text in values("Classifier") if text.startswith("License ::")]
    stated = [text for text in values("License") if "\n" not in text]
    return ", ".join(values("License-Expression") or stated or classified) or "see its folder"


def _add_package(folder: Path, package: Distribution) -> str:
    own = folder / package.name
    texts = [file for file in package.files or () if _NOTICE.search(file.as_posix()) and file.suffix != ".pyc"]
    for file in texts:
        _copy(Path(file.locate()), own.joinpath(*file.parts[1:]))
    if package.name.lower().replace("-", "_") in _QT:  # their wheels hold no licence text, nor that of the ICU in them
        shutil.copytree(HERE / "licences", own, dirs_exist_ok=True)
    elif not texts:
        own.mkdir()
        (own / "METADATA").write_text(package.read_text("METADATA") or "", "utf-8")
    return f"{package.name} {package.version}: {_licence_name(package)}"


def _add_python(folder: Path) -> str:
    places = [Path(place, "LICENSE.txt") for place in (sysconfig.get_path("stdlib"), sys.base_prefix)]
    if not (found := [path for path in places if path.exists()]):
        raise SystemExit(f"Python's licence is not at {places[0]}.")
    _copy(found[0], folder / "Python/LICENSE.txt")
    return f"Python {sys.version.split()[0]}: PSF-2.0"


def _add_system_library(folder: Path, library: Path) -> str:
    """Debian and its kin can say whose a library is; elsewhere the builder has to."""
    if shutil.which("dpkg-query"):
        owners = subprocess.run(["dpkg-query", "-S", f"*/{library.name}"], capture_output=True, text=True, check=False)
        package = owners.stdout.partition(":")[0]
        if (notice := Path("/usr/share/doc", package, "copyright")).is_file():
            _copy(notice, folder / package / "copyright")
            for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", notice.read_text("utf-8", "replace")):
                if (text := Path("/usr/share/common-licenses", name)).is_file():
                    _copy(text, folder / package / name)
            return f"{library.name}: see {package}"
    print(f"Warning: no licence notice was found for {library}. Add it to {folder}.", file=sys.stderr)
    return f"{library.name}: no notice was found"


def write_notices(folder: Path, sources: Iterable[Path]) -> None:
    unowned = {path.resolve() for path in sources if path.is_file()}
    lines = [_add_python(folder)]
    for package in distributions():
        owned = {Path(file.locate()).resolve() for file in package.files or ()}
        if owned & unowned or package.name.lower() == "pyinstaller":  # the program itself is its bootloader
            lines.append(_add_package(folder, package))
        unowned -= owned
    libraries = [path for path in unowned if re.search(r"\.(so|dylib|dll)(\.|$)", path.name)]
    lines += [_add_system_library(folder, path) for path in libraries if "python" not in path.name.lower()]
    (folder / "README.txt").write_text(_PREFACE + "\n".join(sorted(lines, key=str.lower)) + "\n", "utf-8")
