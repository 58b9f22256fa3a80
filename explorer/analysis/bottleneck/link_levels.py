"""The levels of links between chips: what each is called, how busy it is, and which figures set its rate."""

from collections import defaultdict
from dataclasses import dataclass

from explorer.hardware.chip import Chip
from explorer.hardware.system.network import CARD_NETWORK, TO_CARD, TO_NIC
from explorer.hardware.system.system import System
from explorer.plan.kernels import SHARES
from explorer.simulation.kernel_runs import KernelRun

_AT_A_SWITCH = -1  # in place of a port


@dataclass(frozen=True)
class LinkLevel:
    name: str  # as in the chip's scale_out
    title: str  # for a bar or a table
    phrase: str  # for a sentence


def link_levels(chip: Chip) -> dict[int, LinkLevel]:
    """By the number that the system's links carry. The innermost level goes by the name of the chip's own links."""
    levels = {}
    for number, level in enumerate(chip.levels):
        if number == 0:
            levels[number] = LinkLevel(level.name, chip.links.label, chip.links.label)
        else:
            noun = "network" if level.topology == "switch" else "links"
            words = f"{level.name} {noun}"
            levels[number] = LinkLevel(level.name, words[0].upper() + words[1:], f"the {words}")
    if chip.has_cards:
        levels[TO_CARD] = LinkLevel("cards", "Card links", "the links to the cards")
        levels[CARD_NETWORK] = LinkLevel("card network", "Card network", "the cards' network")
    if chip.links.behind_host:
        levels[TO_NIC] = LinkLevel("host link", "Link to the NIC", "the host link to the NIC")
    return levels


def uplink_titles(chip: Chip) -> list[str]:
    """For each of a machine's `uplinks`. The last stands for the cards' links, or for the way to the NICs."""
    levels = link_levels(chip)
    spare = levels.get(TO_NIC, levels.get(CARD_NETWORK))
    return [*(levels[number].title for number in range(len(chip.levels))), spare.title if spare else ""]


def busy_by_level(chip: Chip, kernel_run: KernelRun) -> dict[int, float]:
    """For each level that a kernel run's collective crosses, the share of the time that its fullest link works."""
    if not (kernel_run.algorithm and kernel_run.exchange):
        return {}
    port_bytes_per_s = chip.links.bytes_per_s * chip.links.efficiency
    held_s = defaultdict[tuple[int, int], float](float)  # by level and port; phases on different ports overlap
    for phase, crossing in zip(kernel_run.algorithm.phases, kernel_run.algorithm.crossings, strict=True):
        seconds = phase.sent_bytes * kernel_run.exchange.share / SHARES * crossing.load / port_bytes_per_s
        by_port = dict(zip(crossing.ports, crossing.shares, strict=True))
        if crossing.level is not None:
            by_port = {_AT_A_SWITCH: max(crossing.shares)}
        for level, load in crossing.loads.by_level.items():
            for port, share in by_port.items():
                held_s[level, port] += seconds * share * load
    busy: dict[int, float] = {}
    for (level, _), seconds in held_s.items():
        busy_share = min(seconds * 1e12 / max(kernel_run.duration_ps, 1), 1.0)
        busy[level] = max(busy.get(level, 0.0), busy_share)
    return busy


def rate_keys(system: System, number: int) -> tuple[str, ...]:
    """The figures that have to double for a level's links to be twice as fast."""
    chip = system.chip
    if number < 0:
        return {
            TO_CARD: ("cards.link_bandwidth", "links.bandwidth"),
            CARD_NETWORK: ("cards.network_bandwidth",),
            TO_NIC: ("host.bandwidth",),
        }[number]
    level = chip.levels[number]
    if level.uplink_bytes_per_s:
        return (f"scale_out.{level.name}.uplink",)
    if not level.bytes_per_s:
        return ("links.bandwidth",)
    # A level is no faster than the chip's ports that lead to it.
    ports = system.links["ports"][system.links["level"] == number].max(initial=0)
    if ports * chip.links.bytes_per_s < 2 * level.bytes_per_s:
        return (f"scale_out.{level.name}.bandwidth", "links.bandwidth")
    return (f"scale_out.{level.name}.bandwidth",)
