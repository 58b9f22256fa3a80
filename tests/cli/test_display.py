"""A display that is named but gone, and a Qt that knows no font."""

import os
import socket
import subprocess
import sys
import threading

import pytest
from PIL import Image, ImageChops

from explorer.cli import display_check

pytestmark = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="these are Linux's displays and fonts")
NAMES = ("DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET", "XDG_SESSION_TYPE", "QT_QPA_PLATFORM", "QT_QPA_PLATFORMTHEME")
RUN = ("h100", "gemm:64x64x64")


@pytest.fixture
def environment(monkeypatch, tmp_path):
    """One of the test's own, with no display."""
    own = {name: value for name, value in os.environ.items() if name not in NAMES} | {"XDG_RUNTIME_DIR": str(tmp_path)}
    monkeypatch.setattr(os, "environ", own)
    return own


@pytest.fixture
def no_x_server(tmp_path):
    return str(tmp_path / "gone:0")


@pytest.fixture
def compositor(environment, tmp_path):
    """A socket where WAYLAND_DISPLAY points, not yet listening."""
    environment["WAYLAND_DISPLAY"] = "wayland-7"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "wayland-7"))
        yield server


def python(environment, *words):
    return subprocess.run([sys.executable, *map(str, words)], env=environment, capture_output=True, text=True)


def test_a_stale_wayland_display_gives_the_run_in_the_terminal(environment, compositor):
    done = python(environment, "-m", "explorer", "open", *RUN)
    assert done.returncode == 0
    assert "wayland-7 does not answer" in done.stderr
    assert "on H100 SXM" in done.stdout


@pytest.mark.parametrize("platform", ["", "wayland", "wayland;xcb", "xcb", "windows", "qt5ct"])
def test_no_stale_name_is_taken_for_a_display(environment, no_x_server, platform):
    environment |= {"WAYLAND_DISPLAY": "gone", "DISPLAY": no_x_server, "QT_QPA_PLATFORM": platform}
    assert "gone does not answer" in display_check.choose_display()


def test_a_silent_compositor_is_given_up(compositor, monkeypatch):
    compositor.listen()
    monkeypatch.setattr(display_check, "_LONGEST_WAIT_S", 0.05)
    assert "does not answer" in display_check.choose_display()


@pytest.mark.parametrize("platform", ["", "wayland", "windows"])
def test_x11_takes_over_from_a_stale_wayland(environment, compositor, no_x_server, monkeypatch, platform):
    environment |= {"DISPLAY": no_x_server, "QT_QPA_PLATFORM": platform}
    monkeypatch.setattr(display_check, "_loads", lambda _: True)
    monkeypatch.setattr(display_check, "_x_server_answers", lambda: True)
    assert (display_check.choose_display(), environment["QT_QPA_PLATFORM"]) == ("", "xcb")


def test_wayland_takes_over_from_a_stale_x11(environment, compositor, monkeypatch):
    def answer():
        with compositor.accept()[0] as client:
            client.sendall(client.recv(12))

    compositor.listen()
    threading.Thread(target=answer, daemon=True).start()
    environment["QT_QPA_PLATFORM"] = "xcb"
    monkeypatch.setattr(display_check, "_loads", lambda _: True)
    assert (display_check.choose_display(), environment["QT_QPA_PLATFORM"]) == ("", "wayland")


def test_a_list_of_platforms_is_followed_to_one_that_is_installed(environment):
    environment["QT_QPA_PLATFORM"] = "xcb;nothing;minimal:enable_fonts"
    assert (display_check.choose_display(), environment["QT_QPA_PLATFORM"]) == ("", "minimal:enable_fonts")


@pytest.fixture
def fontless(environment, no_x_server, tmp_path):
    """With a desktop's theme and display left over too."""
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    stale = {"QT_QPA_PLATFORMTHEME": "gtk3", "DISPLAY": no_x_server}
    return environment | stale | {"FONTCONFIG_FILE": str(tmp_path / "fonts.conf")}


@pytest.mark.parametrize(("verb", "flag"), [("run", "--export"), ("open", "--screenshot")])
def test_letters_are_drawn_though_qt_knows_no_font(fontless, tmp_path, verb, flag):
    """As boxes, two names of one length would look the same."""
    script = """
import sys
from explorer.cli.main import main
assert main(sys.argv[1:]) == 0
from explorer.drawing import shapes, theme
from explorer.report.writers.devices import paint_image
for name in ("abc", "µ×→"):
    paint = lambda painter, box: shapes.draw_text(painter, box, name, theme.TEXT, 13)
    paint_image(paint, 80, 30).save(f"{sys.argv[-1]}.{name.isascii()}.png")
"""
    picture = tmp_path / "picture.png"
    done = python(fontless, "-c", script, verb, *RUN, flag, picture)
    assert done.returncode == 0, done.stderr
    plain, signs = (Image.open(f"{picture}.{is_ascii}.png").convert("RGB") for is_ascii in (True, False))
    assert ImageChops.difference(plain, signs).getbbox()


def test_with_no_font_file_a_picture_is_refused(fontless, tmp_path):
    script = """
import sys
from explorer.cli.main import main
from explorer.drawing import fonts
fonts.font_folders = list
sys.exit(main(sys.argv[1:]))
"""
    done = python(fontless, "-c", script, "run", *RUN, "--export", tmp_path / "picture.svg")
    assert done.returncode == 2
    assert "no font" in done.stderr
    assert not (tmp_path / "picture.svg").exists()
