"""What a user does to change, save and set aside a study."""

import json
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from explorer.plan.options import Options
from explorer.tours.tour import find_tour
from tests.support.user import CONTROL, Key

GEMM = "gemm:64x64x64"


def saved(path):
    return json.loads(Path(path).read_text())


def set_batch(user, batch):
    user.type_into(user.window.controls.batch, str(batch))
    user.wait()


def save(user):
    user.state.messages.tell("")
    user.press(Key.Key_S, CONTROL)
    user.qtbot.waitUntil(lambda: bool(user.state.messages.text or user.question or user.window.findChild(QFileDialog)))


def start_tour(user):
    tour = find_tour("systolic-gemm")
    small = {name: Options("t4", GEMM, weight_dtype="int8") for name in tour.runs}
    user.window.tour_bar.start(replace(tour, runs=small))
    user.qtbot.waitUntil(user.window.tour_bar.isVisible, timeout=60_000)
