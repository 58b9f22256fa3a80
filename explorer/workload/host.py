"""What one chip's micro-batch takes from its host and gives back, and what that costs the host."""

from typing import NamedTuple

from explorer.workload.builder import new_tokens
from explorer.workload.graph import Layer, Model, Sizes, Tensor
from explorer.workload.readers.layer_list.reader import LayerList
from explorer.workload.single import SingleOperator
from explorer.workload.transformer.decoder import EncoderDecoder, Transformer
from explorer.workload.vision.convnets import Convnet


class HostTraffic(NamedTuple):
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    stored_bytes: int  # that hosts read
    decode_core_s: float


def host_traffic(model: Model, sizes: Sizes, layers: list[Layer]) -> HostTraffic:
    """`layers` are those of one step, so the phase is not serving."""
    if isinstance(model, SingleOperator):
        return HostTraffic((), (), 0, 0.0)
    outputs = tuple(tensor for tensor in layers[-1].operators[-1].outputs if not tensor.is_stored)
    if isinstance(model, Transformer) and model.takes_tokens:
        inputs: tuple[Tensor, ...] = (_ids("token ids", sizes.batch * _tokens_read(model, sizes)),)
        if predicted := _tokens_predicted(model, sizes):
            outputs = (_ids("predicted ids", sizes.batch * predicted),)
    else:
        # The later inputs of a layer list stand for results of work that it leaves out.
        inputs = _unwritten(layers[:1] if isinstance(model, LayerList) else layers)
    stored_bytes, decode_core_s = (model.stored_bytes, model.decode_core_s) if isinstance(model, Convnet) else (0, 0.0)
    outputs = () if sizes.phase == "train" else outputs
    return HostTraffic(inputs, outputs, sizes.batch * stored_bytes, sizes.batch * decode_core_s)


def _ids(name: str, count: int) -> Tensor:
    return Tensor(name, count, dtype="fp32")  # four bytes each


def _tokens_read(model: Transformer, sizes: Sizes) -> int:
    has_target = isinstance(model, EncoderDecoder) and sizes.phase in ("forward", "train")
    return new_tokens(sizes) * (1 + has_target)


def _tokens_predicted(model: Transformer, sizes: Sizes) -> int:
    """None by an encoder whose results are vectors."""
    if model.head.embedding or model.head.labels_each_token:
        return sizes.tokens if sizes.phase == "forward" else 1
    return 1 if model.head.labels else 0


def _unwritten(layers: list[Layer]) -> tuple[Tensor, ...]:
    written: set[str] = set()
    found: dict[str, Tensor] = {}
    for operator in (op for layer in layers if layer.step not in ("backward", "update") for op in layer.operators):
        for tensor in operator.inputs:
            if not tensor.is_stored and tensor.name not in written:
                found[tensor.name] = max(found.get(tensor.name, tensor), tensor, key=lambda read: read.elements)
        written.update(tensor.name for tensor in operator.outputs)
    return tuple(found.values())
