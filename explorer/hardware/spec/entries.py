"""What one file, or the `--set` options, says about a chip, before it is read as values."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from explorer.errors import InputError, refusal


@dataclass(frozen=True)
class Entry:
    raw: Any
    status: str
    source: str


@dataclass(frozen=True)
class ChipLayer:
    origin: str
    path: Path | None = None
    entries: dict[str, Entry] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)  # keys and tables that are set to none
    level_edits: dict[str, Entry] = field(default_factory=dict)  # by keys such as scale_out.rack.links

    def error(self, key: str, problem: str) -> InputError:
        """`problem` is "cause; remedy"."""
        known = key
        while known and known not in self.lines:
            known = known.rpartition(".")[0]
        return refusal(problem, source=self.origin, line=self.lines.get(known), key=key)
