"""What crosses the host link, and how long the hosts take to load a micro-batch."""

from explorer.hardware.system.system import System
from explorer.plan.kernels import Exchange, Work, accesses
from explorer.plan.options import Formats
from explorer.plan.parallel.footprint import weight_bytes
from explorer.plan.parallel.partition import Partition
from explorer.workload.graph import Layer, Tensor, divide_up
from explorer.workload.host import HostTraffic
from explorer.workload.protocol import Model


def _traffic(model: Model, partition: Partition, layers: list[Layer]) -> HostTraffic:
    sizes = partition.sizes
    if sizes.phase == "serve":
        batch = 1 if layers[0].step == "prefill" else sizes.running or sizes.batch
        sizes = sizes._replace(phase=layers[0].step, batch=batch)
    return model.host_traffic(sizes._replace(tokens=divide_up(sizes.tokens, layers[0].chunks)), layers)


def training_input_bytes(model: Model, partition: Partition, formats: Formats) -> int:
    """Of one micro-batch, on one chip."""
    if partition.machine.host is None or not partition.plan.trains:
        return 0
    return sum(map(formats.size_bytes, _traffic(model, partition, partition.layers).inputs))


def loading_s(model: Model, partition: Partition, system: System, formats: Formats) -> float:
    """For one micro-batch of every replica. Training's inputs cross the link behind the step before."""
    plan = partition.plan
    chip = partition.machine.chip
    if partition.machine.host is None or partition.sizes.phase in ("decode", "serve"):
        return 0.0
    traffic = _traffic(model, partition, partition.layers)
    size_bytes = training_input_bytes(model, partition, formats)
    return max(
        traffic.decode_core_s * plan.dp / system.host_cores,
        size_bytes * max(plan.tp * plan.dp / system.host_bytes_per_s, 1 / chip.host.bytes_per_s),
    )


def add_host_transfers(
    work: list[list[Work]], model: Model, partition: Partition, system: System, formats: Formats
) -> None:
    plan = partition.plan
    sizes = partition.sizes
    chip = partition.machine.chip
    rounds = partition.shard.rounds.tolist()
    if partition.machine.host is None:
        return
    load = max(plan.tp * plan.dp * chip.host.bytes_per_s / system.host_bytes_per_s, 1.0)

    def transfers(name: str, tensors: tuple[Tensor, ...], is_inward: bool, host_s: float = 0.0) -> list[Work]:
        moves = [((), (moved,)) if is_inward else ((moved,), ()) for moved in accesses(tensors, formats, 0)]
        return [Exchange(name, "host", 1, out, into, formats, host_load=load, host_s=host_s) for out, into in moves]

    for number in () if plan.trains else range(rounds[-1] + 1):
        first = rounds.index(number)
        end = len(rounds) - rounds[::-1].index(number)
        traffic = _traffic(model, partition, partition.layers[first:end])
        requests = 1 if partition.layers[first].step == "prefill" else sizes.running or sizes.batch
        host_s = (chip.host.step_s + chip.host.request_s * requests) * (sizes.phase == "serve")
        work[first] = [*transfers("From the host", traffic.inputs, True, host_s), *work[first]]
        work[end - 1] = [*work[end - 1], *transfers("To the host", traffic.outputs, False)]
    for at, pieces in enumerate(work if partition.hosted_bytes else ()):
        for access in (access for piece in pieces for access in piece.inputs if access.tensor.is_gathered):
            elements = max(round(access.tensor.elements * hosted_share(partition, formats)), 1)
            rows = access.tensor._replace(name="rows in the host", elements=elements)
            work[at] = [*transfers("Cold rows over the host link", (rows,), True), *work[at]]


def hosted_share(partition: Partition, formats: Formats) -> float:
    """Of the lookups, when the least used rows lie in the host's memory."""
    if not (partition.hosted_bytes and (tables := partition.tables)):
        return 0.0
    held_bytes = sum(weight_bytes(layer, formats, True) for layer in partition.layers if layer.tables)
    return 1 - tables.hit_rate(sum(tables.rows) * (1 - partition.hosted_bytes / held_bytes))
