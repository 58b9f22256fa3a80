"""Read and write `.study` files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from explorer.errors import InputError
from explorer.files import LARGEST_TEXT_BYTES
from explorer.nested import plain_keys, read_json
from explorer.plan.options import Options
from explorer.study.embedding import pack, unpack
from explorer.study.tables import View, from_table, to_table

STUDY_FORMAT = 1
_OWN_KEYS = ("study_format", "options", "view", "files")


@dataclass(frozen=True)
class Study:
    options: Options
    view: View = field(default_factory=View)
    sections: Mapping[str, Any] = field(default_factory=dict)  # any others, kept as they are


def study_bytes(study: Study) -> bytes:
    options, files = pack(study.options)
    table = {"study_format": STUDY_FORMAT, "options": to_table(options), "view": to_table(study.view)}
    content = f"{json.dumps({**table, **study.sections, 'files': files}, indent=1)}\n".encode()
    if len(content) > LARGEST_TEXT_BYTES:
        raise InputError("the model's file is too large for a study to hold", "Share the file and the options instead.")
    return content


def read_study(path: Path) -> Study:
    """Its options name copies of the embedded files."""
    table = read_json(path, "the study is damaged or cut short", "Use another copy.")
    table = plain_keys(table, path.name) if isinstance(table, dict) else {}
    version = table.get("study_format", 0)
    if type(version) not in (int, float) or version % 1 or not version >= 1:
        cause = "this is not a study, as it has no study_format that is a whole number"
        raise InputError(cause, "Choose a file saved by Chip Explorer.", source=path.name)
    if version > STUDY_FORMAT:
        cause = f"the study has format {version}, and this version reads up to {STUDY_FORMAT}"
        raise InputError(cause, "Update Chip Explorer.", source=path.name)
    options = from_table(Options, table.get("options"), path.name, "options")
    view = from_table(View, table.get("view", {}), path.name, "view")
    sections = {key: value for key, value in table.items() if key not in _OWN_KEYS}
    return Study(unpack(options, table.get("files", {}), path.name), view, sections)
