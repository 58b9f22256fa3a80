"""A changed chip says what it was made from, and drops a description whose figures may no longer hold."""

from html import unescape

import pytest

from explorer.decisions.what_if.file import save_variant
from explorer.decisions.what_if.variant import edited
from explorer.hardware.spec.figures import Figures
from explorer.hardware.spec.layers import locate_chip, read_layers
from explorer.hardware.spec.loading import load_chip
from explorer.hardware.spec.shipped import shipped_chips
from explorer.plan.options import Options


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("dram.bandwidth=1TB/s", "dram.bandwidth is 1 TB/s"),
        ("tiles.grid=4x4", "tiles.grid is 4 × 4"),
        ("links=none", "links removed"),
        ("peak.fp8=none", "peak.fp8 removed"),
    ],
)
def test_a_setting_replaces_the_description(command, setting, said):
    about = command.json("spec", "h200", "--set", setting)["about"]
    assert about == f"Made from {load_chip('h200').name}, with these changes: {said}."


def test_a_change_to_one_level_of_the_network_counts():
    key = f"scale_out.{load_chip('h100').scale_out[-1].name.lower()}.count"
    assert load_chip("h100", [f"{key}=3"]).about.endswith(f"changes: {key} is 3.")


def test_what_ifs_saved_variants_and_files_that_extend_them(command, write, tmp_path):
    options = edited(Options("t4", "gemm:64x64x64"), {"dram.bandwidth": "1 TB/s"})
    save_variant(options, tmp_path / "wide.toml")
    about = load_chip("t4", options.settings).about
    assert about.startswith("Made from T4, with these changes: dram.bandwidth is 1 TB/s")
    assert load_chip(str(tmp_path / "wide.toml")).about == about

    child = write("child.toml", 'extends = "wide.toml"\nclock = "1 GHz"\n')
    assert command("run", child, options.model, "--export", tmp_path / "report.html") == 0
    page = unescape((tmp_path / "report.html").read_text("utf-8"))
    assert f"{about[:-1]}; clock is 1 GHz." in page and load_chip("t4").about[:40] not in page


def test_a_description_stays_while_it_is_the_chips_own(write):
    own = write("own.toml", 'extends = "t4"\nabout = "Mine."\nclock = "1 GHz"\n')
    assert load_chip(own).about == "Mine."
    assert load_chip(own, ["name=Renamed", "clock=1GHz"]).about == "Mine."
    for name in shipped_chips():
        assert load_chip(name).about.split() == read_layers(locate_chip(name))[-1].entries["about"].raw.split()


def test_a_misspelt_key_in_our_own_rules_is_no_absent_figure():
    assert Figures().get("dram.bandwidth", 0) == 0
    with pytest.raises(KeyError):
        Figures().get("dram.bandwith", 0)
