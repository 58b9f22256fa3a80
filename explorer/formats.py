"""Number formats and the bits that a stored value takes."""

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

# Quantised weights are only stored: groups of 128 share a 16-bit scale and a zero, or 32 an 8-bit scale.
STORED_BITS: dict[str, float] = BITS | {"int4": 4.25, "mxfp4": 4.25}
