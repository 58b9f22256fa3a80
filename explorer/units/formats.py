"""Number formats and the bits that a stored value takes."""

from typing import NamedTuple

# MX9 and MX6 share an 8-bit scale among 16 values and a shift bit between two; their names count both.
BITS = {
    "fp32": 32,
    "tf32": 32,
    "bf16": 16,
    "fp16": 16,
    "fp8": 8,
    "int8": 8,
    "fp4": 4,
    "mx9": 9,
    "mx6": 6,
    "cfp8": 8,
}

# These are only stored. Groups of 128 share a 16-bit scale and a zero (INT4), or 32 (MX) or 16 (NV) an 8-bit scale.
STORED_BITS: dict[str, float] = BITS | {"int4": 4.25, "mxfp4": 4.25, "nvfp4": 4.5}

# A matrix unit takes these as they are, with their scales.
_ELEMENTS = {"mxfp4": "fp4", "nvfp4": "fp4", "mxfp8": "fp8"}


def element_of(name: str) -> str:
    """The arithmetic that needs no conversion of values stored in this format."""
    return _ELEMENTS.get(name, name)


class Scheme(NamedTuple):
    """How a checkpoint stores a matrix, and multiplies it."""

    name: str
    bits: float  # for each weight, with its share of the scales and zero points
    inputs: str | None = None  # the arithmetic, where activations are quantised too
