"""Put the files that a run names into a study, and lay them out again for the readers."""

import base64
import hashlib
import json
import os
import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from explorer.errors import InputError
from explorer.files import read_text, write_whole
from explorer.hardware.chip import load_chip
from explorer.hardware.layers import locate_chip, shipped_chips
from explorer.plan.options import Options
from explorer.toml_files import key_lines, toml_text
from explorer.workload.hub import fetch_config
from explorer.workload.models import load_model, model_file

Files = dict[str, Any]  # by relative path: a text file's lines, or a binary one's bytes, deflated and in base 64

_UNSAFE = r'[\x00-\x1f/\\:*?"<>|\ud800-\udfff]'
_LARGEST_FILE_BYTES = 2**28


def unpacked_folder() -> Path:
    return Path(os.environ.get("CHIP_EXPLORER_CACHE") or user_cache_path("chip-explorer")).resolve() / "studies"


def _portable(name: str) -> str:
    return re.sub(_UNSAFE, "_", name).strip(". ") or "_"


def pack(options: Options) -> tuple[Options, Files]:
    """The options come back naming the packed files. Shipped chips and presets stay names."""
    files: Files = {}
    return replace(options, chip=_pack_chip(options, files), model=_pack_model(options, files)), files


def _pack_chip(options: Options, files: Files) -> str:
    shipped, reference, parent = {locate_chip(name): name for name in shipped_chips()}, "", ""
    for depth, path in enumerate(load_chip(options.chip, options.settings).files):
        if path in shipped:
            reference = parent = shipped[path]
            continue
        text = read_text(path)
        lines = text.split("\n")
        if parent:
            lines[key_lines(text)["extends"] - 1] = f"extends = {toml_text(parent)}"
        reference = f"chip-{depth}/{_portable(path.name)}"
        files[reference], parent = lines, f"../{reference}"
    return reference


def _pack_model(options: Options, files: Files) -> str:
    if options.model.strip().lower().startswith("hf:"):
        repository = options.model.strip()[3:].strip()
        path, folder = fetch_config(repository), repository.rpartition("/")[2]
    elif found := model_file(options.model):
        # A config.json takes its name from its folder.
        path, folder = found, found.resolve().parent.name if found.stem.lower() == "config" else ""
    else:
        return options.model
    reference = "/".join(_portable(part) for part in ("model", folder, path.name) if part)
    if path.suffix.lower() == ".onnx":
        from explorer.study.bare_onnx import without_weights

        files[reference] = base64.b64encode(zlib.compress(without_weights(path))).decode()
    else:
        load_model(str(path))  # it may have been damaged since the run
        files[reference] = read_text(path).split("\n")
    return reference


def _content(name: str, packed: object) -> bytes:
    if any(part != _portable(part) for part in name.split("/")):
        raise ValueError("the name leads out of the study")
    if isinstance(packed, list):
        return "\n".join(packed).encode()
    inflater = zlib.decompressobj()
    content = inflater.decompress(base64.b64decode(str(packed), validate=True), _LARGEST_FILE_BYTES)
    if not inflater.eof:
        raise ValueError("cut short")
    return content


def unpack(options: Options, files: object, source: str) -> Options:
    """Into a folder of the cache that is named after the content, so that no study disturbs another."""
    try:
        if not isinstance(files, dict):
            raise TypeError
        contents = {name: _content(name, packed) for name, packed in files.items()}
    except (ValueError, TypeError, zlib.error):
        raise InputError("an embedded file is damaged", "Use another copy.", source=source, key="files") from None
    folder = unpacked_folder() / hashlib.sha256(json.dumps(files).encode()).hexdigest()[:16]
    for name, content in contents.items():
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not (path.is_file() and path.read_bytes() == content):
                write_whole(path, content)
        except OSError as error:
            cause = f"its files cannot be unpacked into {folder} ({error.strerror})"
            raise InputError(cause, "Name another folder in CHIP_EXPLORER_CACHE.", source=source) from None
    chip, model = (str(folder / name) if name in contents else name for name in (options.chip, options.model))
    return replace(options, chip=chip, model=model)
