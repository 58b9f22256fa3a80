"""Options and views to and from the plain tables of JSON and TOML, checked against their fields' types."""

import math
from dataclasses import MISSING, dataclass, fields
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from explorer.errors import InputError, suggestion
from explorer.files.json_files import plain_keys
from explorer.plan.options import Options
from explorer.study.words import CHOICES, COLOURINGS
from explorer.units.quantities import parse_count


@dataclass(frozen=True)
class View:
    """Where to look in a run. Times count only in a run of `duration_ps`; otherwise `at` or `operator` does."""

    zoom: str = "chip"
    colouring: str = COLOURINGS[0]
    panel: str | None = None
    operator: str | None = None
    at: float | None = None
    duration_ps: int | None = None
    cursor_ps: int | None = None
    micro_batch: int = 0
    timeline_ps: tuple[int, int] | None = None
    range_ps: tuple[int, int] | None = None
    selected_node: int | None = None


Record = TypeVar("Record", bound=Options | View)


def to_table(record: Options | View) -> dict[str, Any]:
    """Only what differs from the defaults."""
    return {field.name: value for field in fields(record) if (value := getattr(record, field.name)) != field.default}


def from_table(kind: type[Record], table: object, source: str, place: str) -> Record:
    def error(name: str, cause: str, remedy: str = "Mend it, or use another copy.") -> InputError:
        return InputError(cause, remedy, source=source, key=f"{place}.{name}".rstrip("."))

    if not isinstance(table, dict):
        raise error("", "this is missing, or is not a table")
    hints = get_type_hints(kind)
    values = dict[str, Any]()
    given = plain_keys(table, source)
    for field in fields(kind):
        if field.default is MISSING and field.name not in given:
            raise error(field.name, "this is missing")
    for name, raw in given.items():
        if name not in hints:
            raise error(name, "there is no such key", suggestion(name, hints) or "Update Chip Explorer, or remove it.")
        try:
            values[name] = value = _read(hints[name], raw)
            if kind is Options and type(value) is int:
                parse_count(str(value))
            if name == "at" and not 0 <= (value or 0) <= 1:
                raise ValueError(raw)
        except (ValueError, OverflowError):
            raise error(name, f"{str(raw)[:60]} is not a possible value") from None
        if name in CHOICES and value is not None:
            values[name] = {word.lower(): word for word in CHOICES[name]}.get(value.strip().lower())
            if not values[name]:
                raise error(name, f"{str(raw)[:60]} is not a possible value", f"Use {', '.join(CHOICES[name])}.")
    return kind(**values)


def _read(hint: Any, raw: Any) -> Any:
    parts = get_args(hint)
    if isinstance(hint, UnionType):
        return None if raw is None else _read(parts[0], raw)
    if get_origin(hint) is tuple and isinstance(raw, list | tuple):
        parts = (parts[0],) * len(raw) if parts[-1] is ... else parts
        return tuple(_read(part, item) for part, item in zip(parts, raw, strict=True))
    if hint is float and type(raw) in (int, float) and math.isfinite(raw):
        return float(raw)
    if hint is str and isinstance(raw, str) and b"\0" not in raw.encode():
        return raw
    if hint is int and type(raw) in (int, float) and 0 <= raw < 2**63 and not raw % 1:
        return int(raw)
    if hint is bool and type(raw) is bool:
        return raw
    raise ValueError(raw)
