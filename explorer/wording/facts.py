"""Parts of a summary that the terminal and the reports both list. It is light, as every command's table loads it."""

from typing import Any

from explorer.units.display import counted, format_bytes

_MOST_FITTING = 6
_MOST_REJECTED = 3


def size_words(summary: dict[str, Any]) -> list[str]:
    lengths = [
        counted(summary[key], key[:-1].replace("_", " ")) for key in ("tokens", "output_tokens") if key in summary
    ]
    return [summary["phase"], f"batch {summary['batch']:,}", *lengths]


def traffic_facts(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """With how full each level of SRAM gets."""
    names = ("DRAM", "NoC", "Link")
    return [(f"{name} traffic", format_bytes(summary[f"{name.lower()}_traffic_bytes"])) for name in names] + [
        (f"Fullest {level['level']}", f"{format_bytes(level['peak_bytes'])} of {format_bytes(level['capacity_bytes'])}")
        for level in summary["sram"]
    ]


def leading_plans(summary: dict[str, Any]) -> list[dict[str, Any]]:
    fitting = [plan for plan in summary["plans"] if plan["status"] != "rejected"]
    return fitting[:_MOST_FITTING] + summary["plans"][len(fitting) :][:_MOST_REJECTED]
