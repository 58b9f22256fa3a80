"""A run's options from text: the same in a table's cell, a sweep's values, a comparison's side and a keyword."""

import re
from typing import Any, get_args, get_origin, get_type_hints

from explorer.hardware.spec.kinds import Choice, Flag, Number
from explorer.plan.options import Options
from explorer.study.words import CHOICES
from explorer.units.quantities import parse_count
from explorer.workload.readers.recommender_file import LARGEST_SKEW


def _plain_type(hint: Any) -> type:
    """`int` for `int | None`, and `str` for an enum of words."""
    kind = get_args(hint)[0] if get_args(hint) else hint
    return str if issubclass(kind, str) else kind


# Of those that take one value.
OPTION_TYPES = {
    name: _plain_type(hint) for name, hint in get_type_hints(Options).items() if get_origin(hint) is not tuple
}


def option_name(spelling: str) -> str:
    """`--KV-dtype` and `KV dtype` are `kv_dtype`."""
    return re.sub(r"[\s-]+", "_", spelling.strip().lstrip("-").lower()).replace("optimizer", "optimiser")


def read_option(name: str, text: str) -> Any:
    """`auto` gives the default, as does `none` where that is to leave it open. Raises ValueError("cause; remedy")."""
    word = text.strip().lower()
    default = getattr(Options, name, "")
    if default == "":
        return text  # the chip or the model
    none_is_default = default is None and "none" not in CHOICES.get(name, ())
    if word == "auto" or (word == "none" and none_is_default):
        return default
    if name in CHOICES:
        return Choice(CHOICES[name]).read(text, None)
    if OPTION_TYPES[name] is str:
        return word or default
    if OPTION_TYPES[name] is int:
        return parse_count(text)
    if OPTION_TYPES[name] is bool:
        return Flag().read(text, None)
    return Number(0, LARGEST_SKEW, whole=False).read(text, None)  # the skew is the only fraction
