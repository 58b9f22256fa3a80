import pytest

from explorer.hardware.spec.layers import locate_chip
from explorer.hardware.spec.shipped import shipped_chips
from explorer.units.quantities import Dimension, parse_quantity
from tests.conftest import SHORT_CHIP


def statuses(spec):
    return {figure["key"]: figure["status"] for figure in spec["figures"]}


@pytest.mark.parametrize(
    ("text", "dimension", "value"),
    [
        ("1.5GHz", Dimension.FREQUENCY, 1.5e9),
        ("1500 MHz", Dimension.FREQUENCY, 1.5e9),
        (" 1,5 ghz ", Dimension.FREQUENCY, 1.5e9),
        ("3 TB/s", Dimension.BYTE_RATE, 3e12),
        ("400 Gb/s", Dimension.BYTE_RATE, 50e9),
        ("400 Gbps", Dimension.BYTE_RATE, 50e9),
        ("2 GiB / s", Dimension.BYTE_RATE, 2**31),
        ("64 B/cycle", Dimension.BYTE_RATE, 128e9),
        ("2 MiB", Dimension.BYTES, 2**21),
        ("2 MB", Dimension.BYTES, 2e6),
        ("1,048,576 B", Dimension.BYTES, 2**20),
        ("16 Gbit", Dimension.BYTES, 2e9),
        ("400 TFLOPS", Dimension.FLOP_RATE, 4e14),
        ("400 TOPS", Dimension.FLOP_RATE, 4e14),
        ("0.4 PFLOP/s", Dimension.FLOP_RATE, 4e14),
        ("500 mW", Dimension.POWER, 0.5),
        ("1.5 kW", Dimension.POWER, 1500),
        ("2 µs", Dimension.TIME, 2e-6),
        ("9 cycles", Dimension.TIME, 4.5e-9),
        ("4 pJ/bit", Dimension.BYTE_ENERGY, 32e-12),
    ],
)
def test_quantities_are_read_as_people_type_them(text, dimension, value):
    assert parse_quantity(text, dimension, clock_hz=2e9) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "dimension", "cause"),
    [
        (1.5, Dimension.FREQUENCY, "no unit"),
        ("96", Dimension.BYTES, "no unit"),
        ("96 gb", Dimension.BYTES, "bytes or bits"),
        ("96 Gb", Dimension.BYTES, "bytes or bits"),
        ("3 tb/s", Dimension.BYTE_RATE, "bytes or bits"),
        ("1,500 MHz", Dimension.FREQUENCY, "could be 1500 or 1.500"),
        ("3 TB", Dimension.BYTE_RATE, "not a unit"),
        ("fast", Dimension.FREQUENCY, "number"),
        ("1e999 Hz", Dimension.FREQUENCY, "too large"),
    ],
)
def test_what_could_mean_several_things_is_refused(text, dimension, cause):
    with pytest.raises(ValueError, match=cause):
        parse_quantity(text, dimension)


def test_the_short_file_gives_its_figures_and_marks_the_rest_estimated(command, short_chip):
    spec = command.json("spec", short_chip)
    assert (spec["name"], spec["tiles"], spec["clock_hz"], spec["tdp_w"]) == ("My chip", 64, 1.5e9, 400)
    assert spec["peak_flops_per_s"] == {"bf16": 400e12, "fp8": 800e12}
    assert (spec["sram_bytes"], spec["dram_bytes"], spec["dram_bytes_per_s"]) == (2**27, 96e9, 3e12)
    assert spec["link_bytes_per_s"] == 400e9
    assert statuses(spec)["noc.link_bandwidth"] == statuses(spec)["energy.mac"] == "estimated"
    assert statuses(spec)["dram.bandwidth"] == "published"
    assert command.err == ""


def test_name_tiles_and_peak_are_enough_to_run(command, write):
    chip = write("least.toml", 'name = "Least"\ntiles.grid = [3, 2]\npeak.int8 = "10 TOPS"')
    run = command.json("run", chip, "gemm:256x256x256")
    assert (run["dtype"], run["dram_traffic_bytes"]) == ("int8", 0)


@pytest.mark.parametrize("chip", ["maia-100", "mtia-v2", None])
def test_the_peak_follows_the_grid_and_the_clock(command, short_chip, chip):
    before = command.json("spec", chip or short_chip)
    after = command.json(
        "spec", chip or short_chip, "--set", "tiles.grid=16x8", "--set", f"clock={before['clock_hz'] * 1.5}Hz"
    )
    assert after["peak_flops_per_s"]["bf16"] == pytest.approx(3 * before["peak_flops_per_s"]["bf16"])
    assert after["dram_bytes_per_s"] == before["dram_bytes_per_s"]
    assert statuses(after)["tiles.grid"] == statuses(after)["peak.bf16"] == "estimated"


def test_setting_the_peak_changes_the_speed(command):
    runs = [
        command.json("run", "mtia-v2", "gemm:2048x2048x2048", "--resident", "all", *more)
        for more in ([], ["--set", "peak.bf16=88.5TFLOPS"])
    ]
    assert runs[1]["latency_s"] == pytest.approx(2 * runs[0]["latency_s"], rel=0.05)


