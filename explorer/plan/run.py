"""Plan and simulate a whole run."""

import time
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from explorer.engine.engine import Cancellation, Engine
from explorer.engine.records import Rows
from explorer.engine.trace import Trace
from explorer.errors import InputError
from explorer.hardware.chip import Chip, load_chip
from explorer.hardware.machine import Machine
from explorer.plan.options import Formats, Options, choose_formats
from explorer.plan.parallel import Partition, divide
from explorer.plan.pinning import choose_residency
from explorer.plan.residency import Holding, Lifetimes
from explorer.plan.schedule import schedule
from explorer.plan.stages import Stage, Stager
from explorer.workload.graph import Model, Sizes
from explorer.workload.models import load_model, model_file
from explorer.workload.phases import choose_sizes, list_warnings

_LONGEST_RUN_PS = 2**62


class Slot(NamedTuple):
    """One operator of the run: a stage at its place in time."""

    layer: int
    stage: Stage
    holdings: tuple[Holding, ...]
    start_ps: int

    @property
    def end_ps(self) -> int:
        return self.start_ps + self.stage.duration_ps


@dataclass(frozen=True, eq=False)
class Run:
    """Slots follow each other without gaps. Each shows one chip of the tensor-parallel group at work."""

    options: Options
    machine: Machine
    model: Model
    formats: Formats
    partition: Partition
    scratch_bytes: int
    hit_rate: float  # of embedding lookups, in the store
    slots: list[Slot]
    warnings: tuple[str, ...]
    simulate_s: float
    engine: Engine

    @property
    def chip(self) -> Chip:
        return self.machine.chip

    @property
    def sizes(self) -> Sizes:
        return self.partition.sizes

    @property
    def duration_ps(self) -> int:
        return self.slots[-1].end_ps

    @property
    def input_files(self) -> list[Path]:
        return [*self.chip.files, *filter(None, [model_file(self.options.model)])]

    @cached_property
    def starts_ps(self) -> Rows:
        return np.array([slot.start_ps for slot in self.slots])

    @cached_property
    def layer_slots(self) -> list[range]:
        firsts = np.searchsorted([slot.layer for slot in self.slots], np.arange(len(self.partition.layers) + 1))
        return [range(first, end) for first, end in pairwise(firsts)]

    def slot_at(self, time_ps: int) -> int:
        return max(int(np.searchsorted(self.starts_ps, time_ps, side="right")) - 1, 0)

    def record(self, stage: Stage) -> Trace:
        """Run a stage again, keeping its tasks. The engine is deterministic, so this is the same run."""
        return self.engine.run(stage.totals.program, stage.window_turns, stage.clock_share, records=True)


def sizes_of(model: Model, options: Options) -> Sizes:
    lengths = (options.batch, options.tokens, options.output_tokens)
    return choose_sizes(model, options.phase, *lengths, options.skew, options.optimiser, options.recompute)


def simulate(
    options: Options, cancellation: Cancellation | None = None, *, folds_stages: bool = True, folds_loops: bool = True
) -> Run:
    chip, model = load_chip(options.chip, options.settings), load_model(options.model, options.dims)
    started = time.perf_counter()
    sizes = sizes_of(model, options)
    formats = choose_formats(chip, options)
    machine = Machine(chip)
    partition = divide(machine, model, sizes, formats, options)
    work = [piece for pieces in partition.work for piece in pieces]
    layers = [layer for layer, pieces in enumerate(partition.work) for _ in pieces]
    residency = choose_residency(machine, model, partition, Lifetimes(work), formats, options)
    stager = Stager(Engine(machine, cancellation), folds_stages, folds_loops)
    scheduled = schedule(stager, residency)
    starts_ps = [0, *accumulate(entry.stage.duration_ps for entry in scheduled)]
    if starts_ps[-1] > _LONGEST_RUN_PS:
        raise InputError("the run would last over 50 days, which is too long for the clock", "Make it smaller.")
    slots = [
        Slot(layers[entry.number], entry.stage, entry.holdings, start)
        for entry, start in zip(scheduled, starts_ps, strict=False)
    ]
    warnings = (
        *chip.warnings,
        *[f"{chip.name}: {chip['caution']}"] * bool(chip["caution"]),
        *list_warnings(model, sizes),
    )
    elapsed_s = time.perf_counter() - started
    return Run(
        options,
        machine,
        model,
        formats,
        partition,
        residency.scratch_bytes,
        residency.hit_rate,
        slots,
        warnings,
        elapsed_s,
        stager.engine,
    )
