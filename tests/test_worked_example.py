"""docs/one-gemm.md works one GEMM by hand. Its numbers are read from the page here, and held to the product."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer.analysis.result import Result
from explorer.plan.options import Options
from explorer.simulation.run import simulate

PAGE = (Path(__file__).parents[1] / "docs/one-gemm.md").read_text("utf-8")
PROSE = " ".join(PAGE.split())
CHIP = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
GEMM = re.search(r"^chip-explorer run small.toml (\S+)$", PAGE, re.MULTILINE)[1]


def number(text):
    return int(re.search(r"\d[\d,]*", text)[0].replace(",", ""))


def table(first_heading):
    """The cells of each row under the header."""
    lines = re.search(rf"^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)[1].splitlines()
    return [line.strip("| ").split(" | ") for line in lines]


def ns(seconds):
    return round(float(seconds) * 1e9)


@pytest.fixture
def chip(write):
    return write("small.toml", CHIP)


def test_the_pages_arithmetic_is_right():
    sums = re.findall(r"([\d(][\d,()×/+− ]*[×/+−][\d,()×/+− ]*) = (\d[\d,]*)", re.sub(r" \([ABC]\)", "", PROSE))
    assert len(sums) >= 10
    for left, right in sums:
        expression = left.translate(str.maketrans("×−", "*-", ","))
        assert eval(expression) == number(right), left


def test_the_hand_calculation_counts_the_runs_work(chip):
    summary = explorer.run(chip, GEMM).summary
    spec = explorer.load_chip(chip).spec
    matrix, dram = table("Resource")
    assert number(matrix[1].split("=")[1]) * 2 == summary["matmul_flops"]
    assert number(matrix[3]) == ns(summary["matmul_flops"] / spec["peak_flops_per_s"]["bf16"])
    assert number(dram[1].split("=")[1]) == summary["dram_traffic_bytes"]
    assert number(dram[3]) == ns(summary["dram_traffic_bytes"] / spec["dram_bytes_per_s"])
    assert f"**{ns(summary['latency_s']):,} ns, limited by the {summary['operators'][0]['bound']} units**" in PROSE


def test_the_steps_are_the_traces(chip):
    result = explorer.run(chip, GEMM)
    trace = result.trace(0)
    dram = trace[trace["unit"] == "dram"]
    matrix = trace[trace["unit"] == "matrix"]
    last_product_s = (matrix["start_s"] + matrix["duration_s"]).max()
    edges_s = [0, dram["start_s"].min(), matrix["start_s"].min(), last_product_s, result.summary["latency_s"]]
    edges_ns = [ns(edge) for edge in edges_s]
    assert [number(row[1]) for row in table("Step")] == edges_ns[:-1]
    assert [number(row[2]) for row in table("Step")] == np.diff(edges_ns).tolist()

    (iteration_cycles,) = set(matrix["cycles"])
    assert f"= {iteration_cycles:.0f} ns, and four take {result.summary['matrix_cycles']:,} ns" in PROSE
    reads_of_a = dram[dram["tensor"] == "A"]
    first_of_b = dram[dram["tensor"] == "B"][0]
    assert reads_of_a["start_s"].max() < first_of_b["start_s"]
    assert f"{reads_of_a['bytes'].sum():,.0f} / 128 = {ns(reads_of_a['duration_s'].sum())} ns" in PROSE
    assert f"{first_of_b['bytes']:,.0f} / 128 = {ns(first_of_b['duration_s'])} ns" in PROSE


def test_the_tiling_and_the_causes_are_the_products(chip):
    result = Result(simulate(Options(str(chip), GEMM)))
    kernel_run = result.run.timeline[0].kernel_run
    blocks = "x".join(map(str, kernel_run.tiling.blocks[1:]))
    splits = "x".join(map(str, kernel_run.tiling.splits[1:]))
    assert f"chooses `blocks={blocks}, splits={splits}`" in PROSE

    causes = {
        "Matrix": "matrix",
        "Launches": "launch",
        "DRAM": "dram",
        "Loading arrays": "loading",
        "Access latency": "transit",
    }
    shares = result.totals[kernel_run].shares()
    found_ns = {cause: ns(share * result.run.latency_s) for cause, share in shares.items() if share}
    assert {causes[part]: number(time) for part, time, _ in table("Part")} == found_ns


@pytest.mark.parametrize(("option", "time", "why"), table("Option"), ids=[row[0] for row in table("Option")])
def test_each_thing_to_try_gives_its_time(command, chip, option, time, why):
    found = command.json("run", chip, GEMM, *shlex.split(option.strip("`")))
    assert ns(found["latency_s"]) == number(time)
    assert command.err == ""
    for cycles in re.findall(r"[\d,]+ cycles", why):
        assert found["matrix_cycles"] == number(cycles)