def test_extends_lists_only_what_differs(command, write):
    write("base.toml", 'extends = "maia-100"\n[dram]\nbandwidth = "3.6 TB/s"')
    spec = command.json("spec", write("variant.toml", 'extends = "base.toml"\nname = "Variant"'))
    assert (spec["name"], spec["dram_bytes_per_s"], spec["dram_bytes"]) == ("Variant", 3.6e12, 64 * 2**30)
    assert (statuses(spec)["dram.bandwidth"], statuses(spec)["dram.capacity"]) == ("estimated", "derived")


def test_files_that_extend_each_other_are_refused(command, write):
    write("a.toml", 'extends = "b.toml"')
    assert "circle" in command.refusal("spec", write("b.toml", 'extends = "a.toml"'))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('bandwidth = "3 TB/s"', 'bandwith = "3 TB/s"', ["line 15, dram.bandwith", "Did you mean dram.bandwidth?"]),
        ('"1.5 GHz"', "1.5", ["line 2, clock", "no unit", '"1.5 GHz"']),
        ('"1.5 GHz"', "1.5 GHz", ["line 2, clock", "not valid TOML", "quotes"]),
        ('"3 TB/s"', '"0 TB/s"', ["line 15, dram.bandwidth", "out of range"]),
        ("[8, 8]", "[8, 0]", ["line 6, tiles.grid", "whole number"]),
        ("[8, 8]", "[128, 128]", ["line 6, tiles.grid", "4,096 tiles"]),
        ("bf16 =", "bf61 =", ["line 10, peak.bf61", "Did you mean peak.bf16?"]),
        ("[dram]", "[darm]", ["line 13, darm", "Did you mean dram?"]),
        ("grid = [8, 8]", "", ["line 5, tiles.grid", "missing"]),
        ('capacity = "96 GB"', "", ["dram.capacity", "missing"]),
        ("count = 8", 'count = 8\ntdp = "1 W"', ["line 19, links.tdp", "top of the file"]),
        ("name =", "format = 2\nname =", ["line 1, format", "update"]),
    ],
)
def test_an_error_names_the_file_line_key_cause_and_remedy(command, write, old, new, words):
    message = command.refusal("spec", write("broken.toml", SHORT_CHIP.replace(old, new)))
    assert all(word in message for word in ["broken.toml", *words]), message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(command, write, short_chip, encoding):
    saved = write(
        "wïn dows.toml", ("# café\n" + SHORT_CHIP).replace("\n", "\r\n").replace("[dram]", "[DRAM]").encode(encoding)
    )
    one, other = (
        {key: value for key, value in command.json("spec", path).items() if key != "figures"}
        for path in (saved, short_chip)
    )
    assert one == other


def test_a_peak_that_the_units_cannot_reach_gets_a_warning(command, write):
    spec = command.json("spec", write("boast.toml", SHORT_CHIP + "[matrix]\nmacs_per_cycle.bf16 = 1024"))
    assert "peak.bf16: the stated units give 197 TFLOP/s" in command.err
    assert spec["peak_flops_per_s"]["bf16"] == 2 * 64 * 1024 * 1.5e9


@pytest.mark.parametrize("chip", shipped_chips())
def test_shipped_figures_have_a_status_and_a_source(command, chip):
    for figure in command.json("spec", chip)["figures"]:
        assert figure["status"] in ("published", "derived", "fitted", "estimated")
        assert len(figure["source"]) > 10
        assert "As stated in" not in figure["source"], figure
    assert command.err == ""


@pytest.mark.parametrize("chip", shipped_chips())
def test_a_copy_under_another_name_gives_the_same_numbers(command, write, chip):
    name = command.json("spec", chip)["name"]
    copy = write("copy.toml", locate_chip(chip).read_text().replace(f'name = "{name}"', 'name = "Other"', 1))
    original, copied = (command.json("run", which, "gemm:300x700x500") for which in (chip, copy))
    assert (copied["chip"], copied["operators"]) == ("Other", original["operators"])


def test_more_links_are_shared_among_the_levels_and_used(command):
    usual, doubled = (
        command.json("run", "maia-100", "all_reduce:64MB", "--chips", 4, *more)
        for more in ([], ["--set", "links.count=24"])
    )
    assert doubled["latency_s"] < 0.6 * usual["latency_s"]


@pytest.mark.parametrize(
    "setting",
    [
        "peak.bf16=400PFLOPS",
        "peak.bf16=400GFLOPS",
        "dram.bandwidth=3GB/s",
        "tiles.sram_bandwidth=1GB/s",
        "power_cap=900W",
        "matrix.array=8x8",
        "clock=1.5MHz",
    ],
)
def test_an_implausible_figure_gets_a_warning(command, short_chip, setting):
    warnings = command.json("spec", short_chip, "--set", setting)["warnings"]
    assert any(warning.startswith(f"--set, {setting.partition('=')[0]}: ") for warning in warnings), warnings
