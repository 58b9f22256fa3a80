import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from PySide6.QtWidgets import QApplication

os.environ["QT_QPA_PLATFORM"] = "offscreen"
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a whole simulation takes minutes
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 40)),
    suppress_health_check=[HealthCheck.too_slow],  # like the deadline, it would fail on a machine that is merely slow
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"

SHORT_CHIP = """\
name = "My chip"
clock = "1.5 GHz"
tdp = "400 W"

[tiles]
grid = [8, 8]
sram = "2 MiB"

[peak]
bf16 = "400 TFLOP/s"
fp8 = "800 TFLOP/s"

[dram]
capacity = "96 GB"
bandwidth = "3 TB/s"

[links]
count = 8
bandwidth = "50 GB/s"
"""

TINY_MODEL = {
    "model_type": "llama",
    "hidden_size": 512,
    "intermediate_size": 1536,
    "num_hidden_layers": 3,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "vocab_size": 4000,
    "max_position_embeddings": 256,
}

SHOP = """\
embedding_dim = 64
table_rows = [50_000_000, 2_000_000, 1000]
multi_hot = [20, 4, 1]
bottom_mlp = [16, 128, 64]
top_mlp = [70, 256, 1]
"""


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} belongs to others, and is not beside this checkout")
    return SHARED / name


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("CHIP_EXPLORER_SETTINGS", str(tmp_path / "settings" / "settings.json"))
    monkeypatch.setenv("CHIP_EXPLORER_CACHE", str(tmp_path / "cache"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_teardown():
    """A window in sight would ask about unsaved work, and stay open."""
    for widget in QApplication.topLevelWidgets() if isinstance(QApplication.instance(), QApplication) else ():
        widget.hide()
    return (yield)


@pytest.fixture(autouse=True)
def no_window_left_open():
    """One that a command opened would take the next test's pointer, and keep its threads."""
    yield
    for widget in QApplication.topLevelWidgets() if isinstance(QApplication.instance(), QApplication) else ():
        widget.close()


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        content = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write_file


@pytest.fixture
def short_chip(write):
    return write("mine.toml", SHORT_CHIP)


@pytest.fixture
def tiny_model(write):
    return write("tiny/config.json", TINY_MODEL)


@pytest.fixture
def command(capsys):
    """Run `chip-explorer` in this process."""
    from explorer.cli.main import main

    class Command:
        def __call__(self, *words):
            status = main([str(word) for word in words])
            self.out, self.err = capsys.readouterr()
            return status

        def json(self, *words):
            assert self(*words, "--json") == 0, self.err
            return json.loads(self.out)

        def refusal(self, *words):
            assert self(*words) == 2
            assert self.out == ""
            assert self.err.count("\n") == 1
            return self.err

    return Command()
