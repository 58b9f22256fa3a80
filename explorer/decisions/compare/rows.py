"""A comparison's tables as text, the same in the terminal, the window and the reports."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from explorer.decisions.compare.layer_times import merged_order
from explorer.decisions.cost.estimate import cost_facts, item_facts
from explorer.decisions.cost.prices import format_dollars
from explorer.units.display import (
    format_bytes,
    format_number,
    format_rate,
    format_seconds,
    format_share,
    format_si,
)
from explorer.wording.headline import describe_plan

Run = Mapping[str, Any]
Facts = list[tuple[str, str]]
Rows = list[list[str]]
_TENSORS = {"weight": "weights", "activation": "activations", "kv": "the cache"}


def _run_facts(run: Run, stored: Sequence[str]) -> Facts:
    cost = run["cost"]
    needs = run["needs"]
    trust = run["trust"]
    unit = cost["unit"]
    rate = run[f"{unit}s_per_s"]
    rates = f"{unit.capitalize()}s/s"

    def given(name: str, value: float | None, form: Callable[[float], str]) -> Facts:
        return [(name, form(value))] if value else []

    return [
        ("Chips", f"{run['chips']:,}"),
        *given("Chips for weights", needs["weight_chips"], format_number),
        *given("Chips for cache", needs["cache_chips"], format_number),
        *given("Chips for training state", needs["training_chips"], format_number),
        *given("Tokens/s a user", run.get("tokens_per_s_per_user"), format_rate),
        (rates, format_rate(rate)),
        *given("First token", run.get("time_to_first_token_s"), format_seconds),
        ("Latency", format_seconds(run["latency_s"])),
        ("  at best", format_seconds(trust["low_latency_s"])),
        ("  at worst", format_seconds(trust["high_latency_s"])),
        ("System power", format_si(cost["system_power_w"], "W")),
        (f"A million {unit}s, est.", format_dollars(cost["usd_per_million"])),
        (f"{rates} a chip", format_rate(rate / run["chips"])),
        (f"{rates} a watt", format_rate(rate / cost["system_power_w"])),
        ("  of the chips alone", format_rate(rate / run["avg_power_w"])),
        *given("Lookups from SRAM", run.get("embedding_hit_rate"), format_share),
        *given("Weights", needs["weight_bytes"], format_bytes),
        *given("  of them in hosts", needs["hosted_bytes"], format_bytes),
        *given("Cache", needs["cache_bytes"], format_bytes),
        *given("Between chips", run["link_traffic_bytes"], format_bytes),
        *given("Exposed communication", run["critical_path_s"]["communication"], format_seconds),
        ("Batch", f"{run['batch']:,}"),
        ("Format", " + ".join(run["formats"]["all_arithmetic"]).upper() + " 2:4" * run["is_sparse"]),
        *((f"  of {_TENSORS[name]}", run["formats"][name].upper()) for name in stored),
        ("Dense peak a chip", format_si(run["dense_peak_flops_per_s"], "FLOP/s")),
        ("Plan", describe_plan(dict(run)).partition(" · ")[2] or "one chip"),
        *[("Changed", ", ".join(run["settings"]))] * bool(run["settings"]),
    ]


def _side_by_side(runs: Sequence[Run], facts_of: Callable[[Run], Facts]) -> Rows:
    sides = [{} if "error" in run else dict(facts_of(run)) for run in runs]
    names = merged_order(sides)
    return [[name, *(side.get(name, "–") for side in sides)] for name in names]


def figure_rows(value: Run) -> Rows:
    runs = [run for run in value["runs"] if "error" not in run]
    stored = [name for name in _TENSORS if any(run["formats"][name] != run["dtype"] for run in runs)]
    return _side_by_side(value["runs"], lambda run: _run_facts(run, stored))


def cost_rows(runs: Sequence[Run]) -> Rows:
    return _side_by_side(runs, lambda run: cost_facts(run["cost"]) + item_facts(run["cost"]))


def layer_rows(value: Run, layers: Sequence[Run]) -> Rows:
    """Each ends with how much longer the slowest side takes than the fastest, and what it spends that on."""
    return [
        [
            layer["name"],
            *("–" if time_s is None else format_seconds(time_s) for time_s in layer["durations_s"]),
            format_seconds(layer["difference_s"]),
            layer["cause"] and f"{layer['cause_text']} on {value['runs'][layer['slowest']]['label']}",
        ]
        for layer in layers
    ]


def side_lines(value: Run, separator: str) -> list[str]:
    """What each side ran with. The model is named where the sides have different ones."""
    lines = []
    for run in value["runs"]:
        words = list(run["conditions"])
        if "error" in run:
            words.append("cannot run")
        elif run["model"] != value["model"]:
            words.insert(0, run["model"])
        lines.append(f"{run['label']}: {separator.join(words)}")
    return lines


def remarks(value: Run) -> list[str]:
    """What follows the verdict."""
    return [text for text in (value["verdict"]["cause"], value["basis_text"], *value["notes"]) if text]


def failures(value: Run) -> list[str]:
    return [f"{run['label']} cannot run: {run['error']}" for run in value["runs"] if "error" in run]
