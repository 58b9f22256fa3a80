"""Settings that a release wrote open whole."""

import json
from pathlib import Path

from explorer.gui.shell.application import starting_window
from explorer.plan.options import Options
from tests.support.user import User

RELEASED = Path(__file__).parents[1] / "data/format-1/settings.json"


def test_settings_of_format_1_open_whole(qtbot, write):
    saved = json.loads(RELEASED.read_text())
    write("settings/settings.json", saved)
    window = starting_window([])
    assert window.offer.isHidden()
    user = User(qtbot, window=window)
    assert user.run.options == Options("t4", "gemm:64x64x64", batch=2, settings=("clock=1GHz",))
    look = user.state.look
    assert (look.theme, look.colouring, look.panel) == ("light", "power", "Roofline")
    assert window.docks.docks["Specs"].isHidden()
    assert window.remembered.recent == [Path(name) for name in saved["recent_files"]]
    assert window.controls.chip.box.findText("Short (short.toml)") >= 0
