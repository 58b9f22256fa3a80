"""Remake the manual's pictures from the product: `.venv/bin/python docs/make_pictures.py`."""

import os
from pathlib import Path

os.environ["QT_QPA_PLATFORM"] = "offscreen"

from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from explorer.analysis.result import Result
from explorer.gui.application import window_on
from explorer.gui.window import MainWindow
from explorer.plan.options import Options
from explorer.plan.run import simulate

PICTURES = Path(__file__).parent / "pictures"


def window_at(options: Options, operator: str, width_px: int = 1600, height_px: int = 1000) -> MainWindow:
    result = Result(simulate(options))
    window = window_on(result)
    window.resize(width_px, height_px)
    window.show()
    window.state.go_to_operator([slot.stage.work.name for slot in result.run.slots].index(operator))
    QApplication.processEvents()
    return window


def save(image: QImage, name: str) -> None:
    if not image.save(str(PICTURES / f"{name}.png")):
        raise SystemExit(f"Could not write {name}.png")


def main() -> None:
    window = window_at(Options("maia-100", "llama-3.1-8b", chips=4), "Gate + up")
    save(window.grab().toImage(), "window")
    window.close()


if __name__ == "__main__":
    main()
