"""A study from someone else reads nothing else, fills no disk, and says when its result has changed."""

import base64
import json
import os
import shutil
import zlib
from pathlib import Path

import pytest

import explorer
from explorer.plan.options import Options
from explorer.study import unpacking
from explorer.study.study_file import read_study
from tests.conftest import SHORT_CHIP, TINY_MODEL
from tests.support.user import CONTROL, Key, User

GEMM = "gemm:64x64x64"
PLAIN = {"chip": "t4", "model": GEMM}
SMALL_CHIP = SHORT_CHIP.replace("[8, 8]", "[2, 2]")


def study_of(options=(), **sections):
    return {"study_format": 1, "options": PLAIN | dict(options), **sections}


def extending(parent, key="extends"):
    return study_of({"chip": "c/a.toml"}, files={"c/a.toml": [f"{key} = {json.dumps(parent)}"]})


@pytest.fixture
def private(write):
    return write("private.toml", f"# SECRET\n{SMALL_CHIP}")


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    monkeypatch.setattr(
        "explorer.workload.readers.huggingface.hub.fetch_config", lambda name: pytest.fail(f"{name} was fetched")
    )


@pytest.mark.parametrize(
    ("name", "verb", "make"),
    [
        (None, "run", lambda path: study_of({"chip": path})),
        (None, "run", lambda path: study_of({"model": path})),
        ("private.toml", "run", lambda path: study_of({"chip": path})),
        ("hf:owner/name", "run", lambda name: study_of({"model": name})),
        (None, "run", extending),
        (None, "run", lambda path: extending(path, key='"EXT\\u0065NDS"')),
        ("../../../../private.toml", "run", extending),
        (
            "~/private.toml",
            "run",
            lambda path: study_of({"chip": "a.toml"}, files={"a.toml": [f'extends = "{path}"'], path: [""]}),
        ),
        (
            None,
            "run",
            lambda path: study_of({"chip": "a"}, files={"a": ['extends = "b.txt"'], "b.txt": [f'extends = "{path}"']}),
        ),
        (None, "compare", lambda path: study_of(compare={"sides": [{"options": PLAIN}, extending(path)]})),
        (None, "sweep", lambda path: study_of(sweep={"vary": [f"--CHIP=t4,{path}"]})),
        ("hf:owner/name", "sweep", lambda name: study_of(sweep={"vary": [f"model={GEMM},{name}"]})),
    ],
)
def test_commands_refuse_what_lies_outside_and_name_it(
    command, write, private, tmp_path, monkeypatch, name, verb, make
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    study = write("theirs.study", make(name or private))
    message = command.refusal(verb, study, "--export", tmp_path / "again.study")
    assert f'theirs.study: it names "{name or private}"' in message
    assert not (tmp_path / "again.study").exists()
    if verb == "run":
        with pytest.raises(explorer.InputError, match="it names"):
            explorer.run(study)


def test_the_window_asks_once_before_it_reads_anything_else(qtbot, write, private):
    user = User(qtbot, Options("t4", GEMM))
    sweep = {"vary": ["model=hf:owner/name"]}
    user.drop(write("greedy.study", extending(private) | {"sweep": sweep}))
    assert private in user.question.question.text
    assert "hf:owner/name" in user.question.question.text
    user.qtbot.keyClick(user.question, Key.Key_Return)  # the default is the safe answer
    user.wait()
    assert (user.question, user.run.options.chip) == (None, "t4")

    user.activate()
    user.drop(study := write("mine.study", study_of({"chip": private})))
    user.answer("Read them")
    assert user.run.chip.name == "My chip"
    user.press(Key.Key_S, CONTROL)
    qtbot.waitUntil(lambda: user.state.messages.text.startswith("Saved"))
    assert read_study(Path(study)).options.chip != private


def test_a_sweep_carries_the_files_that_it_varies(command, write, tmp_path):
    first = write("one/mine.toml", SMALL_CHIP)
    second = write("two/mine.toml", 'extends = "../one/mine.toml"\nclock = "1 GHz"')
    model = write("tiny/config.json", TINY_MODEL | {"num_hidden_layers": 1})
    varied = ("--vary", f"chip={first},{second},t4", "--vary", f"model={model}", "--tokens", 8, "--workers", 1)
    before = command.json("sweep", "t4", GEMM, *varied, "--export", study := tmp_path / "sweep.study")
    for folder in ("one", "two", "tiny"):
        shutil.rmtree(tmp_path / folder)
    after = command.json("sweep", study, "--workers", 1)
    assert [run["latency_s"] for run in after["runs"]] == [run["latency_s"] for run in before["runs"]]
    assert after["warnings"] == []
    assert str(tmp_path) not in study.read_text()


def zeros(size_bytes, mark=0):
    return base64.b64encode(zlib.compress(bytes([mark]) + bytes(size_bytes))).decode()


def test_the_total_that_a_study_unpacks_to_is_capped(command, write, monkeypatch):
    monkeypatch.setattr(unpacking, "LARGEST_UNPACKED_BYTES", 2**20)
    side = {"options": PLAIN, "files": {"a.onnx": zeros(400_000)}}
    assert command("run", write("same.study", study_of(compare={"sides": [side] * 4}))) == 0
    sides = [{"options": PLAIN, "files": {"a.onnx": zeros(400_000, mark)}} for mark in range(3)]
    for sections, words in (
        ({"files": {f"{at}.onnx": zeros(400_000) for at in range(3)}}, "unpack to more than 1 MiB"),
        ({"compare": {"sides": sides}}, "unpack to more than 1 MiB"),
        ({"files": {f"{at}.toml": [""] for at in range(1025)}}, "may hold 1,024 files"),
    ):
        assert words in command.refusal("run", write("bomb.study", study_of(**sections)))
    assert not unpacking.unpacked_folder().exists()


def test_the_cache_drops_the_studies_used_longest_ago(write, monkeypatch):
    monkeypatch.setattr(unpacking, "LARGEST_CACHE_BYTES", 350_000)
    studies = [
        write(f"{at}.study", study_of({"model": "a.onnx"}, files={"a.onnx": zeros(100_000, at)})) for at in range(5)
    ]
    graphs = {}
    for order, at in enumerate((0, 1, 2, 0, 3, 4)):
        graphs[at] = Path(read_study(Path(studies[at])).options.model)
        if order < 3:
            os.utime(graphs[at].parent, (order, order))
    assert [at for at, graph in graphs.items() if graph.exists()] == [0, 3, 4]


def as_if_saved_by_another_version(path, part):
    table = json.loads(path.read_text())
    record = table["recorded"][part]
    assert record["version"] == explorer.__version__
    record["version"] = "0.0.9"
    record["runs"][-1]["latency_s"] /= 2
    path.write_text(json.dumps(table))


@pytest.mark.parametrize(
    ("part", "words"),
    [("run", ("t4", GEMM)), ("compare", (GEMM, "t4", "mtia-v2")), ("sweep", ("t4", GEMM, "--vary", "batch=1,2"))],
)
def test_a_study_says_when_it_gives_another_result(qtbot, command, tmp_path, part, words):
    study = tmp_path / "a.study"
    command.json(part, *words, "--export", study)
    assert command.json(part, study)["warnings"] == []
    as_if_saved_by_another_version(study, part)
    [warning] = command.json(part, study)["warnings"]
    assert "Chip Explorer 0.0.9" in warning
    assert "+100 %" in warning
    assert command.json(part, study, "--dtype", "int8")["warnings"] == []
    if part == "run":
        with pytest.warns(UserWarning, match="0.0.9"):
            assert explorer.run(study).summary["warnings"] == [warning]

    user = User(qtbot, Options("t4", "gemm:8x8x8"))
    user.drop(study)
    text = user.window.sweep.problem if part == "sweep" else user.window.banner.text
    qtbot.waitUntil(lambda: warning in text.text(), timeout=60_000)
