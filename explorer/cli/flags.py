"""Lay the flags that were given over a run's options, or over a view."""

from argparse import Namespace
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # `model` needs neither studies nor the planner
    from explorer.plan.options import Options
    from explorer.study.tables import View

Flagged = TypeVar("Flagged", bound="Options | View")


def with_flags(record: Flagged, arguments: Namespace) -> Flagged:
    """A flag that may be repeated adds to what is there."""
    names = {field.name for field in fields(record)} - {"chip", "model"}
    given: dict[str, Any] = {}
    for name in names & set(vars(arguments)):
        value = getattr(arguments, name)
        given[name] = (*getattr(record, name), *value) if isinstance(value, list) else value
    return replace(record, **given)
