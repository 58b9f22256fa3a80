"""Which rows the layer list shows: repeats far from the cursor are folded, and a search keeps what matches."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from explorer.plan.kernels import Work
from explorer.simulation.run import Run

_UNFOLDED_NEAR = 3  # layers after the cursor's that keep their own rows, as the one before it does
_FEWEST_FOLDED = 3  # folding two would save only one row
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")


class LayerRow(NamedTuple):
    name: str
    layers: range


def search_operators(run: Run, search: str) -> dict[int, list[int]]:
    """The layers that have every word, each with the operators that the words name, or else with all its own."""
    words = search.lower().split()
    if not words:
        return {}
    found = {}
    for layer, operator_ids in enumerate(run.layer_operator_ids):
        layer_name = run.partition.layers[layer].name.lower()
        texts = {at: _searched_text(run.timeline[at].kernel_run.work) for at in operator_ids}
        whole = " ".join([layer_name, *texts.values()])
        if not all(word in whole for word in words):
            continue
        operator_words = [word for word in words if word not in layer_name]
        named = [at for at, text in texts.items() if all(word in text for word in operator_words)]
        found[layer] = named or list(operator_ids)
    return found


def _searched_text(work: Work) -> str:
    return " ".join((work.name, *work.fused)).lower()


def list_rows(run: Run, current: int, times_ps: Sequence[int] | None = None) -> list[LayerRow]:
    """With `times_ps`, only layers that take the same time are folded."""
    names = [layer.name for layer in run.partition.layers]

    def kind(at: int) -> object:
        """Neighbours of one kind are folded."""
        is_near = -1 <= at - current <= _UNFOLDED_NEAR
        if is_near:
            return at
        time_ps = times_ps[at] if times_ps else None
        return _LAST_NUMBER.sub("", names[at]), len(run.layer_operator_ids[at]), time_ps

    rows = []
    for _, group in groupby(range(len(names)), kind):
        members = list(group)
        last_number = _LAST_NUMBER.search(names[members[-1]])
        if len(members) >= _FEWEST_FOLDED and last_number:
            name = _LAST_NUMBER.sub(rf"\g<0>–{last_number[0]}", names[members[0]])
            rows.append(LayerRow(name, range(members[0], members[-1] + 1)))
        else:
            rows += [LayerRow(names[at], range(at, at + 1)) for at in members]
    return rows
