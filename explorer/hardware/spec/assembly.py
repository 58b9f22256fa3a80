"""Turn a chip's figures, which go by dotted keys, into its typed parts."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any, get_type_hints

from explorer.hardware.chip import Chip
from explorer.hardware.spec.figures import Figure
from explorer.hardware.spec.keys import KEYS
from explorer.hardware.spec.kinds import Quantity
from explorer.units.formats import BITS
from explorer.units.quantities import Dimension

_UNITS = {
    Dimension.AREA: "m2",
    Dimension.BYTES: "bytes",
    Dimension.BYTE_RATE: "bytes_per_s",
    Dimension.BYTE_ENERGY: "j_per_byte",
    Dimension.ENERGY: "j",
    Dimension.FLOP_RATE: "flops_per_s",
    Dimension.FREQUENCY: "hz",
    Dimension.POWER: "w",
    Dimension.TIME: "s",
}
_PART_TYPES = get_type_hints(Chip)


@cache
def place_of(key: str) -> tuple[str, str, str]:
    """The part, the field and any format. A field is its key's last word and its unit, as `dram.latency_s` is."""
    words = key.split(".")
    dtype = words.pop() if words[-1] in BITS else ""
    field = words.pop()
    kind = KEYS[key].kind
    if isinstance(kind, Quantity):
        field = f"{field}_{_UNITS[kind.dimension]}".replace("bandwidth_", "")
    return "".join(words), field, dtype


def fields_from(figures: Mapping[str, Figure], tiles: int) -> dict[str, Any]:
    """The fields of a Chip that its figures give."""
    parts = defaultdict[str, dict[str, Any]](dict, tiles={"count": tiles})
    for key, figure in figures.items():
        part, field, dtype = place_of(key)
        if dtype:
            parts[part].setdefault(field, {})[dtype] = figure.value
        else:
            parts[part][field] = figure.value
    own = parts.pop("")
    return own | {part: _PART_TYPES[part](**values) for part, values in parts.items()}
