"""What a system costs to buy and to run.

An hour costs purchase / lifetime + electricity × (1 + cooling) × mean power. The chips draw the run's power for the
utilised share of the time and their static power for the rest. Buildings, staff, spares and interest are left out.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from explorer.analysis.metrics.summary import summarise
from explorer.analysis.result import Result
from explorer.decisions.cost.prices import PRICES, Prices, format_dollars, quote
from explorer.hardware.system.network import NodeKind
from explorer.hardware.system.system import System
from explorer.units.display import format_number, format_si

_HOURS_A_YEAR = 8766


class Item(NamedTuple):
    name: str
    number: float
    purchase_usd: float
    rated_power_w: float


def itemise(system: System, changes: Prices) -> list[Item]:
    """A host that has room for more chips is shared with other work, unless the number of hosts is pinned."""
    chip = system.chip
    chips = system.chips
    price = dict.fromkeys(PRICES, 0.0) | {name: one.value for name, one in quote(chip, changes).items()}
    hosts = system.hosts if chip.host.count is not None or not system.hosts else chips / chip.host.chips
    is_switch = system.nodes["kind"] == NodeKind.SWITCH
    switches = sum(chip.levels[at].switches if at >= 0 else 1 for at in system.nodes["level"][is_switch].tolist())
    payload_bytes_per_s = float(system.links["bytes_per_s"][is_switch[system.links["target"]]].sum())
    switched_tb_per_s = payload_bytes_per_s / (chip.links.efficiency or 1) / 1e12
    items = [
        Item("Chips", chips, chips * price["chip"], chips * chip.power_cap_w),
        Item("Hosts", hosts, hosts * price["host"], hosts * price["host_power"]),
        Item("Cards", system.cards, system.cards * price["card"], system.cards * price["card_power"]),
        Item("Switches", switches, switched_tb_per_s * price["switch"], switched_tb_per_s * price["switch_power"]),
    ]
    return [item for item in items if item.number]


def unit_of(summary: Mapping[str, Any]) -> str:
    return "token" if "tokens_per_s" in summary else "sample"


def cost_of(system: System, summary: Mapping[str, Any], changes: Prices) -> dict[str, Any]:
    """The `cost` of `run --json`."""
    quotes = quote(system.chip, changes)
    items = itemise(system, changes)
    unit = unit_of(summary)
    used = quotes["utilisation"].value / 100
    with_cooling = 1 + quotes["cooling"].value / 100
    purchase_usd = sum(item.purchase_usd for item in items)
    others_w = sum(item.rated_power_w for item in items[1:])
    power_w = summary["avg_power_w"] + others_w
    idle_w = system.chips * system.chip.energy.static_w + others_w
    capital = purchase_usd / (quotes["lifetime"].value * _HOURS_A_YEAR)
    electricity = (used * power_w + (1 - used) * idle_w) * with_cooling / 1000 * quotes["electricity"].value
    return {
        "status": "estimated",
        "unit": unit,
        "usd_per_million": (capital + electricity) / (summary[f"{unit}s_per_s"] * used * 3600) * 1e6,
        "purchase_usd": purchase_usd,
        "usd_per_hour": capital + electricity,
        "electricity_usd_per_hour": electricity,
        "system_power_w": power_w,
        "power_with_cooling_w": power_w * with_cooling,
        "rated_power_w": sum(item.rated_power_w for item in items),
        "racks": math.ceil(system.chips / quotes["rack_chips"].value),
        "items": [item._asdict() for item in items],
        "prices": {name: one._asdict() | {"unit": PRICES[name].unit} for name, one in quotes.items()},
    }


def summarise_with_cost(result: Result, changes: Prices | None = None) -> dict[str, Any]:
    """All of `run --json`."""
    summary = summarise(result)
    return summary | {"cost": cost_of(result.run.system, summary, changes or {})}


def cost_facts(cost: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        (f"A million {cost['unit']}s", format_dollars(cost["usd_per_million"])),
        ("An hour", format_dollars(cost["usd_per_hour"])),
        ("Of that, electricity", format_dollars(cost["electricity_usd_per_hour"])),
        ("Purchase", format_dollars(cost["purchase_usd"])),
        ("System power", format_si(cost["system_power_w"], "W")),
        ("With cooling", format_si(cost["power_with_cooling_w"], "W")),
        ("Racks", f"{cost['racks']:,}"),
    ]


def item_facts(cost: Mapping[str, Any]) -> list[tuple[str, str]]:
    facts = []
    for item in cost["items"]:
        facts.append((item["name"], format_number(item["number"])))
        facts.append((f"{item['name']}, price", format_dollars(item["purchase_usd"])))
        facts.append((f"{item['name']}, rated", format_si(item["rated_power_w"], "W")))
    return facts
