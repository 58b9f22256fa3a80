"""A variant of a chip: its settings, with the die area and static power that they add written in as two more."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from explorer.analysis.bottleneck.changed_chip import setting_key, with_setting, without_setting
from explorer.decisions.spelling import spell
from explorer.hardware.chip import Chip
from explorer.hardware.silicon import estimate_silicon
from explorer.hardware.spec.keys import KEYS
from explorer.hardware.spec.loading import load_chip
from explorer.plan.options import Options

_SILICON_KEYS = ("die_area", "energy.static")
_DIGITS = 5


class Change(NamedTuple):
    key: str
    before: str
    after: str
    origin: str  # edited, follows, estimated from the area, or just differs


def _value(chip: Chip, key: str) -> object:
    return chip.figures[key].value if key in chip.figures else None


def _silicon_settings(reference: str, settings: tuple[str, ...]) -> tuple[str, ...]:
    """Not for a figure that was set by hand, or whose default already follows the change."""
    original = load_chip(reference)
    variant = load_chip(reference, settings)
    silicon = estimate_silicon(original, variant)
    if not silicon.added_m2:
        return ()
    values = (silicon.area_m2, original.energy.static_w + silicon.static_w)
    stated = set(map(setting_key, settings))
    return tuple(
        f"{key}={spell(KEYS[key].kind, value, _DIGITS)}"
        for key, value in zip(_SILICON_KEYS, values, strict=True)
        if key not in stated and _value(variant, key) == _value(original, key)
    )


def own_settings(options: Options) -> tuple[str, ...]:
    """Without those that the rules added. They are known by being what the rules give for the settings before them."""
    settings = options.settings
    added = set[str]()
    for at, setting in enumerate(settings):
        if setting_key(setting) in _SILICON_KEYS:
            earlier = tuple(one for one in settings[:at] if one not in added)
            added |= {setting} & set(_silicon_settings(options.chip, earlier))
    return tuple(setting for setting in settings if setting not in added)


def edited(options: Options, edits: Mapping[str, str]) -> Options:
    """An empty text takes an edit back. Raises InputError for a value that the chip cannot have."""
    settings = own_settings(options)
    for key, text in edits.items():
        settings = with_setting(settings, key, text) if text else without_setting(settings, key)
    settings += _silicon_settings(options.chip, settings)
    load_chip(options.chip, settings)
    return replace(options, settings=settings)


def list_changes(baseline: Chip, variant: Chip, options: Options) -> list[Change]:
    """Every figure that differs, the edited ones first."""
    origins = dict.fromkeys(map(setting_key, options.settings), "estimated")
    origins |= dict.fromkeys(map(setting_key, own_settings(options)), "edited")
    changes = []
    for key in (key for key in KEYS if KEYS[key].is_figure and _value(baseline, key) != _value(variant, key)):
        before, after = (chip.figures[key].text if key in chip.figures else "none" for chip in (baseline, variant))
        if before == after:
            before, after = (spell(KEYS[key].kind, chip.figures[key].value, 8) for chip in (baseline, variant))
        if before != after:
            changes.append(Change(key, before, after, origins.get(key, "follows" if options.settings else "differs")))
    return sorted(changes, key=lambda change: change.origin != "edited")
