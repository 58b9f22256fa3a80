"""Turn figures into text: three significant digits and a unit. Nothing else divides by a unit."""

import math
import re

from explorer.units.quantities import Dimension

# By the power of 1,000.
_PREFIXES = {-5: "f", -4: "p", -3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P", 6: "E"}
_UNITS = {
    Dimension.BYTE_RATE: "B/s",
    Dimension.FREQUENCY: "Hz",
    Dimension.FLOP_RATE: "FLOP/s",
    Dimension.POWER: "W",
    Dimension.TIME: "s",
    Dimension.ENERGY: "J",
}


def format_number(value: float, digits: int = 3) -> str:
    if abs(value) >= 10**digits - 0.5:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def format_si(value: float, unit: str, digits: int = 3, lowest: int = -5, highest: int = 6) -> str:
    """`lowest` and `highest` bound the prefix, as powers of 1,000."""
    rounded = float(f"{value:.{digits}g}")  # first, so that 999.7 becomes 1 k
    power = 0
    if rounded:
        power = math.floor(math.log10(abs(rounded)) / 3)
        power = min(max(power, lowest), highest)
    return f"{format_number(rounded / 1000.0**power, digits)} {_PREFIXES[power]}{unit}".rstrip()


def format_time(time_ps: float, digits: int = 3) -> str:
    return format_seconds(time_ps * 1e-12, digits)


def format_seconds(time_s: float, digits: int = 3) -> str:
    return format_si(time_s, "s", digits, highest=0)


def format_rate(value: float) -> str:
    """Of tokens or samples, whose unit stands elsewhere."""
    return format_si(value, "") if value >= 1e5 else format_number(float(f"{value:.3g}"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def format_bytes(size_bytes: float) -> str:
    return format_si(size_bytes, "B", lowest=0)


def format_capacity(size_bytes: float) -> str:
    """A memory's size, in binary units where that is how it was built."""
    if size_bytes % 1000:
        for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
            is_whole_quarters = size_bytes % 2 ** (power - 2) == 0
            if size_bytes >= 2**power and is_whole_quarters:
                return f"{size_bytes / 2**power:g} {unit}"
    return format_bytes(size_bytes)


def format_share(share: float) -> str:
    """With a decimal where it would otherwise have only one digit."""
    return f"{100 * share:.1f} %" if 0 < share < 0.0995 else f"{100 * share:.0f} %"


def format_change(share: float) -> str:
    return f"{'−' if share < 0 else '+'}{format_share(abs(share))}"


def format_quantity(value: float, dimension: Dimension) -> str:
    if dimension is Dimension.BYTES:
        return format_capacity(value)
    if dimension is Dimension.AREA:
        return f"{format_number(value * 1e6)} mm²"
    if dimension is Dimension.BYTE_ENERGY:
        return format_si(value / 8, "J/bit", lowest=-4)
    return format_si(value, _UNITS[dimension], lowest=-4)


def unbroken(text: str) -> str:
    """Keep each number on one line with its unit."""
    return re.sub(r"(?<=\d) (?=[%×]|\w{1,3}\b)|(?<=×) ", "\N{NO-BREAK SPACE}", text)


def printable(text: str) -> str:
    """Text from a user's file, without the control characters that would drive a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
