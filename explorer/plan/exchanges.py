"""Lower collectives and evictions to programs.

All chips of a group do the same, so one is simulated, and what it sends out of a port comes back in as
its peer's mirror image. A collective is a list of phases, level by level of the scale-out; its buffer
passes through them in chunks, so that links, NoC and vector units overlap.
"""

from typing import NamedTuple

import numpy as np

from explorer.engine.engine import Engine
from explorer.engine.records import LOOPS, VARIANTS, Rows
from explorer.formats import BITS
from explorer.hardware.machine import Level, Machine, Unit
from explorer.plan.draft import AT_START, Draft, Lowered, Prefetch, vector_cycles
from explorer.plan.kernels import Exchange
from explorer.plan.lowering import Homes
from explorer.workload.graph import Kind, divide_up

_CHUNK_BYTES_PER_LINK, _MOST_CHUNKS = 128 * 1024, 16


class Phase(NamedTuple):
    ports: Rows
    sent_bytes: int
    summed_bytes: int = 0  # the chip's own part, to which it adds what arrives
    relays: int = 0  # chips of a ring that the first chunk passes through on its way


def group_sizes(machine: Machine, chips: int) -> list[tuple[Level, int]]:
    """Chips fill the levels in order."""
    sizes = []
    for level in machine.levels:
        if chips > 1:
            sizes.append((level, min(chips, level.count)))
            chips = divide_up(chips, level.count)
    return sizes


def _ports_to(level: Level, peers: int) -> Rows:
    """Fully connected chips can use only the links that lead to those taking part."""
    if level.topology != "full":
        return level.ports
    return level.ports[: peers * (len(level.ports) // (level.count - 1))]


def list_phases(machine: Machine, exchange: Exchange) -> list[Phase]:
    whole = max(exchange.inputs[0].size_bytes, exchange.outputs[0].size_bytes)
    if exchange.pattern == "send":
        level, _ = group_sizes(machine, exchange.chips + 1)[-1]
        return [Phase(_ports_to(level, 1), whole)]
    scatter = []
    for level, members in group_sizes(machine, exchange.chips):
        ports, part = _ports_to(level, members - 1), divide_up(whole, members)
        scatter.append(Phase(ports, part * (members - 1), part, (members - 2) * (level.topology == "ring")))
        whole = whole if exchange.pattern == "all_to_all" else part
    gather = [phase._replace(summed_bytes=0) for phase in reversed(scatter)]
    return {"reduce_scatter": scatter, "all_reduce": scatter + gather}.get(exchange.pattern, gather)


def _chunks(total: int, turns: int) -> Rows:
    """Sizes by variant: equal chunks, and the rest in the last."""
    each = total // turns
    return np.where(np.arange(VARIANTS) >> LOOPS - 1, total - each * (turns - 1), each)


def lower_exchange(
    engine: Engine, exchange: Exchange, homes: Homes, buffer_bytes: int, prefetch: Prefetch | None
) -> Lowered:
    if exchange.pattern == "evict":
        return _lower_eviction(engine, exchange)
    machine, phases = engine.machine, list_phases(engine.machine, exchange)
    workers = machine.vector_nodes
    summed = sum(phase.sent_bytes + phase.summed_bytes for phase in phases if phase.summed_bytes)
    turns = min(max(phase.sent_bytes // len(phase.ports) for phase in phases) // _CHUNK_BYTES_PER_LINK, _MOST_CHUNKS)
    turns = max(1, turns, divide_up(4 * summed, len(workers) * buffer_bytes))
    draft = Draft(engine, (1,) * (LOOPS - 1) + (turns,))
    builder, source = draft.builder, exchange.inputs[0].tensor
    flow, written = draft.flow(source.name, Kind.ACTIVATION, "exchange"), draft.output_flow(exchange.outputs[0].tensor)

    home, previous = homes.inputs[0], None
    for phase in phases:
        sender = draft.launched_actors(1)
        if previous is not None:
            builder.acquire(sender, previous[0], count=len(previous))
        relay_ns = builder.amounts(round(phase.relays * draft.chip["links.latency"] * 1e9))
        builder.compute(sender, machine.launcher, relay_ns, AT_START, flow=flow)
        if phase.summed_bytes:
            previous = _sum_phase(draft, exchange, phase, sender, (home, homes.outputs[0]), (flow, written))
        else:
            previous = builder.semaphores(1)
            routes = draft.placer.spread(home, homes.outputs[0], phase.ports)
            builder.move(
                sender, routes, builder.amounts(_chunks(phase.sent_bytes, turns)), signal=previous, flow=written
            )
        home = homes.outputs[0]
    assert previous is not None
    builder.acquire(builder.actors(1, paces=True), previous[0], count=len(previous))
    draft.add_prefetch(prefetch)
    return draft.finish(lead=max(4, 2 * len(phases)))


def _sum_phase(
    draft: Draft, exchange: Exchange, phase: Phase, sender: Rows, homes: tuple[float, float], flows: tuple[int, int]
) -> Rows:
    """Bring the peers' parts and the chip's own to the vector units, add them, and write the sum home."""
    builder, placer, workers = draft.builder, draft.placer, draft.machine.vector_nodes
    count, turns = len(workers), builder.counts[-1]
    received, own = _chunks(phase.sent_bytes, turns), _chunks(phase.summed_bytes, turns)
    held = -(-(received + own) // count)
    capacity = min(2, turns) * int(held[0]) + int(held.max() - held[0])
    space, filled = builder.buffers(workers, capacity, flows[0]), builder.semaphores(count)
    held_row = builder.amounts(held)
    builder.acquire(sender, space[0], held_row, count=count)
    builder.move(sender, placer.spread(homes[0], workers), builder.amounts(own), flow=flows[0])
    routes = placer.spread(homes[0], workers, phase.ports)
    builder.move(sender, routes, builder.amounts(received), signal=filled[0], signal_count=count, flow=flows[0])

    adders, done = builder.actors(count), builder.semaphores(count)
    additions = np.ceil(received * 8 / BITS[exchange.formats.activation] / count)
    cycles = builder.amounts(np.ceil(additions * vector_cycles(draft.chip, 1, 0)))
    builder.acquire(adders, filled)
    units = draft.machine.units[Unit.VECTOR][:count]
    builder.compute(adders, units, cycles, work=builder.amounts(additions), feed=held_row, flow=flows[1])
    builder.release(adders, space, held_row)
    shares = np.diff(np.outer(np.arange(count + 1), own) // count, axis=0)
    routes = placer.write(workers, int(shares.max()), homes[1])
    builder.move(adders, routes, builder.amounts(shares), signal=done, flow=flows[1])
    return done


def _lower_eviction(engine: Engine, exchange: Exchange) -> Lowered:
    draft, access = Draft(engine, (1,) * LOOPS), exchange.inputs[0]
    flow = draft.flow(access.tensor.name, access.tensor.kind, "evict")
    routes, size = draft.placer.spread(1.0, 0.0), draft.builder.amounts(access.size_bytes)
    draft.builder.move(draft.launched_actors(1), routes, size, flow=flow)
    return draft.finish()


def describe_exchange(machine: Machine, exchange: Exchange) -> str:
    if exchange.pattern in ("evict", "send"):
        return "to DRAM" if exchange.pattern == "evict" else "to the next pipeline stage"
    sizes = group_sizes(machine, exchange.chips)
    ways = [f"{'ring' if level.topology == 'ring' else 'direct'} in the {level.name}" for level, _ in sizes]
    return f"among {exchange.chips} chips, {', then '.join(ways)}"
