"""Which rows the layer list shows: repeats far from the cursor are folded, and a search keeps what matches."""

import re
from itertools import groupby
from typing import NamedTuple

from explorer.plan.run import Run

_UNFOLDED_NEAR, _FEWEST_FOLDED = 3, 3
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")


class Row(NamedTuple):
    name: str
    layers: range


def list_rows(run: Run, current: int, search: str = "") -> list[Row]:
    names = [layer.name for layer in run.partition.layers]
    if words := search.lower().split():

        def matches(at: int) -> bool:
            works = [run.slots[slot].stage.work for slot in run.layer_slots[at]]
            text = " ".join([names[at], *(name for work in works for name in (work.name, *work.fused))]).lower()
            return all(word in text for word in words)

        return [Row(name, range(at, at + 1)) for at, name in enumerate(names) if matches(at)]

    def kind(at: int) -> object:
        is_near = -1 <= at - current <= _UNFOLDED_NEAR
        return at if is_near else (_LAST_NUMBER.sub("", names[at]), len(run.layer_slots[at]))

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
