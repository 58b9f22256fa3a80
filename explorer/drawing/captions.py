"""The names and colours of limits and of power's parts, alike in the window and in reports."""

from PySide6.QtGui import QColor

from explorer.analysis.bottleneck.causes import bound_of, resource_names
from explorer.analysis.trace.curves import POWER_ROWS
from explorer.drawing import theme
from explorer.hardware.chip import Chip
from explorer.wording.limits import links_name


def bound_names(chip: Chip) -> dict[str, str]:
    names = resource_names(chip) | {"latency": "Latency"}
    if "link" in names:
        names["link"] = links_name(chip)
    return names


def power_names(chip: Chip) -> dict[str, str]:
    """For those of `POWER_ROWS` that the chip has."""
    names = resource_names(chip)
    names["static"] = "Static"
    if "link" in names or "host" in names:
        names["links"] = "Links"
    return {row: names[row] for row in POWER_ROWS if names.get(row)}


def cause_colour(cause: str) -> QColor:
    bound = "link" if cause == "communication" else bound_of(cause)
    return theme.BOUND.get(bound, theme.BOUND["latency"])
