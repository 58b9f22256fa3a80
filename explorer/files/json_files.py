"""Read JSON, and refuse what a parser of JSON or TOML lets through: great depth, and a key that is given twice."""

import json
from pathlib import Path
from typing import Any

from explorer.errors import InputError
from explorer.files.text import read_text

DEEPEST_NESTING = 64


def too_deep(source: str) -> InputError:
    return InputError(f"it is nested more than {DEEPEST_NESTING} deep", "Choose another file.", source=source)


def check_nesting(value: object, source: str) -> None:
    level = [value]
    for _ in range(DEEPEST_NESTING):
        groups = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        if not (level := [item for group in groups for item in group if isinstance(item, dict | list)]):
            return
    raise too_deep(source)


def plain_keys(table: dict[str, Any], source: str) -> dict[str, Any]:
    """A key in other letter case would be passed over, and its default taken."""
    plain: dict[str, Any] = {}
    for spelling, value in table.items():
        if plain.setdefault(key := spelling.strip().lower(), value) is not value and plain[key] != value:
            raise InputError("it is given twice", "Remove one.", source=source, key=key[:60])
    return plain


def read_json(path: Path, problem: str, remedy: str) -> Any:
    """`problem` and `remedy` are for a file that is not JSON."""

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        for key, value in pairs if len(found) < len(pairs) else ():
            if value != found[key]:
                raise InputError("it is given twice", "Remove one.", source=path.name, key=key[:60])
        return found

    try:
        value = json.loads(read_text(path), object_pairs_hook=table)
    except RecursionError:
        raise too_deep(path.name) from None
    except json.JSONDecodeError as error:
        before = error.doc[: error.pos].rstrip()[-1:]
        after = error.doc[error.pos :][:1]
        if before == "," and after in ("}", "]"):
            remedy = "Remove the comma after the last item."
        elif after in ("/", "#", "`"):
            remedy = "JSON has no comments or code fences, so remove this one."
        raise InputError(f"{problem} ({error.msg})", remedy, source=path.name, line=error.lineno) from None
    except ValueError:
        raise InputError(f"{problem} (a number is too long)", remedy, source=path.name) from None
    check_nesting(value, path.name)
    return value
