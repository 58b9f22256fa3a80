"""Turn one piece of work into a simulated stage: search, run the best few, settle the folds, throttle."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing import parent_process
from typing import NamedTuple

from explorer.engine.engine import FIRST_WINDOW_ITERATIONS, Engine
from explorer.engine.records import Rows
from explorer.engine.tiling import Tiling
from explorer.engine.trace import Trace
from explorer.errors import InputError
from explorer.hardware.machine import Unit
from explorer.plan.collectives.network import CollectiveAlgorithm
from explorer.plan.kernels import Exchange, Kernel, Work
from explorer.plan.lowering.blocks import Blocks, launch_s
from explorer.plan.lowering.draft import Flow, Lowered, OverlappedCollective, Placement, Prefetch
from explorer.plan.lowering.energy import OFF_CHIP, EnergyCosts
from explorer.plan.lowering.exchanges import lower_exchange
from explorer.plan.lowering.kernel import free_tiles, lower_kernel
from explorer.plan.tiling.pins import Pin
from explorer.plan.tiling.search import TilingSearch
from explorer.simulation.throttle import throttle
from explorer.units.display import format_bytes

LONGEST_KERNEL_RUN_S = 1e5
_WORTH_TRYING = 0.97  # a runner-up is run only if its estimate promises to beat the best by this much
_MISJUDGED = 1.12
_QUEUEING = 6
_WORTH_THREADS, _MOST_THREADS = 600, 4  # tiles × kernels; beyond four threads, the GIL sets the pace
_TRIAL_EVENTS = 300_000  # for the runners-up of one kernel
_SMALLEST_BUFFER_BYTES = 64


class Request(NamedTuple):
    work: Work
    placement: Placement
    buffer_bytes: int  # in each tile
    staging_bytes: int  # in the store
    prefetch: Prefetch | None = None
    overlapped: OverlappedCollective | None = None


class TilingCandidate(NamedTuple):
    """A tiling that was considered. Its times are for the kernel alone, at the full clock and in its first fold."""

    tiling: Tiling
    estimate_ps: float
    simulated_ps: int | None = None
    is_pinned: bool = False  # found under the user's pin, rather than by the free search


@dataclass(frozen=True, eq=False)
class KernelRun:
    """A program that runs between two barriers, however often the run repeats it."""

    request: Request
    tiling: Tiling | None
    algorithm: CollectiveAlgorithm | None  # of the collective that it is, or that runs beside it
    flows: tuple[Flow, ...]
    senders: tuple[int, ...]
    totals: Trace  # without tasks; `Run.record` makes them on demand
    window_iterations: int | None
    clock_share: float
    prices: EnergyCosts
    energy_j: Rows  # by component, without static power
    candidates: tuple[TilingCandidate, ...] = ()  # the tiling itself among them
    pin: Pin | None = None

    @property
    def work(self) -> Work:
        return self.request.work

    @property
    def exchange(self) -> Exchange | None:
        if isinstance(self.work, Exchange):
            return self.work
        return self.request.overlapped.exchange if self.request.overlapped else None

    @property
    def duration_ps(self) -> int:
        return self.totals.duration_ps


def fastest(candidates: tuple[TilingCandidate, ...], is_pinned: bool) -> TilingCandidate:
    """Among those that were simulated, under the pin or without it."""
    return min((one for one in candidates if one.is_pinned == is_pinned), key=lambda one: one.simulated_ps or math.inf)


class KernelRunner:
    """With `folds_stages` or `folds_loops` off it is slow and obvious, for tests to compare with."""

    def __init__(self, engine: Engine, folds_kernel_runs: bool = True, folds_loops: bool = True) -> None:
        self.engine, self.machine, self.chip = engine, engine.machine, engine.machine.chip
        self.folds_kernel_runs = folds_kernel_runs
        self.minor_work: set[Work] = set()  # gets one tiling, its first fold, and nothing beside it
        self.pins: dict[str, Pin] = {}  # by the name of the operator
        self._first_window = FIRST_WINDOW_ITERATIONS if folds_loops else None
        self._search = TilingSearch(self.machine)
        self._kernel_runs: dict[Request, KernelRun] = {}
        self._trials: dict[tuple[object, ...], tuple[Lowered, Trace]] = {}

    @property
    def events(self) -> int:
        """A measure of the effort so far that is the same on every computer."""
        return sum(kernel_run.totals.events for kernel_run in self._kernel_runs.values())

    def prepare(self, requests: Sequence[Request]) -> None:
        """Where there is much to simulate, use the other cores: the engine runs without the GIL."""
        wanted = [request for request in dict.fromkeys(requests) if request not in self._kernel_runs]
        if not self.folds_kernel_runs or len(wanted) * len(self.machine.tiles) < _WORTH_THREADS:
            return
        threads = ThreadPoolExecutor(1 if parent_process() else min(os.cpu_count() or 1, _MOST_THREADS))
        try:
            # The largest take longest to settle, so they start first.
            largest_first = sorted(wanted, key=lambda request: -request.work.flops)
            started = {request: threads.submit(self.stage, request) for request in largest_first}
            for request in wanted:
                started[request].result()
        finally:
            threads.shutdown(cancel_futures=True)

    def stage(self, request: Request) -> KernelRun:
        known = self._kernel_runs.get(request)
        if known is None or not self.folds_kernel_runs:
            known = self._kernel_runs[request] = self._simulate(request)
        return known

    def _simulate(self, request: Request) -> KernelRun:
        work = request.work
        overlapped = request.overlapped
        tiling = None
        algorithm = None
        candidates: tuple[TilingCandidate, ...] = ()
        pin = self.pins.get(work.name) if isinstance(work, Kernel) and work.products else None
        self._refuse_the_endless(request)
        if isinstance(work, Kernel):
            takes_tiles = len(free_tiles(self.machine, overlapped)) < len(self.machine.tiles)
            plain = request._replace(prefetch=None, overlapped=overlapped if takes_tiles else None)
            candidates = self._find_candidates(work, request, pin) if plain == request else self.stage(plain).candidates
            tiling = fastest(candidates, is_pinned=pin is not None).tiling
            algorithm = overlapped.exchange.algorithms[0] if overlapped else None
        elif work.algorithms:
            times_ps = [
                self._try(request._replace(prefetch=None), None, algorithm)[1].duration_ps
                for algorithm in work.algorithms
            ]
            algorithm = work.algorithms[-1 if times_ps[-1] < _WORTH_TRYING * times_ps[0] else 0]
        lowered, trace = self._try(request, tiling, algorithm)
        window_iterations = self._first_window
        if window_iterations:
            trace, window_iterations = self.engine.settle(trace, is_rough=work in self.minor_work)
        prices = EnergyCosts.of(self.machine, work.formats.arithmetic, isinstance(work, Kernel) and work.is_sparse)
        energy_j = prices.totals_j(trace)
        other_j = float(energy_j[OFF_CHIP].sum())
        trace, clock_share = throttle(self.engine, trace, window_iterations, float(energy_j.sum()) - other_j, other_j)
        if clock_share < 1:
            prices = prices.at_voltage(self.chip.energy_share(clock_share))
            energy_j = prices.totals_j(trace)
        flows = lowered.flows
        senders = lowered.senders
        return KernelRun(
            request,
            tiling,
            algorithm,
            flows,
            senders,
            trace,
            window_iterations,
            clock_share,
            prices,
            energy_j,
            candidates,
            pin,
        )

    def _refuse_the_endless(self, request: Request) -> None:
        work = request.work
        slowest = self.machine.resources["rate"].min()
        seconds = max(
            work.flops / self.chip.peak_flops_per_s[work.formats.arithmetic],
            sum(access.size_bytes for access in work.inputs + work.outputs) / slowest / 100,
        )
        if seconds > LONGEST_KERNEL_RUN_S or work.flops > 2**62:
            cause = f"{work.name} alone would take {seconds:.3g} s or more, which is too long to simulate"
            raise InputError(cause, "Use a smaller batch or fewer tokens, or check the chip's rates.")
        if request.buffer_bytes < _SMALLEST_BUFFER_BYTES:
            raise self._too_small(request)

    def _too_small(self, request: Request) -> InputError:
        cause = f"no block of {request.work.name} fits the {format_bytes(request.buffer_bytes)} free in a tile"
        return InputError(cause, "Give the tiles more SRAM.", source=self.chip.name, key="tiles.sram")

    def _try(
        self, request: Request, tiling: Tiling | None, algorithm: CollectiveAlgorithm | None
    ) -> tuple[Lowered, Trace]:
        work = request.work
        placement = request.placement
        key = (work, placement, tiling or algorithm, request.prefetch, request.overlapped)
        if key not in self._trials or not self.folds_kernel_runs:
            if isinstance(work, Kernel):
                assert tiling
                lowered = lower_kernel(self.engine, work, tiling, placement, request.prefetch, request.overlapped)
            else:
                lowered = lower_exchange(self.engine, work, algorithm, placement, request.prefetch)
            self._trials[key] = lowered, self.engine.run(lowered.program, self._first_window)
        return self._trials[key]

    def _find_candidates(self, kernel: Kernel, request: Request, pin: Pin | None) -> tuple[TilingCandidate, ...]:
        """The free search runs beside a pin too, to show what the pin costs."""
        room = (
            request.placement,
            request.buffer_bytes,
            request.staging_bytes,
            len(free_tiles(self.machine, request.overlapped)),
        )
        candidates = self._search.rank(kernel, *room)
        if not candidates:
            raise self._too_small(request)
        pinned = self._race(kernel, request, self._search.rank(kernel, *room, pin)) if pin else []
        rivals = self._race(kernel, request, candidates)
        best = min(rivals, key=lambda candidate: candidate.simulated_ps or math.inf)
        # Queues make latencies longer than the formula knows. Where that shows, larger blocks may do better.
        if (best.simulated_ps or 0) > _MISJUDGED * best.estimate_ps and kernel not in self.minor_work:
            wary = [one for one in self._search.rank(kernel, *room, queueing=_QUEUEING)[:1] if one not in candidates]
            rivals += self._race(kernel, request, wary) if wary else []
        return (*(candidate._replace(is_pinned=True) for candidate in pinned), *rivals)

    def _race(self, kernel: Kernel, request: Request, candidates: list[Tiling]) -> list[TilingCandidate]:
        launch_ps = launch_s(self.chip, kernel) * 1e12
        rivals = [
            TilingCandidate(tiling, tiling.cycles / self.chip.clock_hz * 1e12 + launch_ps) for tiling in candidates
        ]
        if rivals[0].estimate_ps > LONGEST_KERNEL_RUN_S * 1e13:
            raise InputError(f"{kernel.name} would take days on this chip", "Check its SRAM and its rates.")
        best = candidates[0]
        best_ps = math.inf
        events = 0
        for at, candidate in enumerate(rivals[: 1 if kernel in self.minor_work else None]):
            if candidate.estimate_ps > _WORTH_TRYING * best_ps or events > _TRIAL_EVENTS:
                break
            # The choice is always made on folded runs, so that an unfolded run checks the same plan.
            lowered = lower_kernel(self.engine, kernel, candidate.tiling, request.placement, None, request.overlapped)
            trace = self.engine.run(lowered.program, FIRST_WINDOW_ITERATIONS)
            events = events + trace.events
            rivals[at] = candidate._replace(simulated_ps=trace.duration_ps)
            if trace.duration_ps < best_ps:
                best = candidate.tiling
                best_ps = trace.duration_ps
                kept = (lowered, trace)
        if self._first_window:
            self._trials[kernel, request.placement, best, None, request.overlapped] = kept
        return rivals

    def has_room_for(self, overlapped: OverlappedCollective) -> bool:
        tiles = len(free_tiles(self.machine, overlapped))
        return 2 * tiles >= len(self.machine.tiles) and all(pin.tiles <= tiles for pin in self.pins.values())

    def staged_bytes(self, kernel_run: KernelRun) -> dict[int, int]:
        """By input: what the store keeps of it between passes."""
        if not (isinstance(kernel_run.work, Kernel) and kernel_run.tiling and kernel_run.tiling.staged):
            return {}
        blocks = Blocks(self.chip, kernel_run.work, kernel_run.tiling)
        return {
            number: int(blocks.staged_bytes(access) * (1 - kernel_run.request.placement.inputs[number]))
            for number, access in enumerate(kernel_run.work.inputs)
            if kernel_run.tiling.staged >> number & 1
        }

    def idle_dram_bytes(self, kernel_run: KernelRun) -> float:
        """What DRAM could deliver beside the stage without making it longer."""
        assert self.machine.dram
        busy_ps = kernel_run.totals.usage["busy_ps"][self.machine.of_unit(Unit.DRAM)].max()
        idle_s = (0.85 * kernel_run.duration_ps - busy_ps) * 1e-12 - 2 * self.machine.dram.latency_s
        return float(idle_s * self.machine.dram.bytes_per_s)
