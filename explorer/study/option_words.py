"""A run's options from text: the same in a table's cell, a sweep's values, a comparison's side and a keyword."""

import re
from typing import Any, get_args, get_origin, get_type_hints

from explorer.hardware.spec.kinds import Choice, Flag, Number
from explorer.plan.options import Options
from explorer.study.words import CHOICES
from explorer.units.quantities import parse_count
from explorer.workload.readers.recommender_file import LARGEST_SKEW

OPTION_TYPES: dict[str, type] = {  # of those that take one value
    name: (get_args(hint) or [hint])[0]
    for name, hint in get_type_hints(Options).items()
    if get_origin(hint) is not tuple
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
    if word == "auto" or (word == "none" and default is None and word not in CHOICES.get(name, ())):
        return default
    if name in CHOICES:
        return Choice(CHOICES[name]).read(text, None)
    if OPTION_TYPES[name] is str:
        return word or default
    if OPTION_TYPES[name] is int:
        return parse_count(text)
    return (Flag() if OPTION_TYPES[name] is bool else Number(0, LARGEST_SKEW, whole=False)).read(text, None)
