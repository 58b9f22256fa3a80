"""A typed result as JSON data, and its figures by their JSON keys.

A result is a frozen dataclass, or a NamedTuple where there are many, whose fields are the JSON's keys in order.
A field whose default is None has no key while it is None. Any other None is written as null.
"""

from dataclasses import fields, is_dataclass
from enum import StrEnum
from functools import cache
from typing import Any

_PLAIN_TYPES = (str, int, float, bool, list[str])


def to_json(result: Any) -> dict[str, Any]:
    """In dictionaries, lists, strings and numbers alone."""
    if not isinstance(result, tuple):
        return {key: _plain(getattr(result, key)) for key in json_keys(result)}
    # A run lists up to 50,000 rows, so only the fields that may need it are converted.
    keys, to_convert = _layout(type(result))
    data = dict(zip(keys, result, strict=True))
    for key in to_convert:
        data[key] = _plain(data[key])
    return data


def json_keys(result: Any) -> list[str]:
    if isinstance(result, tuple):
        return list(_layout(type(result))[0])
    return [one.name for one in fields(result) if one.default is not None or getattr(result, one.name) is not None]


def field_values(result: Any, kind: Any) -> dict[str, Any]:
    """Those of the dataclass `kind`, from which to build a result that extends it."""
    return {one.name: getattr(result, one.name) for one in fields(kind)}


def look_up(result: Any, key: str) -> Any:
    """For a key that is chosen at run time, such as `latency_s`, `memory.weight_bytes` or `sram.0.peak_bytes`.

    It gives None for a figure that this run's phase does not have, and raises KeyError for one that no run has.
    """
    value = result
    for name in key.split("."):
        try:
            value = _part(value, name)
        except (AttributeError, LookupError):
            raise KeyError(f"{type(result).__name__} has no {key}") from None
    return value


def _part(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return value[name]
    if name.isdigit():
        return value[int(name)]
    part = getattr(value, name)
    if callable(part):
        raise KeyError(name)
    return part


@cache
def _layout(row_type: type) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A NamedTuple's keys, and those among them whose values are not JSON data already."""
    types = row_type.__annotations__
    return tuple(types), tuple(key for key in types if types[key] not in _PLAIN_TYPES)


def _plain(value: Any) -> Any:
    if isinstance(value, StrEnum):
        return str(value)
    if hasattr(value, "_fields") or is_dataclass(value):
        return to_json(value)
    if isinstance(value, list | tuple):
        return [_plain(member) for member in value]
    if isinstance(value, dict):
        return {str(key): _plain(member) for key, member in value.items()}
    return value
