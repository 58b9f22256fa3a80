"""Simulate one piece of work: rank its tilings, run the best few, settle the folds, and throttle."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import parent_process
from typing import NamedTuple

from explorer.engine.engine import FIRST_WINDOW_ITERATIONS, Engine
from explorer.engine.tiling import Tiling
from explorer.engine.trace import Trace
from explorer.errors import InputError
from explorer.plan.collectives.network import CollectiveAlgorithm
from explorer.plan.kernels import Exchange, Kernel, Work
from explorer.plan.lowering.blocks import launch_s
from explorer.plan.lowering.draft import Lowered, OverlappedCollective
from explorer.plan.lowering.energy import OFF_CHIP, EnergyCosts
from explorer.plan.lowering.exchanges import lower_exchange
from explorer.plan.lowering.kernel import free_tiles, lower_kernel
from explorer.plan.tiling.pins import Pin
from explorer.plan.tiling.search import TilingSearch
from explorer.simulation import effort
from explorer.simulation.kernel_runs import LONGEST_KERNEL_RUN_S, KernelRun, Request, TilingCandidate, fastest
from explorer.simulation.throttle import throttle
from explorer.units.display import format_bytes

_WORTH_THREADS = 600  # tiles × kernels: with less to simulate, threads cost more than they save
_MOST_THREADS = 4  # beyond four, the GIL sets the pace
_SMALLEST_BUFFER_BYTES = 64  # a tile with less is refused without a search
_MOST_FLOPS = 2**62  # the engine counts work in signed 64-bit integers
# Endless work is refused before it is tiled, so its time is only guessed: as if its bytes were spread over this many
# of the chip's slowest resource. The more, the less is refused here rather than after the search.
_PARALLEL_RESOURCES = 100
_LONGEST_ESTIMATE_PS = LONGEST_KERNEL_RUN_S * 1e13  # ten times the limit, as an estimate may be far off


class _Trial(NamedTuple):
    """A program and its first run, at the full clock and before its folds are settled."""

    lowered: Lowered
    trace: Trace


class KernelRunner:
    """Simulates each distinct request once.

    With `folds_kernel_runs` or `folds_loops` off it is slow and obvious, for tests to compare with.
    """

    def __init__(self, engine: Engine, folds_kernel_runs: bool = True, folds_loops: bool = True) -> None:
        self.engine = engine
        self.machine = engine.machine
        self.chip = engine.machine.chip
        self.folds_kernel_runs = folds_kernel_runs
        self.minor_work: set[Work] = set()  # gets one tiling, its first fold, and nothing beside it
        self.pins: dict[str, Pin] = {}  # by the name of the operator
        self._first_window = FIRST_WINDOW_ITERATIONS if folds_loops else None
        self._search = TilingSearch(self.machine)
        self._kernel_runs: dict[Request, KernelRun] = {}
        self._trials: dict[tuple[object, ...], _Trial] = {}

    @property
    def events(self) -> int:
        """A measure of the effort so far that is the same on every computer."""
        return sum(kernel_run.totals.events for kernel_run in self._kernel_runs.values())

    def run(self, request: Request) -> KernelRun:
        known = self._kernel_runs.get(request)
        if known is None or not self.folds_kernel_runs:
            known = self._simulate(request)
            self._kernel_runs[request] = known
        return known

    def prepare(self, requests: Sequence[Request]) -> None:
        """Where there is much to simulate, use the other cores: the engine runs without the GIL."""
        wanted = [request for request in dict.fromkeys(requests) if request not in self._kernel_runs]
        if not self.folds_kernel_runs or len(wanted) * len(self.machine.tiles) < _WORTH_THREADS:
            return
        # In a worker process, the other cores belong to the other workers.
        cores = 1 if parent_process() else os.cpu_count() or 1
        threads = ThreadPoolExecutor(min(cores, _MOST_THREADS))
        try:
            # The largest take longest to settle, so they start first.
            largest_first = sorted(wanted, key=lambda request: -request.work.flops)
            started = {request: threads.submit(self.run, request) for request in largest_first}
            for request in wanted:
                started[request].result()
        finally:
            threads.shutdown(cancel_futures=True)

    def has_room_for(self, overlapped: OverlappedCollective) -> bool:
        """Whether a collective leaves at least half the tiles to the kernel, and all that the user has pinned."""
        tiles = len(free_tiles(self.machine, overlapped))
        return 2 * tiles >= len(self.machine.tiles) and all(pin.tiles <= tiles for pin in self.pins.values())

    def _simulate(self, request: Request) -> KernelRun:
        self._refuse_the_endless(request)
        if request.buffer_bytes < _SMALLEST_BUFFER_BYTES:
            raise self._too_small(request)
        work = request.work
        pin = None
        tiling = None
        candidates: tuple[TilingCandidate, ...] = ()
        if isinstance(work, Kernel):
            pin = self.pins.get(work.name) if work.products else None
            candidates = self._tiling_candidates(work, request, pin)
            tiling = fastest(candidates, is_pinned=pin is not None).tiling
            algorithm = request.overlapped.exchange.algorithms[0] if request.overlapped else None
        else:
            algorithm = self._choose_algorithm(work, request)

        lowered, trace = self._try(request, tiling, algorithm)
        window_iterations = self._first_window
        if window_iterations:
            trace, window_iterations = self.engine.settle(trace, is_rough=work in self.minor_work)

        is_sparse = isinstance(work, Kernel) and work.is_sparse
        energy_costs = EnergyCosts.of(self.machine, work.formats.arithmetic, is_sparse)
        energy_j = energy_costs.totals_j(trace)
        off_chip_j = float(energy_j[OFF_CHIP].sum())
        clocked_j = float(energy_j.sum()) - off_chip_j
        trace, clock_share = throttle(self.engine, trace, window_iterations, clocked_j, off_chip_j)
        if clock_share < 1:
            energy_costs = energy_costs.at_voltage(self.chip.energy_share(clock_share))
            energy_j = energy_costs.totals_j(trace)

        return KernelRun(
            request=request,
            tiling=tiling,
            algorithm=algorithm,
            flows=lowered.flows,
            senders=lowered.senders,
            totals=trace,
            window_iterations=window_iterations,
            clock_share=clock_share,
            energy_costs=energy_costs,
            energy_j=energy_j,
            candidates=candidates,
            pin=pin,
        )

    def _refuse_the_endless(self, request: Request) -> None:
        work = request.work
        compute_s = work.flops / self.chip.peak_flops_per_s[work.formats.arithmetic]
        moved_bytes = sum(access.size_bytes for access in work.inputs + work.outputs)
        slowest_rate = self.machine.resources["rate"].min()
        seconds = max(compute_s, moved_bytes / slowest_rate / _PARALLEL_RESOURCES)
        if seconds > LONGEST_KERNEL_RUN_S or work.flops > _MOST_FLOPS:
            cause = f"{work.name} alone would take {seconds:.3g} s or more, which is too long to simulate"
            raise InputError(cause, "Use a smaller batch or fewer tokens, or check the chip's rates.")

    def _too_small(self, request: Request) -> InputError:
        cause = f"no block of {request.work.name} fits the {format_bytes(request.buffer_bytes)} free in a tile"
        return InputError(cause, "Give the tiles more SRAM.", source=self.chip.name, key="tiles.sram")

    def _try(self, request: Request, tiling: Tiling | None, algorithm: CollectiveAlgorithm | None) -> _Trial:
        key = _trial_key(request, tiling or algorithm)
        if key not in self._trials or not self.folds_kernel_runs:
            lowered = self._lower(request, tiling, algorithm)
            self._trials[key] = _Trial(lowered, self.engine.run(lowered.program, self._first_window))
        return self._trials[key]

    def _lower(self, request: Request, tiling: Tiling | None, algorithm: CollectiveAlgorithm | None) -> Lowered:
        work = request.work
        if isinstance(work, Exchange):
            return lower_exchange(self.engine, work, algorithm, request.placement, request.prefetch)
        assert tiling
        return lower_kernel(self.engine, work, tiling, request.placement, request.prefetch, request.overlapped)

    def _choose_algorithm(self, exchange: Exchange, request: Request) -> CollectiveAlgorithm | None:
        """None for a transfer that stays on the chip or goes to its host."""
        if not exchange.algorithms:
            return None
        alone = request._replace(prefetch=None)
        times_ps = [self._try(alone, None, algorithm).trace.duration_ps for algorithm in exchange.algorithms]
        if times_ps[-1] < effort.FASTER_ALGORITHM_SHARE * times_ps[0]:
            return exchange.algorithms[-1]
        return exchange.algorithms[0]

    def _tiling_candidates(self, kernel: Kernel, request: Request, pin: Pin | None) -> tuple[TilingCandidate, ...]:
        """What runs beside a kernel does not change its tiling, unless it takes tiles away."""
        takes_tiles = len(free_tiles(self.machine, request.overlapped)) < len(self.machine.tiles)
        alone = request._replace(prefetch=None, overlapped=request.overlapped if takes_tiles else None)
        if alone != request:
            return self.run(alone).candidates
        return self._search_tilings(kernel, request, pin)

    def _search_tilings(self, kernel: Kernel, request: Request, pin: Pin | None) -> tuple[TilingCandidate, ...]:
        """The free search runs beside a pin too, to show what the pin costs."""
        tiles = len(free_tiles(self.machine, request.overlapped))
        room = (request.placement, request.buffer_bytes, request.staging_bytes, tiles)
        ranked = self._search.rank(kernel, *room)
        if not ranked:
            raise self._too_small(request)
        pinned = []
        if pin:
            raced = self._race(kernel, request, self._search.rank(kernel, *room, pin))
            pinned = [candidate._replace(is_pinned=True) for candidate in raced]
        free = self._race(kernel, request, ranked)

        # Queues make latencies longer than the formula knows. Where that shows, larger blocks may do better.
        best = fastest(free, is_pinned=False)
        is_misjudged = (best.simulated_ps or 0) > effort.MISJUDGED_TILING_RATIO * best.estimate_ps
        if is_misjudged and kernel not in self.minor_work:
            wary = self._search.rank(kernel, *room, queueing=effort.QUEUEING_ALLOWANCE)
            if wary and wary[0] not in ranked:
                free += self._race(kernel, request, wary[:1])
        return (*pinned, *free)

    def _race(self, kernel: Kernel, request: Request, ranked: list[Tiling]) -> list[TilingCandidate]:
        """Simulate tilings in the formula's order, for as long as the next promises to beat the best so far."""
        launch_ps = launch_s(self.chip, kernel) * 1e12
        candidates = [
            TilingCandidate(tiling, tiling.cycles / self.chip.clock_hz * 1e12 + launch_ps) for tiling in ranked
        ]
        if candidates[0].estimate_ps > _LONGEST_ESTIMATE_PS:
            raise InputError(f"{kernel.name} would take days on this chip", "Check its SRAM and its rates.")
        entrants = candidates[:1] if kernel in self.minor_work else candidates
        best_ps = math.inf
        events = 0
        for at, candidate in enumerate(entrants):
            is_promising = candidate.estimate_ps <= effort.PROMISING_TILING_SHARE * best_ps
            if not is_promising or events > effort.TILING_EVENTS:
                break
            # The choice is always made on folded runs, so that an unfolded run checks the same plan.
            lowered = self._lower(request, candidate.tiling, None)
            trace = self.engine.run(lowered.program, FIRST_WINDOW_ITERATIONS)
            events += trace.events
            candidates[at] = candidate._replace(simulated_ps=trace.duration_ps)
            if trace.duration_ps < best_ps:
                best_ps = trace.duration_ps
                best_tiling = candidate.tiling
                best_trial = _Trial(lowered, trace)
        if self._first_window:  # the winner need not be run again
            self._trials[_trial_key(request, best_tiling)] = best_trial
        return candidates


def _trial_key(request: Request, choice: Tiling | CollectiveAlgorithm | None) -> tuple[object, ...]:
    """Once the choice is made, the room that it was made in no longer matters."""
    return request.work, request.placement, choice, request.prefetch, request.overlapped
