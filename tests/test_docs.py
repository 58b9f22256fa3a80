import re
import runpy
import shlex
import tomllib
from pathlib import Path

import jsonschema
import pytest
from conftest import SHORT_CHIP

from explorer.hardware.layers import locate_chip, shipped_chips
from explorer.hardware.schema import chip_schema

ROOT = Path(__file__).parents[1]
EXAMPLES = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/chip-files.md").read_text("utf-8"), re.DOTALL)
COMMANDS = re.findall(r"^chip-explorer (.*)$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)


@pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: tomllib.loads(text)["name"])
def test_each_example_chip_runs_without_a_warning(command, write, text):
    jsonschema.validate(tomllib.loads(text), chip_schema())
    assert command.json("run", write("example.toml", text), "gemm:512x512x512")["matmul_flops"] == 2 * 512**3
    assert command.err == ""


def test_the_example_recommender_runs(command, write):
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/models.md").read_text("utf-8"), re.DOTALL)[1]
    assert 0 < command.json("run", "mtia-v2", write("shop.toml", text), "--batch", 64)["embedding_hit_rate"] < 1


@pytest.mark.parametrize("line", COMMANDS)
def test_the_readmes_commands_work(command, line, tmp_path, monkeypatch, qapp):
    monkeypatch.chdir(tmp_path)
    assert command(*shlex.split(line), *["--screenshot", "window.png"] * line.startswith("open")) == 0


def test_the_generated_reference_is_current():
    for name, text in runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference_files"]().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run docs/make_reference.py"


def test_the_schema_takes_shipped_chips_and_refuses_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(chip_schema())
    for chip in shipped_chips():
        validator.validate(tomllib.loads(locate_chip(chip).read_text("utf-8")))
    assert not validator.is_valid(tomllib.loads(SHORT_CHIP.replace("sram", "sarm")))


def test_every_link_in_the_manual_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
