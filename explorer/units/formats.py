"""Number formats and the bits that a stored value takes."""

from enum import StrEnum
from typing import NamedTuple


class Format(StrEnum):
    """A number format, spelt as in chip files, options and JSON."""

    FP32 = "fp32"
    TF32 = "tf32"
    BF16 = "bf16"
    FP16 = "fp16"
    FP8 = "fp8"
    INT8 = "int8"
    FP4 = "fp4"
    MX9 = "mx9"
    MX6 = "mx6"
    CFP8 = "cfp8"
    # These are only stored: no chip states a peak for them.
    INT4 = "int4"
    MXFP4 = "mxfp4"
    NVFP4 = "nvfp4"

    def __repr__(self) -> str:
        """Messages that quote a format show what a user would type."""
        return repr(self.value)


# The formats of arithmetic. MX9 and MX6 share an 8-bit scale among 16 values and a shift bit between two; their
# names count both. A name read from a file finds its member, so either may be the index.
BITS: dict[str, int] = {
    Format.FP32: 32,
    Format.TF32: 32,
    Format.BF16: 16,
    Format.FP16: 16,
    Format.FP8: 8,
    Format.INT8: 8,
    Format.FP4: 4,
    Format.MX9: 9,
    Format.MX6: 6,
    Format.CFP8: 8,
}
ARITHMETIC_FORMATS = tuple(Format(name) for name in BITS)

STORED_BITS: dict[str, float] = {
    **BITS,
    Format.INT4: 4.25,  # 128 values share a 16-bit scale and a 16-bit zero
    Format.MXFP4: 4.25,  # 32 values share an 8-bit scale
    Format.NVFP4: 4.5,  # 16 values share an 8-bit scale
}

# A matrix unit takes these as they are, with their scales. Only a checkpoint can name MXFP8, so it is no `Format`.
_ELEMENTS: dict[str, Format] = {Format.MXFP4: Format.FP4, Format.NVFP4: Format.FP4, "mxfp8": Format.FP8}


def element_of(name: str) -> str:
    """The arithmetic that needs no conversion of values stored in this format."""
    return _ELEMENTS.get(name, name)


class Scheme(NamedTuple):
    """How a checkpoint stores a matrix, and multiplies it."""

    name: str  # a `Format`, or the checkpoint's own word for a method
    bits: float  # for each weight, with its share of the scales and zero points
    inputs: str | None = None  # the arithmetic, where activations are quantised too
