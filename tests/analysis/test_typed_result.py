"""The typed summary, the JSON that is made from it, and its figures by key."""

import json

import pytest

from explorer.analysis.metrics.json_form import look_up, to_json
from explorer.analysis.result import Result
from explorer.decisions.cost.estimate import summarise_with_cost
from explorer.plan.options import Options
from explorer.simulation.run import simulate


@pytest.fixture(scope="module")
def summary():
    return summarise_with_cost(Result(simulate(Options("t4", "gemm:256x256x256"))))


def types_in(data):
    members = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return {type(data)}.union(*map(types_in, members))


def test_the_json_is_plain_data(summary):
    data = to_json(summary)
    assert types_in(data) <= {dict, list, str, int, float, bool, type(None)}
    assert json.loads(json.dumps(data)) == data


def test_the_json_opens_with_the_conditions_and_ends_with_the_cost(summary):
    keys = list(to_json(summary))
    assert keys[:9] == ["chip", "settings", "model", "conditions", "phase", "batch", "dtype", "formats", "latency_s"]
    assert keys[-2:] == ["warnings", "cost"]


def test_a_figure_that_the_phase_lacks_has_no_key_but_an_unknown_one_is_null(summary):
    assert summary.time_per_token_s is None
    assert "time_per_token_s" not in to_json(summary)
    unchecked = summarise_with_cost(Result(simulate(Options("maia-100", "gemm:64x64x64"))))
    assert to_json(unchecked)["trust"]["mean_error"] is None


def test_a_figure_is_found_by_its_key(summary):
    assert look_up(summary, "memory.weight_bytes") == summary.memory.weight_bytes
    assert look_up(summary, "sram.0.peak_bytes") == summary.sram[0].peak_bytes
    assert look_up(summary, "energy_by_component_j.static") == summary.energy_by_component_j["static"]
    assert look_up(summary, "power_per_chip_w") == summary.avg_power_w
    assert look_up(summary, "time_per_token_s") is None


@pytest.mark.parametrize("key", ["latancy_s", "memory.weights", "sram.9", "energy_by_component_j.x", "notes.count", ""])
def test_a_misspelt_key_raises(summary, key):
    with pytest.raises(KeyError):
        look_up(summary, key)
