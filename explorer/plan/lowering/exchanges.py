"""Lower collectives, sends, host transfers and evictions to programs.

All chips of a group do the same, so one is simulated, and what it sends out of a port comes back in as
its peer's mirror image. The buffer passes through the phases in chunks, so that links, NoC and adders overlap.
"""

import math
from typing import NamedTuple

import numpy as np

from explorer.engine.engine import Engine
from explorer.engine.program import EVERY_LOOP, Routes, When
from explorer.engine.records import LOOPS, VARIANTS, Rows
from explorer.hardware.machine import Machine, Unit
from explorer.plan.collectives.network import CHUNKS, CollectiveAlgorithm, Crossing
from explorer.plan.kernels import SHARES, Exchange
from explorer.plan.lowering.draft import Draft, Lowered, Placement, Prefetch, vector_cycles
from explorer.units.formats import BITS
from explorer.workload.graph import Kind, divide_up

_SMALLEST_CHUNK_BYTES = 512  # on each link
_SMALLEST_SUM_BYTES = 4096  # for each adder
_PAUSE = 0.9  # between chunks, of the time that one takes to leave
_HEADROOM = 2  # enough tiles to add this many times as fast as the links deliver


class _Adders(NamedTuple):
    nodes: Rows
    units: Rows
    cycles_each: float
    element_bytes: float


def adding_tiles(machine: Machine, exchange: Exchange, algorithm: CollectiveAlgorithm) -> Rows:
    """The tiles, by their place in `machine.tiles`, that a collective needs for its sums."""
    chip = machine.chip
    units = len(machine.vector_nodes)
    sums = [
        (phase, crossing)
        for phase, crossing in zip(algorithm.phases, algorithm.crossings, strict=True)
        if phase.summed_bytes
    ]
    if not sums or len(machine.engines):
        return np.zeros(0, np.int64)
    arriving = max(chip.links.bytes_per_s / max(crossing.shares) / crossing.load for _, crossing in sums)
    adding = chip.clock_hz / vector_cycles(chip, 1, 0) * BITS[exchange.formats.activation] / 8
    # A tile's port takes the chip's own part as well as what arrives.
    rate = min(adding, chip.noc.port_bytes_per_s / 2, chip.tiles.sram_bytes_per_s / 2)
    wanted = min(math.ceil(_HEADROOM * arriving / rate), divide_up(sums[0][0].sent_bytes, _SMALLEST_SUM_BYTES))
    count = min(max(wanted, 1), units)
    return (2 * np.arange(count) + 1) * units // (2 * count)


def lower_exchange(
    engine: Engine,
    exchange: Exchange,
    algorithm: CollectiveAlgorithm | None,
    placement: Placement,
    prefetch: Prefetch | None,
) -> Lowered:
    if algorithm is None:
        return _lower_move(engine, exchange, placement)
    first_bytes = algorithm.phases[0].sent_bytes * max(algorithm.crossings[0].shares)
    iterations = int(first_bytes * exchange.share / SHARES) // _SMALLEST_CHUNK_BYTES
    draft = Draft(engine, (1,) * (LOOPS - 1) + (min(max(iterations, 1), CHUNKS),))
    done = add_exchange(draft, exchange, algorithm, placement)
    # Chunks that all set out at once would mingle in the links' queues, and none would be through early.
    leaving_s = (
        first_bytes * exchange.share / SHARES * algorithm.crossings[0].load / engine.machine.chip.links.bytes_per_s
    )
    pause_ns = draft.builder.amounts(int(_PAUSE * leaving_s * 1e9 / draft.builder.counts[-1]))
    draft.builder.compute(np.array(draft.senders[:1]), engine.machine.launcher, pause_ns, When(not_last=1 << LOOPS - 1))
    draft.builder.acquire(draft.builder.actors(1, paces=True), done)
    draft.add_prefetch(prefetch)
    return draft.finish(engine.machine.chip.collectives.launch_s, lead=CHUNKS)


