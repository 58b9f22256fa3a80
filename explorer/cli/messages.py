"""Warnings go to standard error, so that the output can be piped."""

import sys
from collections.abc import Iterable

from explorer.units.display import printable


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)
