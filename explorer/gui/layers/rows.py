"""Which rows the layer list shows: repeats far from the cursor are folded, and a search keeps what matches."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from explorer.simulation.run import Run

_UNFOLDED_NEAR = 3
_FEWEST_FOLDED = 3
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")


class Row(NamedTuple):
    name: str
    layers: range


def search_operators(run: Run, search: str) -> dict[int, list[int]]:
    """The layers that have every word, each with the operators that the words name, or else with all its own."""
    words = search.lower().split()
    found = {}
    for at, operator_ids in enumerate(run.layer_operator_ids if words else ()):
        works = {operator_id: run.timeline[operator_id].kernel_run.work for operator_id in operator_ids}
        texts = {operator_id: " ".join((work.name, *work.fused)).lower() for operator_id, work in works.items()}
        whole = " ".join([run.partition.layers[at].name.lower(), *texts.values()])
        if all(word in whole for word in words):
            own = [word for word in words if word not in run.partition.layers[at].name.lower()]
            found[at] = [
                operator_id for operator_id, text in texts.items() if own and all(word in text for word in own)
            ] or [*operator_ids]
    return found


def list_rows(run: Run, current: int, times_ps: Sequence[int] | None = None) -> list[Row]:
    """With `times_ps`, only layers that take the same time are folded."""
    names = [layer.name for layer in run.partition.layers]

    def kind(at: int) -> object:
        is_near = -1 <= at - current <= _UNFOLDED_NEAR
        return (
            at
            if is_near
            else (_LAST_NUMBER.sub("", names[at]), len(run.layer_operator_ids[at]), times_ps and times_ps[at])
        )

    rows = []
    for _, group in groupby(range(len(names)), kind):
        members = list(group)
        last_number = _LAST_NUMBER.search(names[members[-1]])
        if len(members) >= _FEWEST_FOLDED and last_number:
            name = _LAST_NUMBER.sub(rf"\g<0>–{last_number[0]}", names[members[0]])
            rows.append(Row(name, range(members[0], members[-1] + 1)))
        else:
            rows += [Row(names[at], range(at, at + 1)) for at in members]
    return rows
