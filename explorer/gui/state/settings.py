"""What is remembered between starts. Damaged settings, or a home that cannot be written to, cost only the memory."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_config_path

from explorer.errors import InputError
from explorer.files.json_files import read_json
from explorer.files.text import write_whole

_SETTINGS_FORMAT = 1
Value = TypeVar("Value")


def settings_file() -> Path:
    return Path(os.environ.get("CHIP_EXPLORER_SETTINGS") or user_config_path("chip-explorer") / "settings.json")


class Settings:
    """Without a file, as for a screenshot, nothing is read or kept."""

    def __init__(self, path: Path | None) -> None:
        self._path = path

    def _read(self) -> dict[str, Any]:
        if not self._path:
            return {}
        try:
            settings = read_json(self._path, "damaged", "")
        except InputError:
            return {}
        return settings if isinstance(settings, dict) else {}

    def get(self, key: str, default: Value) -> Value:
        value = self._read().get(key)
        return value if isinstance(value, type(default)) else default

    def keep(self, **values: object) -> None:
        """Read afresh, since another window may have written meanwhile."""
        if self._path:
            settings = self._read() | {"format": _SETTINGS_FORMAT, **values}
            with suppress(InputError, OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(self._path, json.dumps(settings, indent=2).encode())
