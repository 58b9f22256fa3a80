"""What made an export: the version, and the command that gives the same run."""

import os
import shlex
from dataclasses import fields

from explorer.plan.options import Options
from explorer.study.words import REPEATED
from explorer.version import __version__

_REPEATED_FLAGS = {field: f"--{flag}" for flag, field in REPEATED.items()}


def version() -> str:
    return f"Chip Explorer {__version__}"


def _quote(word: str) -> str:
    """For a POSIX shell. Control characters are spelled out, so that pasting them does nothing."""
    if word.isprintable():
        return shlex.quote(word)
    spelled = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\{byte:03o}" for byte in os.fsencode(word))
    return f"$'{''.join(spelled)}'"


def _option(flag: str, value: object) -> str:
    text = str(value)
    return f"{flag}{'=' if text.startswith('-') else ' '}{_quote(text)}"


def reproducing_command(options: Options, width: int | None = None) -> str:
    """With only what differs from the defaults. Given a width, it continues over lines of about that length."""
    parts = [
        "chip-explorer run",
        *(_quote("./" * name.startswith("-") + name) for name in (options.chip, options.model)),
    ]
    for field in fields(options):
        value = getattr(options, field.name)
        flag = _REPEATED_FLAGS.get(field.name, f"--{field.name.replace('_', '-')}")
        if field.name in ("chip", "model") or value == field.default:
            continue
        if isinstance(value, bool):
            parts.append(flag if value else f"{flag} off")
        else:
            parts += [_option(flag, one) for one in (value if isinstance(value, tuple) else [value])]
    lines = parts[:1]
    for part in parts[1:]:
        if width and len(lines[-1]) + len(part) > width:
            lines.append(f"  {part}")
        else:
            lines[-1] += f" {part}"
    return " \\\n".join(lines)
