"""A summary's headline figures and its plan, in words."""

from typing import Any

from explorer.units.display import (
    counted,
    format_number,
    format_seconds,
    format_share,
    format_si,
)

_HEADLINES = {
    "time_per_token_s": "Time per token",
    "time_to_first_token_s": "Time to first token",
    "latency_s": "Latency",
    "matrix_utilisation": "Matrix use",
    "power_per_chip_w": "Power per chip",
    "tokens_per_s": "Tokens/s",
    "samples_per_s": "Samples/s",
}


def describe_plan(summary: dict[str, Any]) -> str:
    ways = [f"{name.upper()} {count}" for name in ("tp", "pp", "ep", "dp") if (count := summary["plan"][name]) > 1]
    return " · ".join([counted(summary["chips"], "chip"), *ways])


def plan_outcome(plan: dict[str, Any]) -> str:
    if "reason" in plan:
        return plan["reason"]
    return "≈ " * (plan["status"] == "estimated") + format_seconds(plan["latency_s"])


def headline_keys(summary: dict[str, Any]) -> list[str]:
    """Of four figures, the most telling first. `derivations.derive` takes them."""
    times: list[str] = [key for key in ("time_per_token_s", "time_to_first_token_s") if key in summary] or ["latency_s"]
    rate = "tokens_per_s" if "tokens_per_s" in summary else "samples_per_s"
    return [*times, *["matrix_utilisation"] * (len(times) == 1), "power_per_chip_w", rate]


def brief_trust(summary: dict[str, Any]) -> tuple[str, str]:
    """A caption and a few characters for `summary["trust"]`."""
    trust = summary["trust"]
    if trust["is_remainder"]:
        return "Remainder only", "Partial"
    if trust["is_checked"]:
        return "Parts checked" if trust["checked_on"] == "parts" else "Checked", f"±{format_share(trust['mean_error'])}"
    low, high = (trust[end] / summary["latency_s"] for end in ("low_latency_s", "high_latency_s"))
    # With one decimal, 0.87 to 1.15 would read as ±10 %, which is less than a checked chip's error.
    return "Unchecked", f"{low:.2f}–{high:.2f} ×"


def headline(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """The name and the text of each of `headline_keys`."""
    values = summary | {"power_per_chip_w": summary["avg_power_w"] / summary["chips"]}
    return [(_HEADLINES[key], _headline_text(key, values[key])) for key in headline_keys(summary)]


def _headline_text(key: str, value: float) -> str:
    if key.endswith("_per_s"):
        return format_number(float(f"{value:.3g}"))
    if key.endswith("_s"):
        return format_seconds(value)
    return format_si(value, "W") if key.endswith("_w") else format_share(value)
