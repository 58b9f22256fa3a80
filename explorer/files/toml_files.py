"""Read TOML with messages that name the line and the cause, and write its values."""

import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from explorer.errors import InputError
from explorer.files.json_files import check_nesting, too_deep

_REMEDIES = {  # by what the line holds; the last is for any
    r"[“”„‘’«»]": 'Use straight quotation marks: clock = "1.5 GHz".',
    r"^\s*```": "Remove the code fence.",
    r'"[^"]*\\': "Write paths with /, not \\.",
    r"=\s*[0-9]+[,'][0-9,.' ]*$|\b[0-9]+,0[0-9]": "Write numbers with a decimal point, and no commas in them.",
    "": 'Write key = value once on each line, with text and quantities in quotes: clock = "1.5 GHz".',
}
# A text that is not closed matches too, or each of its quotation marks would start another search.
_TEXT_OR_COMMENT = re.compile(r"""(?s:("{3}|'{3}).*?(?:\1|\Z))|"(?:\\.|[^"\n])*+"?|'[^'\n]*+'?|#.*""")


def plain_spaces(text: str) -> str:
    """Text that is copied from a web page has others, which TOML refuses."""
    return re.sub("[\N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}]", " ", text)


def parse_toml(text: str, origin: str) -> dict[str, Any]:
    try:
        table = tomllib.loads(plain_spaces(text))
    except RecursionError:
        raise too_deep(origin) from None
    except ValueError as error:
        raise _syntax_error(str(error), text, origin) from None
    check_nesting(table, origin)
    # The tags of sources keep their case, so M1 and m1 are two.
    caseless = {name: value for name, value in table.items() if name.lower() != "sources"}
    if key := _given_twice(caseless):
        raise InputError("it is given twice", "Remove one.", source=origin, line=key_lines(text).get(key), key=key)
    return table


def _syntax_error(message: str, text: str, origin: str) -> InputError:
    lines = text.rstrip().split("\n")
    number = len(lines)
    cause = message
    if place := re.search(r" \(at (?:line (\d+), column \d+|end of document)\)", message):
        cause = message[: place.start()]
        if place[1]:
            number = min(int(place[1]), number)
    key = next((key for key, line in key_lines(text).items() if line == number), "")
    faulty_line = lines[number - 1][:1000]
    remedy = next(remedy for sign, remedy in _REMEDIES.items() if re.search(sign, faulty_line))
    return InputError(f"not valid TOML ({cause})", remedy, source=origin, line=number, key=key)


def _given_twice(value: object) -> str:
    """A key with two spellings, which TOML tells apart by their case and the readers do not."""
    if isinstance(value, list):
        return next(filter(None, map(_given_twice, value)), "")
    if not isinstance(value, dict):
        return ""
    seen = set()
    for name, inner in value.items():
        if name.lower() in seen:
            return name.lower()
        if key := _given_twice(inner):
            return f"{name.lower()}.{key}"
        seen.add(name.lower())
    return ""


def key_lines(text: str) -> dict[str, int]:
    """Where each key first stands: tomllib keeps no positions."""
    lines: dict[str, int] = {}
    table = ""
    # A text of several lines may hold what looks like a key or a heading.
    text = _TEXT_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n") or found[0], text)
    for number, line in enumerate(text.lower().split("\n"), start=1):
        if heading := re.match(r"\s*+\[++\s*+([\w.\- ]++)\s*\]", line):
            table = f"{heading[1].strip()}."
            lines.setdefault(table[:-1], number)
        elif key := re.match(r"""\s*+["']?([\w.\- ]++)["']?\s*=""", line):
            lines.setdefault(table + key[1].strip(), number)
    return lines


def _key_text(key: str) -> str:
    return key if re.fullmatch(r"[a-z_]+", key) else json.dumps(key)


def toml_text(raw: Any) -> str:
    """A value, on one line."""
    if isinstance(raw, Mapping):
        pairs = [f"{_key_text(key)} = {toml_text(value)}" for key, value in raw.items()]
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(raw, list | tuple):
        return f"[{', '.join(map(toml_text, raw))}]"
    if isinstance(raw, str):
        return json.dumps(raw, ensure_ascii=False).replace("\x7f", " ")  # JSON lets DEL stand, and TOML does not
    return str(raw).lower()
