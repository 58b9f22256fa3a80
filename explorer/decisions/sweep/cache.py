"""Finished points on disk, under a digest of all that they depend on."""

import hashlib
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

from explorer.errors import InputError
from explorer.files.text import write_whole
from explorer.study.unpacking import unpacked_folder

_LARGEST_BYTES = 2**30
_SHARE_BETWEEN_TRIMS = 1 / 16  # of the cache; each trim frees this much, as listing the folder is slow
_BLOCK_BYTES = 4096  # the least that a file takes on most disks
_PACKAGE = Path(__file__).resolve().parents[2]
_ONLY_SHOWING = ("api", "cli", "drawing", "gui", "report", "tours")
_SEAL_BYTES = 32


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths, key=lambda path: path.parts):
        digest.update(path.name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def _own_files(*endings: str) -> list[Path]:
    found = (path for path in _PACKAGE.rglob("*") if path.suffix in endings)
    return [path for path in found if path.relative_to(_PACKAGE).parts[0] not in (*_ONLY_SHOWING, "chipdefs")]


@cache
def _source_digest() -> str:
    return _digest(_own_files(".py", ".toml", ".csv"))


@cache
def _binary_digest() -> str:
    """A desktop bundle has its code inside the program."""
    paths = _own_files(".so", ".pyd")
    if getattr(sys, "frozen", False):
        paths.append(Path(sys.executable))
    return _digest(paths)


def product_version() -> str:
    """Of the code, presets and shipped chips; the same on every platform."""
    chips = (Path(str(item)) for item in files("explorer.chipdefs").iterdir() if item.name.endswith(".toml"))
    return _source_digest() + _digest(chips)


class PointCache:
    def __init__(self) -> None:
        self.folder = unpacked_folder().with_name("points")
        self.version = product_version()
        self.failure = ""  # why points could not be kept
        self._room_bytes = 0  # that may be written before the next trim

    def key(self, *inputs: object) -> str:
        return hashlib.sha256(repr((self.version, _binary_digest(), inputs)).encode()).hexdigest()

    @staticmethod
    def _seal(key: str, content: bytes) -> bytes:
        return hashlib.sha256(key.encode() + content).digest()

    def read(self, key: str) -> bytes | None:
        try:
            kept = (self.folder / key).read_bytes()
        except OSError:
            return None
        return kept[_SEAL_BYTES:] if kept[:_SEAL_BYTES] == self._seal(key, kept[_SEAL_BYTES:]) else None

    def write(self, key: str, content: bytes) -> None:
        """A failure costs only the reuse of this point."""
        size_bytes = max(_SEAL_BYTES + len(content), _BLOCK_BYTES)
        if size_bytes > self._room_bytes:
            self._room_bytes = max(int(_LARGEST_BYTES * _SHARE_BETWEEN_TRIMS), size_bytes)
            self._trim(_LARGEST_BYTES - self._room_bytes)
        self._room_bytes -= size_bytes
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_whole(self.folder / key, self._seal(key, content) + content)
        except (OSError, InputError):
            self.failure = (
                f"Finished points cannot be kept in {self.folder}. Name another folder in CHIP_EXPLORER_CACHE."
            )

    def _trim(self, most_bytes: int) -> None:
        """Drop the oldest points. Another sweep may be dropping the same ones."""
        entries = []
        with suppress(OSError):
            for path in self.folder.iterdir():
                with suppress(OSError):
                    status = path.stat()
                    entries.append((status.st_mtime, max(status.st_size, _BLOCK_BYTES), path))
        held_bytes = 0
        for _, size_bytes, path in sorted(entries, reverse=True):
            held_bytes += size_bytes
            if held_bytes > most_bytes:
                with suppress(OSError):
                    path.unlink()
