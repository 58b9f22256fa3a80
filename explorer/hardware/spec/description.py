"""What is said of a chip that was changed. The original's `about` quotes figures that may no longer hold."""

from collections.abc import Sequence

from explorer.hardware.spec.entries import ChipLayer
from explorer.hardware.spec.figures import Figure, Figures
from explorer.hardware.spec.keys import KEYS


def _list_changes(described: Figures, changed: Figures, layers: Sequence[ChipLayer]) -> list[str]:
    changes = {}
    for layer in layers:
        for name in sorted(layer.removed):
            had_it = described.has_section(name) or name in described.by_key
            if had_it and name not in changed.by_key and (name not in KEYS or KEYS[name].is_figure):
                changes[name] = f"{name} removed"
        for key in layer.entries:
            if KEYS[key].is_figure and key in changed and changed[key] != described.get(key):
                changes[key] = f"{key} is {changed.by_key[key].text}"
        if changed.get("scale_out") != described.get("scale_out"):
            for key, entry in layer.level_edits.items():
                changes[key] = f"{key} is {entry.raw}"
    return list(changes.values())


def replace_description(described: Figures, changed: Figures, layers: Sequence[ChipLayer]) -> None:
    """`layers` lead from the chip that was last described to the changed one."""
    if changes := _list_changes(described, changed, layers):
        text = f"Made from {described.get('name', 'another chip')}, with these changes: {'; '.join(changes)}."
        changed.by_key["about"] = Figure("about", text, "derived", "From the changes")
