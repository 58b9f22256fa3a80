"""Walk the placed work in order: stage each piece, and prefetch weights while DRAM would be idle."""

from typing import NamedTuple

from explorer.hardware.machine import Machine
from explorer.plan.kernels import Exchange, Kernel, Work
from explorer.plan.lowering.draft import Prefetch
from explorer.plan.memory.residency import Holding, Placed, Residency
from explorer.simulation.kernel_runs import KernelRun, KernelRunner, Request
from explorer.workload.graph import Kind, divide_up

_PREFETCH_STEPS = 16  # a tensor is prefetched in sixteenths, so that repeated layers stay identical
_DRAM_HEAVY = 0.2  # weights are worth prefetching if they take this share of their operator's matrix time


class Scheduled(NamedTuple):
    number: int  # of the work
    kernel_run: KernelRun
    holdings: tuple[Holding, ...]
    hidden_ps: int = 0  # how long the collective beside it would have taken alone, less the delay that it causes
    delayed_ps: int = 0


def schedule(runner: KernelRunner, residency: Residency) -> list[Scheduled]:
    machine = runner.machine
    placed = list(residency.place())
    known: dict[tuple[object, ...], tuple[KernelRun, tuple[Holding, ...]]] = {}
    distinct = {(id(one.work), *one[2:]): one for one in placed}.values()
    runner.prepare([_request(machine, residency, one, None) for one in distinct])
    scheduled = []
    arrived = None
    for current, following in zip(placed, [*placed[1:], None], strict=True):
        # Layers that repeat share their work objects, so identity stands in for a slow comparison.
        key = (id(current.work), *current[2:], following and (id(following.work), *following[2:]), arrived)
        if key not in known or not runner.folds_kernel_runs:
            known[key] = _schedule_one(runner, machine, residency, current, following, arrived)
        kernel_run, holdings = known[key]
        scheduled.append(Scheduled(current.number, kernel_run, holdings))
        arrived = kernel_run.request.prefetch
    return scheduled


def _spare_bytes(residency: Residency, placed: Placed) -> int:
    return max(residency.room_bytes - max(placed.held_bytes, residency.scratch_bytes), 0)


def _request(machine: Machine, residency: Residency, placed: Placed, arrived: Prefetch | None) -> Request:
    placement = placed.placement
    arrived_bytes = arrived.size_bytes if arrived else 0
    if arrived:
        pairs = zip(placed.work.inputs, placement.inputs, strict=True)
        shares = (arrived_bytes / one.size_bytes if one.tensor == arrived.tensor else share for one, share in pairs)
        placement = placement._replace(inputs=tuple(shares))
    shares_tiles = machine.last_level is machine.tile_sram
    held_bytes = placed.held_bytes + arrived_bytes
    buffer_bytes = machine.tile_sram.bytes_each - shares_tiles * divide_up(held_bytes, len(machine.tiles))
    staging_bytes = _spare_bytes(residency, placed) - arrived_bytes
    if machine.last_level_mode == "cache":
        staging_bytes = residency.room_bytes  # what is reread is newer than what merely lies there
    elif shares_tiles or min(placement.inputs, default=1) == 1:
        staging_bytes = 0
    return Request(placed.work, placement, buffer_bytes, staging_bytes)


def _schedule_one(
    runner: KernelRunner,
    machine: Machine,
    residency: Residency,
    placed: Placed,
    following: Placed | None,
    arrived: Prefetch | None,
) -> tuple[KernelRun, tuple[Holding, ...]]:
    work = placed.work
    holdings = placed.holdings
    kernel_run = runner.stage(_request(machine, residency, placed, arrived))
    _, placement, buffer_bytes, *_ = kernel_run.request
    spare_bytes = _spare_bytes(residency, placed)
    shares_tiles = machine.last_level is machine.tile_sram
    if arrived:
        holdings += (Holding(arrived.tensor.name, Kind.WEIGHT, arrived.size_bytes, arrived.size_bytes, "prefetched"),)
        spare_bytes -= arrived.size_bytes

    for number, size_bytes in runner.staged_bytes(kernel_run).items():
        tensor = work.inputs[number].tensor
        size_bytes = min(size_bytes, spare_bytes)
        holdings += (Holding(tensor.name, tensor.kind, size_bytes, size_bytes, "kept between passes"),)
        spare_bytes -= size_bytes
    if machine.last_level_mode == "cache" and work.inputs:
        misses = [access.size_bytes * (1 - share) for access, share in zip(work.inputs, placement.inputs, strict=True)]
        missed = max(misses)
        access = work.inputs[misses.index(max(misses))]
        if size_bytes := min(int(missed), spare_bytes) * all(access.tensor.name != held.name for held in holdings):
            holdings += (Holding(access.tensor.name, access.tensor.kind, 0, size_bytes, "cached as it passes"),)
    if shares_tiles:
        unbuffered_bytes = buffer_bytes - int(kernel_run.totals.program.buffer_bytes.max(initial=0))
        spare_bytes = min(spare_bytes, unbuffered_bytes * len(machine.tiles))
    # A collective may yet be moved behind a later kernel, so it carries no prefetch past its reader.
    if isinstance(work, Exchange) and not (work.is_collective and following and _reads_result(following.work, work)):
        return kernel_run, holdings
    if following and (
        prefetch := _plan_prefetch(
            runner, kernel_run, following, min(spare_bytes, _spare_bytes(residency, following) * 3 // 4)
        )
    ):
        assert machine.dram
        busier = runner.stage(kernel_run.request._replace(prefetch=prefetch))
        saved_ps = prefetch.size_bytes / machine.dram.bytes_per_s * 1e12
        if busier.duration_ps - kernel_run.duration_ps < min(saved_ps / 2, kernel_run.duration_ps / 100):
            kernel_run = busier
            holdings += (Holding(prefetch.tensor.name, Kind.WEIGHT, 0, prefetch.size_bytes, "being prefetched"),)
    return kernel_run, holdings


def _reads_result(work: Work, exchange: Exchange) -> bool:
    return not exchange.feeds_next and any(access.tensor == exchange.outputs[0].tensor for access in work.inputs)


def _plan_prefetch(runner: KernelRunner, kernel_run: KernelRun, following: Placed, room_bytes: int) -> Prefetch | None:
    machine = runner.machine
    work = following.work
    if kernel_run.work in runner.minor_work:
        return None
    if not machine.dram or machine.last_level_mode == "cache" or not isinstance(work, Kernel) or not work.products:
        return None
    weights = work.inputs[1]
    share = following.placement.inputs[1]
    matrix_s = work.flops / machine.chip.peak_flops_per_s[work.formats.arithmetic]
    if (
        weights.tensor.kind is not Kind.WEIGHT
        or share
        or weights.size_bytes / machine.dram.bytes_per_s < _DRAM_HEAVY * matrix_s
    ):
        return None
    steps = int(_PREFETCH_STEPS * min(min(room_bytes, runner.idle_dram_bytes(kernel_run)) / weights.size_bytes, 1))
    size_bytes = weights.size_bytes * steps // _PREFETCH_STEPS
    return Prefetch(weights.tensor, size_bytes) if size_bytes > 0 else None
