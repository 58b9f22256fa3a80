"""What a chip has to hold, and how layers are dealt to pipeline stages so that the fullest holds least."""

from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from explorer.engine.records import Rows
from explorer.plan.options import Formats
from explorer.plan.parallel.parallel_plan import ParallelPlan
from explorer.units.formats import Scheme
from explorer.workload.graph import Kind, Layer, Tensor, weight

_HELD = attrgetter(  # all that `Loads` reads of a layer; most layers agree in it
    *(f"{part}_elements" for part in ("weight", "shared", "cache", "state", "saved")),
    *("quantised", "tables", "is_recomputed", "training_bytes"),
)


class Footprint(NamedTuple):
    weight_bytes: int
    cache_bytes: int  # with recurrent state
    activation_bytes: int  # those alive at once, and those saved for a backward pass
    training_bytes: int  # gradients and the optimiser's state


@lru_cache(maxsize=1024)
def _weight_bytes(
    formats: Formats, elements: int, quantised: tuple[tuple[str | Scheme, int], ...], is_table: bool
) -> int:
    parts = [weight("", max(elements - sum(count for _, count in quantised), 0))._replace(is_gathered=is_table)]
    return sum(map(formats.size_bytes, parts + [weight("", count, dtype) for dtype, count in quantised]))


def weight_bytes(layer: Layer, formats: Formats, has_first: bool) -> int:
    """`has_first`: the model's first layer, which others may share weights with, is on the same chip."""
    elements = layer.weight_elements - has_first * layer.shared_elements
    # All that such a layer has quantised is the table that it shares.
    quantised = () if has_first and layer.shared_elements else layer.quantised
    return _weight_bytes(formats, elements, quantised, bool(layer.tables)) if elements else 0


def footprint(layers: Sequence[Layer], formats: Formats) -> Footprint:
    """Of a whole model in one place, without the activations that only pass."""
    return Loads(layers, formats).fullest(np.zeros(max(placement_of(layers)) + 1, np.int64), ParallelPlan())


def placement_of(layers: Sequence[Layer]) -> list[int]:
    return [at if layer.home is None else layer.home for at, layer in enumerate(layers)]


class Loads:
    """Bytes for each of the model's layers, on one chip and for one micro-batch."""

    def __init__(self, layers: Sequence[Layer], formats: Formats) -> None:
        self.placement = np.array(placement_of(layers))
        cache_each, saved_each = (
            formats.size_bytes(Tensor("", 2**20, kind)) / 2**20 for kind in (Kind.CACHE, Kind.OUTPUT)
        )
        state_each = formats.size_bytes(Tensor("", 2**20, Kind.CACHE, is_state=True)) / 2**20
        keys = [_HELD(layer) for layer in layers]
        distinct = dict(zip(keys, layers, strict=True))
        rows = np.array(
            [
                (
                    weight_bytes(layer, formats, False),
                    weight_bytes(layer, formats, True),
                    layer.cache_elements * cache_each + layer.state_elements * state_each,
                    layer.saved_elements * saved_each * (not layer.is_recomputed),
                    layer.saved_elements * saved_each * layer.is_recomputed,
                    layer.training_bytes,
                )
                for layer in distinct.values()
            ],
            np.float64,
        )
        row_of = {key: row for row, key in enumerate(distinct)}
        columns = rows[[row_of[key] for key in keys]]
        by_home = (np.bincount(self.placement, column) for column in columns.T)
        self._weights, self._first_weights, self._cache, self._saved, self._recomputed, self._training = by_home

    def typical(self, plan: ParallelPlan) -> Rows:
        held = self._weights + self._training + self._cache * plan.micro_batches
        return held + self._saved * min(plan.micro_batches, (plan.pp + 1) // 2)

    def heaviest_stage_bytes(self, stages: int) -> int:
        """Of weights, at least: of the k × stages + 1 heaviest layers, some stage holds k + 1."""
        ends = np.concatenate([[0], np.cumsum(np.sort(self._first_weights)[::-1])])
        k = np.arange((len(ends) - 2) // stages + 1)
        return int((ends[k * stages + 1] - ends[k * stages - k]).max())

    def fullest(self, stages: Rows, plan: ParallelPlan, passing_bytes: int = 0) -> Footprint:
        """Stage s has saved the activations of up to pp − s micro-batches when the first comes back."""
        recomputed = np.zeros(plan.pp)  # what is recomputed is saved for one layer at a time
        np.maximum.at(recomputed, stages, self._recomputed)
        in_flight = np.minimum(plan.micro_batches, plan.pp - np.arange(plan.pp))
        parts = np.ceil(
            [
                np.bincount(stages, np.where(stages, self._weights, self._first_weights)),
                np.bincount(stages, self._cache) * plan.micro_batches,
                np.bincount(stages, self._saved) * in_flight + recomputed + passing_bytes,
                np.bincount(stages, self._training),
            ]
        )
        return Footprint(*map(int, parts[:, parts.sum(axis=0).argmax()]))


def cut_pipeline(loads: Rows, stages: int) -> Rows:
    """The stage of each load."""
    count = len(loads)
    ends = np.cumsum(loads)
    if stages == 1:
        return np.zeros(count, np.int64)

    def cut(limit: float) -> list[int]:
        reach = np.searchsorted(ends, ends - loads + limit, side="right").tolist()
        firsts = [0]
        for stage in range(1, stages + 1):
            if (first := firsts[-1]) == count:
                break
            end = reach[first] if reach[first] > first else first + 1
            latest = count - stages + stage
            firsts.append(end if end < latest else latest)
        return firsts

    low = max(loads.max(), ends[-1] / stages)
    high = (low + loads.max()) * 1.001
    while high - low > high / 500:
        middle = (low + high) / 2
        low, high = (low, middle) if cut(middle)[-1] == count else (middle, high)
    return np.searchsorted(cut(high)[1:-1], np.arange(count), side="right")
