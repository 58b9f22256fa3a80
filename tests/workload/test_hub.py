"""Models from the Hub, against a mock of it, and from the links in its cache."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

from explorer.plan.options import Options
from explorer.workload.readers.huggingface import hub
from tests.conftest import TINY_MODEL
from tests.support.onnx_graphs import onnx_with_weights
from tests.support.user import CONTROL, Key, User

COMMIT = "c" * 40
MODEL = "hf:Owner/Name"
CONFIG = json.dumps(TINY_MODEL | {"num_hidden_layers": 1, "max_position_embeddings": 16}).encode()
FP8 = json.dumps({"producer": {"name": "modelopt"}, "quantization": {"quant_algo": "FP8"}}).encode()


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.files, self.refusal, self.is_silent = {"config.json": CONFIG}, None, False
        self.requests, self.is_ending = [], threading.Event()


class Answer(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append((self.command, name))
        if self.server.is_silent:
            self.server.is_ending.wait()
        content = self.server.files.get(name, b"")
        status, code = self.server.refusal or ((200, "") if content else (404, "EntryNotFound"))
        self.send_response(status)
        etag = hashlib.sha1(content).hexdigest()
        for header in {
            "X-Repo-Commit": COMMIT,
            "ETag": etag,
            "Content-Length": len(content),
            "X-Error-Code": code,
        }.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def mock(monkeypatch, tmp_path):
    server = MockHub()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, value in {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    hub.fetch_config.cache_clear()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.refusal = (404, "EntryNotFound")
    server.is_ending.set()
    server.shutdown()
    server.server_close()
    hub.fetch_config.cache_clear()


def test_only_the_config_and_its_sidecar_are_fetched_and_a_study_holds_both(command, mock, tmp_path):
    mock.files |= {"hf_quant_config.json": FP8, "model.safetensors": b"weights"}
    run = command.json("run", "h100", MODEL, "--export", study := tmp_path / "hub.study")
    assert [name for verb, name in mock.requests if verb == "GET"] == ["hf_quant_config.json", "config.json"]
    wide = command.json("run", "h100", MODEL, "--weight-dtype", "bf16")
    assert run["memory"]["weight_bytes"] < wide["memory"]["weight_bytes"]
    assert "hf:" not in study.read_text()
    again = command.json("run", study)
    assert (again["model"], again["memory"], again["latency_s"]) == ("Name", run["memory"], run["latency_s"])


@pytest.mark.parametrize("name", ["", "a/b/c", "../up", "owner/na me", "a--b"])
def test_a_bad_name_is_not_sent(command, mock, name):
    assert "not a repository's name" in command.refusal("model", f"hf:{name}")
    assert mock.requests == []


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        ((401, "GatedRepo"), "gated. Accept its terms"),
        ((401, "RepoNotFound"), "no such model, or it is private. Check the name"),
        ((404, "EntryNotFound"), "has no config.json"),
        ((403, ""), "(403). Check that HF_TOKEN may read"),
        ((429, ""), "(429). Wait a few minutes"),
        ((503, ""), "(503). Try again later"),
    ],
)
def test_each_refusal_has_its_own_remedy_and_is_not_retried(command, mock, refusal, words):
    mock.refusal = refusal
    assert words in command.refusal("model", MODEL)
    assert len(mock.requests) == 1


def test_a_silent_hub_has_a_deadline_and_then_the_cache_answers(command, mock, monkeypatch):
    parameters = command.json("model", MODEL)["parameters"]
    hub.fetch_config.cache_clear()
    monkeypatch.setattr(hub, "DEADLINE_S", 0.3)
    mock.is_silent = True
    assert "gave no answer in 0.3 s" in command.refusal("model", "hf:Owner/Other")
    assert command.json("model", MODEL)["parameters"] == parameters


def test_a_silent_hub_holds_up_neither_the_next_run_nor_closing(qtbot, mock, monkeypatch):
    monkeypatch.setattr(hub, "DEADLINE_S", 3600)
    mock.is_silent = True
    user = User(qtbot, Options("t4", "gemm:64x64x64"))
    user.type_into(user.window.controls.model, MODEL)
    qtbot.waitUntil(lambda: len(mock.requests) == 1)
    user.press(Key.Key_Period, CONTROL)
    user.type_into(user.window.controls.batch, "2")
    user.wait()
    assert user.run.options == Options("t4", "gemm:64x64x64", batch=2)
    user.type_into(user.window.controls.model, MODEL)
    qtbot.waitUntil(lambda: len(mock.requests) == 2)
    assert user.window.close()  # which waits for the simulation's thread


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("config.json", CONFIG, "Owner/Name"),
        ("net.onnx", onnx_with_weights(), "net"),
        ("few.csv", "Layer,M,N,K\nOne,8,8,8", "few"),
    ],
    ids=["config", "onnx", "list"],
)
def test_a_link_to_a_blob_has_the_links_name_and_ending(qtbot, command, write, tmp_path, name, content, title):
    from explorer.gui.shell.application import starting_window

    link = tmp_path / "models--Owner--Name" / "snapshots" / COMMIT / name
    link.parent.mkdir(parents=True)
    link.symlink_to(write("blobs/0123abcd", content))
    assert command.json("run", "t4", link, "--export", tmp_path / "a.study")["model"] == title
    assert command.json("run", tmp_path / "a.study")["model"] == Path(title).name
    user = User(qtbot, Options("t4", "gemm:8x8x8"))
    user.drop(link)
    assert user.run.model.name == title
    user.window.close()
    later = User(qtbot, window=starting_window([]))
    assert (later.run.model.name, later.window.remembered.recent) == (title, [link])
