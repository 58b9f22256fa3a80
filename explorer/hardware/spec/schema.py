"""The JSON Schema of a chip file, for editors."""

from typing import Any

from explorer.hardware.spec.keys import FORMAT_VERSION, KEYS, STATUSES


def _table(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def chip_schema() -> dict[str, Any]:
    status = {"enum": list(STATUSES)}
    root = _table(
        format={"const": FORMAT_VERSION, "description": "The version of the file format."},
        extends={"type": "string", "description": "A shipped chip, or a file, to start from."},
        status=status | {"description": "The status of figures that give none."},
        sources={"type": "object", "additionalProperties": {"type": "string"}, "description": "Sources, by tag."},
    )
    for name, key in KEYS.items():
        *tables, leaf = name.split(".")
        table = root
        for part in tables:
            table = table["properties"].setdefault(part, _table())
        sourced = _table(value=key.kind.schema(), status=status, source={"type": "string"}) | {"required": ["value"]}
        table["properties"][leaf] = {"description": key.about, "anyOf": [key.kind.schema(), sourced]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Chip Explorer chip file",
        **root,
        "anyOf": [{"required": ["extends"]}, {"required": ["name", "tiles"]}],
    }
