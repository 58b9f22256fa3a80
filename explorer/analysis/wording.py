"""What limits a run, in words that are the same in the window and in the terminal."""

from explorer.analysis.bounds import Totals
from explorer.display import (
    format_quantity,
    format_share,
    format_time,
)
from explorer.hardware.chip import Chip
from explorer.plan.stages import Stage
from explorer.quantities import Dimension

TIME_PARTS = {
    "compute_s": "Computing",
    "exposed_communication_s": "Exposed communication",
    "hidden_communication_s": "Hidden communication",
    "bubble_s": "Pipeline bubbles",
    "host_wait_s": "Waiting for the hosts",
}


def resource_names(chip: Chip) -> dict[str, str]:
    """By bound, for the kinds of resource that the chip has."""
    names = {"matrix": "Matrix", "vector": "Vector", "sram": "SRAM", "noc": "NoC"}
    if "dram.label" in chip:
        names["dram"] = chip["dram.label"]
    if "links.label" in chip:
        names["link"] = chip["links.label"]
    if "host.bandwidth" in chip:
        names["host"] = "Host"
    return names


def cause_names(chip: Chip) -> dict[str, str]:
    """For the parts into which a time divides."""
    return resource_names(chip) | {
        "launch": "Launches",
        "commands": "Commands",
        "transit": "Blocks in transit",
        "reads": "Read latency",
        "communication": "Communication",
        "bubble": TIME_PARTS["bubble_s"],
        "host_wait": "Waiting for hosts",
    }


def limit_name(chip: Chip, limit: str) -> str:
    return {
        "matrix": "the matrix units",
        "vector": "the vector units",
        "sram": "SRAM bandwidth",
        "noc": "the NoC",
        "host": "the host link",
        "bubble": "pipeline bubbles",
        "host_wait": "the hosts",
    }.get(limit) or resource_names(chip).get(limit, limit)


def limit_heading(chip: Chip, limit: str) -> str:
    return f"Limited by {limit_name(chip, limit)}"


def verdict(chip: Chip, stage: Stage, totals: Totals) -> tuple[str, str]:
    """A heading and a sentence on what limits a stage."""
    more = ""
    if totals.flops:
        peak = stage.work.formats.peak_flops_per_s(chip)
        more = f" Useful work is {format_share(totals.flops / stage.duration_ps * 1e12 / peak)} of the peak."
    if stage.clock_share < 1:
        clock = format_quantity(chip["clock"] * stage.clock_share, Dimension.FREQUENCY)
        more += f" The power cap holds the clock to {clock}."
    if totals.bound == "latency":
        cause = "waiting for blocks" if chip.is_static else "the launch, commands and waiting for blocks"
        return limit_heading(chip, "latency"), f"Nothing is busy half the time; it goes on {cause}.{more}"
    members = {"sram": "port", "noc": "link", "dram": "channel", "link": "link", "host": "direction"}
    share, duration = format_share(min(totals.busy[totals.bound], 1)), format_time(stage.duration_ps)
    reason = f"The busiest {members.get(totals.bound, 'one')} works for {share} of the {duration}.{more}"
    return limit_heading(chip, totals.bound), reason
