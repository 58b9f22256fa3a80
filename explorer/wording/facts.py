"""Parts of a summary that the terminal and the reports both list. It is light, as every command's table loads it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from explorer.units.display import counted, format_bytes

if TYPE_CHECKING:
    from explorer.analysis.metrics.summary_types import CandidatePlan, Summary

# Enough plans to show what the search weighed, in a table that is still read at a glance.
_MOST_FITTING = 6
_MOST_REJECTED = 3


def size_words(sizes: Mapping[str, Any]) -> list[str]:
    """`sizes` has the keys of `models.describe_sizes`."""
    words = [str(sizes["phase"]), f"batch {sizes['batch']:,}"]
    if "tokens" in sizes:
        words.append(counted(sizes["tokens"], "token"))
    if "output_tokens" in sizes:
        words.append(counted(sizes["output_tokens"], "output token"))
    return words


def traffic_facts(summary: "Summary") -> list[tuple[str, str]]:
    """With how full each level of SRAM gets."""
    facts = [
        ("DRAM traffic", format_bytes(summary.dram_traffic_bytes)),
        ("NoC traffic", format_bytes(summary.noc_traffic_bytes)),
        ("Link traffic", format_bytes(summary.link_traffic_bytes)),
    ]
    for sram in summary.sram:
        fullness = f"{format_bytes(sram.peak_bytes)} of {format_bytes(sram.capacity_bytes)}"
        facts.append((f"Fullest {sram.level}", fullness))
    return facts


def leading_plans(summary: "Summary") -> list["CandidatePlan"]:
    fitting = [plan for plan in summary.plans if plan.status != "rejected"]
    rejected = [plan for plan in summary.plans if plan.status == "rejected"]
    return fitting[:_MOST_FITTING] + rejected[:_MOST_REJECTED]
