"""Write chip-keys.md and chip.schema.json from the table of keys: `.venv/bin/python docs/make_reference.py`."""

import json
from pathlib import Path

from explorer.hardware.spec.keys import KEYS, SECTION_TITLES, section_of
from explorer.hardware.spec.kinds import Choice, Flag, Number, Pair, Quantity, Record, Several, ValueKind
from explorer.hardware.spec.schema import chip_schema
from explorer.units.formats import BITS


def describe(kind: ValueKind) -> str:
    match kind:
        case Quantity():
            return f'`"{kind.dimension.value}"`'
        case Choice():
            return ", ".join(f"`{option}`" for option in kind.options)
        case Several():
            return f"list of {describe(kind.item)}"
        case Record():
            return f"`{{ {', '.join(kind.fields)} }}`"
    return {Flag: "`true`, `false`", Number: "number", Pair: "`[a, b]`"}.get(type(kind), "text")


def key_reference() -> str:
    lines = [
        "# Keys of a chip file",
        "",
        "Made by `docs/make_reference.py`. [Chip files](chip-files.md) explains how to use them, and",
        "`chip-explorer spec FILE` shows the default that each takes for your chip, with its reason.",
        f"FORMAT is one of {', '.join(f'`{dtype}`' for dtype in BITS)}.",
    ]
    for section, title in SECTION_TITLES.items():
        lines += ["", f"## {title}", "", "| Key | Value | Meaning |", "|---|---|---|"]
        rows = {}
        for name, key in KEYS.items():
            table, _, leaf = name.rpartition(".")
            if section_of(name) == section:
                rows[f"{table}.FORMAT" if leaf in BITS else name] = (
                    f"{describe(key.kind)} | {key.title.split(',')[0]}. {key.about}"
                )
        lines += [f"| `{name}` | {rest} |" for name, rest in rows.items()]
    return "\n".join(lines) + "\n"


def reference_files() -> dict[str, str]:
    return {"chip-keys.md": key_reference(), "chip.schema.json": json.dumps(chip_schema(), ensure_ascii=False) + "\n"}


if __name__ == "__main__":
    for name, text in reference_files().items():
        (Path(__file__).parent / name).write_text(text, "utf-8")
