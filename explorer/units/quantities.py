"""Read quantities as people type them. Bits and bytes, decimal and binary are never confused."""

import math
import re
from enum import Enum


class Dimension(Enum):
    """Each value is a well-formed example, for messages."""

    BYTES = "2 MiB"
    BYTE_RATE = "3 TB/s"
    FREQUENCY = "1.5 GHz"
    FLOP_RATE = "400 TFLOP/s"
    POWER = "400 W"
    TIME = "100 ns"
    ENERGY = "0.5 pJ"
    BYTE_ENERGY = "4 pJ/bit"
    AREA = "820 mm²"


_LARGE = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15, "e": 1e18}
_BINARY = {"ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40, "pi": 2.0**50}
_SMALL = {"": 1.0, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_WATTS = {"": 1.0, "m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6}
_NUMBER = re.compile(r"([-+]?(?:\d[\d,_ ]*+\.?\d*+|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*)", re.DOTALL)
_DATA = re.compile(r"(?i:([kmgtp]i|[kmgtpe]?))(B|b|(?i:bytes?|bits?))")
_PER_CYCLE = re.compile(r"(.+)/(?:cycle|clk|clock)", re.IGNORECASE)


def parse_quantity(text: object, dimension: Dimension, clock_hz: float | None = None) -> float:
    """Return the value in SI base units. With a clock, `64 B/cycle` and `9 cycles` are read too."""
    remedy = f'write a number and its unit, such as "{dimension.value}"'
    if isinstance(text, bool) or not isinstance(text, str | int | float):
        raise ValueError(f"{text!r} is not a quantity; {remedy}")
    match = _NUMBER.fullmatch(" ".join(str(text).split()))
    if not match:
        raise ValueError(f'"{text}" does not start with a number; {remedy}')
    number = parse_number(match[1].strip())
    unit = match[2].replace(" ", "")
    if not unit:
        if number == 0:
            return 0.0
        raise ValueError(f"{text} has no unit, so it could mean several things; {remedy}")
    scale = _scale(unit, dimension, clock_hz)
    if scale is None:
        raise ValueError(f'"{match[2]}" is not a unit for this figure; {remedy}')
    if not math.isfinite(number * scale):
        raise ValueError(f'"{text}" is too large')
    return number * scale


def parse_count(text: str) -> int:
    """A whole number above 0: `8192`, `8,192` or, as contexts are named, `8k`."""
    found = re.fullmatch(r"([0-9]{1,11}|[0-9]{1,3}(?:[,_ ][0-9]{3}){1,3}) ?(k?)", text.strip().lower())
    count = int(re.sub(r"\D", "", found[1])) if found else 0
    if not (found and count):
        raise ValueError(f'"{text}" is not a whole number above 0; write one like 8192 or 8k')
    return count * 1024 if found[2] else count


def parse_number(digits: str, is_whole: bool = False) -> float:
    """With a decimal comma, or with separators between thousands."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(?:[,_ ]\d{3})+(?:\.\d*)?", digits):
        if not is_whole and re.fullmatch(r"[-+]?\d+,\d{3}", digits):
            whole = digits.replace(",", "")
            decimal = digits.replace(",", ".")
            raise ValueError(f"{digits} could be {whole} or {decimal}; write one of those")
        return float(re.sub(r"[,_ ]", "", digits))
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        raise ValueError(f"{digits} is not a number; write it like 1500 or 1.5") from None


def _data_bytes(unit: str) -> float | None:
    """The bytes in one of a unit such as GiB or Mbit. None if it is no such unit."""
    match = _DATA.fullmatch(unit)
    if not match:
        return None
    prefix = match[1]
    base = match[2]
    if base == "b" and prefix[:1].islower() and prefix != "k":
        upper = prefix.capitalize()
        raise ValueError(f'"{unit}" could be bytes or bits; write {upper}B or {upper}bit')
    is_bits = base == "b" or base.lower().startswith("bit")
    return (_BINARY | _LARGE)[prefix.lower()] / (8 if is_bits else 1)


def _scale(unit: str, dimension: Dimension, clock_hz: float | None) -> float | None:
    """The unit in SI base units. None if it is not one of this dimension."""
    lower = unit.lower()
    match dimension:
        case Dimension.BYTES:
            if re.fullmatch(r"[KkMGTP]i?b", unit):
                raise ValueError(f'"{unit}" could be bytes or bits; write {unit[:-1]}B or {unit[:-1]}bit')
            return _data_bytes(unit)
        case Dimension.BYTE_RATE:
            found = _PER_CYCLE.fullmatch(unit)
            if clock_hz and found:
                per_cycle = _data_bytes(found[1])
                return per_cycle * clock_hz if per_cycle else None
            found = re.fullmatch(r"(.+?)(?i:/s|/sec|ps)", unit)
            return _data_bytes(found[1]) if found else None
        case Dimension.FREQUENCY:
            return _LARGE.get(lower[:-2]) if lower.endswith("hz") else None
        case Dimension.FLOP_RATE:
            found = re.fullmatch(r"([kmgtpe]?)(?:fl)?op(?:s|/s|s/s)", lower)
            return _LARGE[found[1]] if found else None
        case Dimension.POWER:
            found = re.fullmatch(r"([mkKM]?)(?i:w|watts?)", unit)
            return _WATTS[found[1]] if found else None
        case Dimension.TIME:
            if clock_hz and lower in ("cycle", "cycles"):
                return 1 / clock_hz
            return _SMALL.get(lower[:-1]) if lower.endswith("s") else None
        case Dimension.ENERGY:
            return _SMALL.get(lower[:-1]) if lower.endswith("j") else None
        case Dimension.BYTE_ENERGY:
            energy, _, data = unit.partition("/")
            joules = _scale(energy, Dimension.ENERGY, None)
            per_bytes = _data_bytes(data)
            return joules / per_bytes if joules and per_bytes else None
        case Dimension.AREA:
            return {"mm²": 1e-6, "mm2": 1e-6, "mm^2": 1e-6, "cm²": 1e-4, "cm2": 1e-4}.get(lower)
