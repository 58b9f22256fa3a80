"""Find out whether a window can open, before Qt would abort the process.

This module uses the standard library alone, because the launcher reads it before anything is installed.
"""

import ctypes
import os
import sys

# What Qt's wheels leave to the system, with the Debian or Ubuntu package of each.
_FOR_DRAWING = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libfontconfig.so.1": "libfontconfig1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libxkbcommon.so.0": "libxkbcommon0",
}
_FOR_X11 = {
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def missing_packages(for_x11: bool = True) -> list[str]:
    if not sys.platform.startswith("linux"):
        return []
    libraries = _FOR_DRAWING | (_FOR_X11 if for_x11 else {})
    return [package for library, package in libraries.items() if not _loads(library)]


def install_command(packages: list[str]) -> str:
    return f"sudo apt-get install -y {' '.join(packages)}"


def _x_server_answers() -> bool:
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    has_failed = xcb.xcb_connection_has_error(connection)
    xcb.xcb_disconnect(connection)
    return not has_failed


def why_no_window() -> str:
    """The reason and its remedy, or nothing if a window can open."""
    if not sys.platform.startswith("linux"):
        return ""
    platform = os.environ.get("QT_QPA_PLATFORM", "")
    uses_x11 = platform == "xcb" or not (platform or os.environ.get("WAYLAND_DISPLAY"))
    if uses_x11 and not os.environ.get("DISPLAY"):
        return "There is no display, so the window cannot open."
    if packages := missing_packages(uses_x11):
        return f"Qt lacks system libraries. On Debian or Ubuntu, install them with: {install_command(packages)}"
    if uses_x11 and not _x_server_answers():
        return f"The display {os.environ['DISPLAY']} does not answer, so the window cannot open."
    return ""
