"""What one chip's micro-batch takes from its host and gives back, and what that costs the host."""

from typing import NamedTuple

from explorer.workload.graph import Layer, Tensor, TrainingStep
from explorer.workload.sizes import Phase


class HostTraffic(NamedTuple):
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    stored_bytes: int = 0  # that hosts read
    decode_core_s: float = 0.0


def graph_inputs(layers: list[Layer]) -> tuple[Tensor, ...]:
    """What the forward pass reads before it has written it, each at the largest size that is read."""
    written: set[str] = set()
    largest: dict[str, Tensor] = {}
    for layer in layers:
        if layer.step in (TrainingStep.BACKWARD, TrainingStep.UPDATE):
            continue
        for operator in layer.operators:
            for tensor in operator.inputs:
                if tensor.is_stored or tensor.name in written:
                    continue
                if tensor.name not in largest or tensor.elements > largest[tensor.name].elements:
                    largest[tensor.name] = tensor
            written.update(tensor.name for tensor in operator.outputs)
    return tuple(largest.values())


def graph_outputs(layers: list[Layer], phase: Phase) -> tuple[Tensor, ...]:
    """The last operator's results. A training step gives nothing back."""
    if phase == Phase.TRAIN:
        return ()
    last = layers[-1].operators[-1]
    return tuple(tensor for tensor in last.outputs if not tensor.is_stored)