def add_exchange(draft: Draft, exchange: Exchange, algorithm: CollectiveAlgorithm, placement: Placement) -> Rows:
    """Send a chunk in each of the draft's turns. Returns the semaphore that says that one is through."""
    builder = draft.builder
    placer = draft.placer
    engines = draft.machine.engines
    home = placement.inputs[0]
    result = placement.outputs[0]
    previous = None
    flow = draft.flow(exchange.inputs[0].tensor.name, Kind.ACTIVATION, "exchange")
    written = draft.output_flow(exchange.outputs[0].tensor)
    for phase, crossing in zip(algorithm.phases, algorithm.crossings, strict=True):
        actor = draft.launched_actors(1)
        if previous is not None:
            builder.acquire(actor, previous)
        sent = _chunks(draft, exchange, phase.sent_bytes)
        own = _chunks(draft, exchange, phase.summed_bytes)
        adders = _adders(draft, exchange, algorithm)
        if phase.summed_bytes:
            builder.move(actor, placer.spread(home, adders.nodes), builder.amounts(own), flow=flow)
        origins: float | Rows = home
        if len(engines):  # they fetch what they send, so that it keeps to the die's edge
            actor = _hand_on(draft, actor, placer.spread(home, engines), sent, flow)
            origins = engines
        draft.senders.append(int(actor[0]))
        crossing = crossing._replace(latency_s=crossing.latency_s * phase.steps)
        is_relayed = bool(phase.summed_bytes or len(engines))
        routes = placer.spread(origins, adders.nodes if is_relayed else result, draft.machine.ports, crossing)
        if is_relayed:
            actor = _hand_on(draft, actor, routes, sent, flow)
            routes = placer.spread(adders.nodes, result)
        if phase.summed_bytes:
            _add(draft, actor, adders, sent, own, written)
        home = result
        previous = builder.semaphores(1)
        builder.move(actor, routes, builder.amounts(own if phase.summed_bytes else sent), signal=previous, flow=written)
    assert previous is not None
    return previous


def _hand_on(draft: Draft, actor: Rows, routes: Routes, sizes: Rows, flow: int) -> Rows:
    """Move a chunk, and return a new actor that waits for it."""
    builder = draft.builder
    arrived = builder.semaphores(1)
    follower = builder.actors(1)
    builder.move(actor, routes, builder.amounts(sizes), signal=arrived, flow=flow)
    builder.acquire(follower, arrived)
    return follower


def _chunks(draft: Draft, exchange: Exchange, size_bytes: int) -> Rows:
    """Sizes by variant: equal chunks, and the rest in the last."""
    each, rest = divmod(divide_up(size_bytes * exchange.share, SHARES), math.prod(draft.builder.counts))
    return each + rest * (np.arange(VARIANTS) == EVERY_LOOP)


def _adders(draft: Draft, exchange: Exchange, algorithm: CollectiveAlgorithm) -> _Adders:
    machine = draft.machine
    chip = draft.chip
    element_bytes = BITS[exchange.formats.activation] / 8
    if len(machine.engines):
        cycles = element_bytes * chip.clock_hz / chip.collectives.reduce_bytes_per_s
        return _Adders(machine.engines, machine.reducers, cycles, element_bytes)
    tiles = adding_tiles(machine, exchange, algorithm)
    return _Adders(
        machine.vector_nodes[tiles], machine.units[Unit.VECTOR][tiles], vector_cycles(chip, 1, 0), element_bytes
    )


def _add(draft: Draft, actor: Rows, adders: _Adders, received: Rows, own: Rows, flow: int) -> None:
    """The actor has the adders sum a chunk, and waits for them."""
    builder = draft.builder
    count = len(adders.nodes)
    workers = builder.actors(count)
    filled = builder.semaphores(count)
    done = builder.semaphores(count)
    additions = np.ceil(received / adders.element_bytes / count)
    work = builder.amounts(additions)
    fed_bytes = builder.amounts(-(-(received + own) // count))
    builder.release(actor, filled[0], count=count)
    builder.acquire(workers, filled)
    cycles = builder.amounts(np.ceil(additions * adders.cycles_each))
    builder.compute(workers, adders.units, cycles, work=work, feed=fed_bytes, flow=flow)
    builder.release(workers, done)
    builder.acquire(actor, done[0], count=count)


def _lower_move(engine: Engine, exchange: Exchange, placement: Placement) -> Lowered:
    draft = Draft(engine, (1,) * LOOPS)
    access = (exchange.inputs or exchange.outputs)[0]
    if exchange.pattern == "evict":
        flow = draft.flow(access.tensor.name, access.tensor.kind, "evict")
        routes = draft.placer.spread(1.0, 0.0)
    else:
        host = np.array([engine.machine.host])
        crossing = Crossing((), (), exchange.host_load, 0.0, 0.0)
        flow = draft.flow(access.tensor.name, access.tensor.kind, "read" if exchange.inputs else "write")
        if exchange.inputs:
            routes = draft.placer.spread(placement.inputs[0], host, crossing=crossing)
        else:
            routes = draft.placer.spread(host, placement.outputs[0], crossing=crossing)
    draft.builder.move(draft.launched_actors(1), routes, draft.builder.amounts(access.size_bytes), flow=flow)
    return draft.finish(draft.chip.control.launch_s * (not draft.chip.is_static) + exchange.host_s)
