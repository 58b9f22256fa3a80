"""What a chip has to hold, and how layers are dealt to pipeline stages so that the fullest holds least."""

from collections.abc import Sequence
from typing import NamedTuple

from explorer.plan.options import Formats
from explorer.workload.graph import Kind, Layer, Tensor, divide_up, weight


class Footprint(NamedTuple):
    weight_bytes: int
    cache_bytes: int  # with recurrent state
    activation_bytes: int  # those alive at once, and those saved for a backward pass
    training_bytes: int  # gradients and the optimiser's state


def _weight_bytes(layer: Layer, formats: Formats, has_first: bool) -> int:
    plain = layer.weight_elements - has_first * layer.shared_elements - sum(count for _, count in layer.quantised)
    parts = [weight("", max(plain, 0))._replace(is_gathered=bool(layer.tables))]
    parts += [weight("", count, dtype) for dtype, count in layer.quantised]
    return sum(map(formats.size_bytes, parts))


def footprint(layers: Sequence[Layer], formats: Formats, has_first: bool, passing_bytes: int = 0) -> Footprint:
    """`has_first`: the model's first layer, which others may share weights with, is on the same chip."""
    cached = sum(layer.cache_elements + layer.state_elements for layer in layers)
    # What is recomputed is saved for one layer at a time.
    saved = sum(layer.saved_elements for layer in layers if not layer.is_recomputed)
    saved += max((layer.saved_elements for layer in layers if layer.is_recomputed), default=0)
    return Footprint(
        sum(_weight_bytes(layer, formats, has_first) for layer in layers if layer.weight_elements),
        formats.size_bytes(Tensor("", cached, Kind.CACHE)),
        formats.size_bytes(Tensor("", saved)) + passing_bytes,
        sum(layer.training_bytes for layer in layers),
    )


def cut_pipeline(loads: list[int], stages: int) -> list[int]:
    """The stage of each load."""

    def cut(limit: int) -> list[int]:
        dealt, stage, held = [], 0, 0
        for at, load in enumerate(loads):
            if at and (held + load > limit or len(loads) - at < stages - stage):
                stage, held = stage + 1, 0
            dealt.append(stage)
            held += load
        return dealt

    low, high = max(*loads, divide_up(sum(loads), stages)), sum(loads)
    while high - low > high // 1000:
        middle = (low + high) // 2
        low, high = (low, middle) if cut(middle)[-1] < stages else (middle + 1, high)
    return cut(high)
