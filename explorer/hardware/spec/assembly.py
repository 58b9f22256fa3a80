"""Turn a chip's figures, which go by dotted keys, into its typed parts."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from explorer.hardware.chip import Chip
from explorer.hardware.spec.figures import Figure
from explorer.hardware.spec.keys import KEYS
from explorer.hardware.spec.kinds import Quantity, Record, Several, ValueKind
from explorer.units.formats import BITS, Format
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


class FieldPlace(NamedTuple):
    """Where a key's value lies in a `Chip`."""

    part: str  # empty for the chip's own fields
    field: str
    dtype: Format | None  # where the field is a mapping by format


def field_name(word: str, kind: ValueKind) -> str:
    """A field is its key's last word and its unit: `latency_s`, `port_bytes_per_s`."""
    if not isinstance(kind, Quantity):
        return word
    return f"{word}_{_UNITS[kind.dimension]}".replace("bandwidth_", "")


@cache
def place_of(key: str) -> FieldPlace:
    words = key.split(".")
    dtype = Format(words.pop()) if words[-1] in BITS else None
    field = field_name(words.pop(), KEYS[key].kind)
    return FieldPlace("".join(words), field, dtype)


def typed_value(figure: Figure) -> Any:
    """The figure's value as a `Chip` holds it: a list of tables becomes a tuple of dataclasses."""
    kind = KEYS[figure.key].kind
    if not (isinstance(kind, Several) and isinstance(kind.item, Record)):
        return figure.value
    record = kind.item
    names = {word: field_name(word, field_kind) for word, field_kind in record.fields.items()}
    parts = []
    for table in figure.value:
        values = {names[word]: value for word, value in table.items()}
        parts.append(record.part(**values))
    return tuple(parts)


def fields_from(figures: Mapping[str, Figure], tiles: int) -> dict[str, Any]:
    """The fields of a Chip that its figures give."""
    values_by_part = defaultdict[str, dict[str, Any]](dict, tiles={"count": tiles})
    for key, figure in figures.items():
        place = place_of(key)
        values = values_by_part[place.part]
        if place.dtype:
            values.setdefault(place.field, {})[place.dtype] = figure.value
        else:
            values[place.field] = typed_value(figure)
    fields = values_by_part.pop("")
    for part, values in values_by_part.items():
        fields[part] = _PART_TYPES[part](**values)
    return fields
