"""The `compare` and `prices` sections of a study."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from explorer.decisions.basis import BASES
from explorer.decisions.comparison import Compared
from explorer.decisions.prices import read_price, read_prices
from explorer.decisions.sides import MOST_SIDES, Comparison, Side
from explorer.errors import InputError
from explorer.plan.options import Options
from explorer.study.embedding import pack, unpack
from explorer.study.study_file import Study
from explorer.study.tables import from_table, to_table


def _damaged(source: str, key: str) -> InputError:
    return InputError("this is missing or damaged", "Mend it, or use another copy.", source=source, key=key)


def _prices(table: object, source: str) -> dict[str, float]:
    if not isinstance(table, dict):
        raise _damaged(source, "prices")
    return {name: read_price(name, raw, source) for name, raw in table.items()}


def prices_in(study: Study, source: str) -> dict[str, float]:
    return _prices(study.sections.get("prices", {}), source)


def with_prices(study: Study, words: Iterable[str], path: Path | None) -> Study:
    """Its own prices, checked, and changed by each NAME=VALUE."""
    prices = prices_in(study, path.name if path else "") | read_prices(words)
    return replace(study, sections={**study.sections, "prices": prices}) if prices else study


def comparison_study(compared: Compared, earlier: Study | None = None) -> Study:
    """Its own run is that of the first side that runs. Each side carries its files."""
    comparison, sides = compared.comparison, []
    for side in comparison.sides:
        options, files = pack(side.options)
        sides.append({"options": to_table(options), "prices": dict(side.prices), "files": files})
    section = {"basis": comparison.basis, "limit_s": comparison.limit_s, "sides": sides}
    first = next((result.run.options for result in compared.results if result), comparison.sides[0].options)
    return Study(first, sections={**(earlier.sections if earlier else {}), "compare": section})


def comparison_in(study: Study, source: str) -> Comparison | None:
    if (section := study.sections.get("compare")) is None:
        return None
    if not isinstance(section, dict):
        raise _damaged(source, "compare")
    tables, basis, limit_s = section.get("sides"), section.get("basis", "fewest"), section.get("limit_s")
    if not (isinstance(tables, list) and 0 < len(tables) <= MOST_SIDES and all(type(one) is dict for one in tables)):
        raise _damaged(source, "compare.sides")
    if not (isinstance(basis, str) and basis in BASES):
        raise _damaged(source, "compare.basis")
    if limit_s is not None and not (type(limit_s) in (int, float) and 0 < limit_s < math.inf):
        raise _damaged(source, "compare.limit_s")
    sides = []
    for table in tables:
        options = from_table(Options, table.get("options"), source, "compare.sides.options")
        sides.append(Side(unpack(options, table.get("files", {}), source), _prices(table.get("prices", {}), source)))
    return Comparison(tuple(sides), basis, limit_s)
