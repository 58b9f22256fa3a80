"""Render the icon's SVG at the sizes that desktops ask for."""

import shutil
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

_SIZES_PX = (16, 32, 48, 64, 128, 256)


def render_icon(svg: Path, size_px: int, target: Path) -> Path:
    image = QImage(size_px, size_px, QImage.Format.Format_ARGB32)
    renderer = QSvgRenderer(str(svg))
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        renderer.render(painter)
    target.parent.mkdir(parents=True, exist_ok=True)
    if not (renderer.isValid() and image.save(str(target))):
        raise SystemExit(f"Could not render {svg} as {target}.")
    return target


def write_icon_theme(svg: Path, folder: Path) -> None:
    for size_px in _SIZES_PX:
        render_icon(svg, size_px, folder / f"hicolor/{size_px}x{size_px}/apps/chip-explorer.png")
    (scalable := folder / "hicolor/scalable/apps").mkdir(parents=True)
    shutil.copyfile(svg, scalable / "chip-explorer.svg")
