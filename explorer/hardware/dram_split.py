"""DRAM whose three channels each carry one operand, as SCALE-Sim's interfaces do."""

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from explorer.hardware.chip import Chip


class Operand(StrEnum):
    """In the order of `dram.split`."""

    INPUTS = "inputs"
    WEIGHTS = "weights"
    RESULTS = "results"


def operand_shares(chip: "Chip") -> dict[Operand, float]:
    """Of the DRAM's bandwidth. There are none where every tensor is spread over all the channels."""
    parts = chip.dram.split
    if not len(parts) == chip.dram.channels == len(Operand):
        return {}
    return {operand: part / sum(parts) for operand, part in zip(Operand, parts, strict=True)}


def channel_name(chip: "Chip", operand: Operand) -> str:
    return f"{chip.dram.label} {operand}"
