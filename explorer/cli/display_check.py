"""Find a display that works, before Qt would abort the process on one that does not.

This module imports the standard library alone, because the launcher reads it before anything is installed.
"""

import ctypes
import os
import socket
import struct
import sys
from pathlib import Path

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
_FOR_WAYLAND = {"libwayland-client.so.0": "libwayland-client0", "libwayland-cursor.so.0": "libwayland-cursor0"}

_NATIVE = {"win32": "windows", "darwin": "cocoa"}  # these always have a display
# Platforms that draw straight on the hardware, each with the devices that it needs under /dev.
_DEVICES = {"linuxfb": "fb*", "eglfs": "dri/card*", "minimalegl": "dri/card*", "vkkhrdisplay": "dri/card*"}
# Wayland's wl_display.sync, which every compositor answers: object 1, 12 bytes of request 0, and a new object 2.
_WAYLAND_SYNC = struct.pack("=III", 1, 12 << 16, 2)
_LONGEST_WAIT_S = 3
_NO_DISPLAY = "There is no display, so the window cannot open."


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def missing_packages(for_x11: bool = True) -> list[str]:
    if not sys.platform.startswith("linux"):
        return []
    return _lacking(_FOR_DRAWING | (_FOR_X11 if for_x11 else {}))


def _lacking(libraries: dict[str, str]) -> list[str]:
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


def _compositor_answers(name: str) -> bool:
    path = Path(os.environ.get("XDG_RUNTIME_DIR", ""), name)
    if not path.is_absolute():
        return False
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_LONGEST_WAIT_S)
            connection.connect(str(path))
            connection.sendall(_WAYLAND_SYNC)
            return bool(connection.recv(1))
    except OSError:
        return False


def _why_not_libraries(libraries: dict[str, str]) -> str:
    if sys.platform.startswith("linux") and (packages := _lacking(_FOR_DRAWING | libraries)):
        return f"Qt lacks system libraries. On Debian or Ubuntu, install them with: {install_command(packages)}"
    return ""


def _why_not_x11() -> str:
    if not os.environ.get("DISPLAY"):
        return _NO_DISPLAY
    if reason := _why_not_libraries(_FOR_X11):
        return reason
    if not _x_server_answers():
        return f"The display {os.environ['DISPLAY']} does not answer, so the window cannot open."
    return ""


def _why_not_wayland() -> str:
    name = os.environ.get("WAYLAND_DISPLAY")
    handed = os.environ.get("WAYLAND_SOCKET")  # a connection, from a compositor that has started this process
    is_live = Path("/dev/fd", handed).is_socket() if handed else _compositor_answers(name or "wayland-0")
    if is_live:
        return _why_not_libraries(_FOR_WAYLAND)
    return f"The Wayland display {name} does not answer, so the window cannot open." if name else _NO_DISPLAY


def _has_plugin(name: str) -> bool:
    from PySide6.QtCore import QCoreApplication

    plugins = (path for folder in QCoreApplication.libraryPaths() for path in Path(folder, "platforms").glob("*"))
    return any(path.stem in (f"q{name}", f"libq{name}") for path in plugins)


def _why_not(platform: str) -> str:
    name = platform.partition(":")[0].lower()  # options may follow it
    if sys.platform.startswith("linux"):
        if name == "xcb":
            return _why_not_x11()
        if name in ("wayland", "wayland-egl"):
            return _why_not_wayland()
    if reason := _why_not_libraries({}):
        return reason
    if name in ("offscreen", _NATIVE.get(sys.platform)):
        return ""
    has_device = name not in _DEVICES or any(Path("/dev").glob(_DEVICES[name]))
    if not (has_device and _has_plugin(name)):
        return f"QT_QPA_PLATFORM names {name}, which cannot run here, so the window cannot open."
    return ""


def _usual_platforms() -> list[str]:
    if sys.platform.startswith("linux"):
        is_wayland = os.environ.get("WAYLAND_DISPLAY") or os.environ.get("XDG_SESSION_TYPE") == "wayland"
        return ["wayland", "xcb"] if is_wayland else ["xcb"]
    return [_NATIVE.get(sys.platform, "xcb")]


def choose_display() -> str:
    """Point Qt at the first platform that works, and return nothing; or else the reasons, with their remedy."""
    asked = [platform for platform in os.environ.get("QT_QPA_PLATFORM", "").split(";") if platform]
    reasons = []
    for platform in dict.fromkeys([*asked, *_usual_platforms()]):
        if not (reason := _why_not(platform)):
            _use(platform)
            return ""
        reasons.append(reason)
    particular = [reason for reason in dict.fromkeys(reasons) if reason != _NO_DISPLAY]
    return "\n".join(particular) or _NO_DISPLAY


def _use(platform: str) -> None:
    os.environ["QT_QPA_PLATFORM"] = platform
    if platform.startswith(("offscreen", "minimal", "vnc")):
        # A desktop's theme, such as GTK's, would look for the display and end the process without it.
        os.environ["QT_QPA_PLATFORMTHEME"] = "generic"
