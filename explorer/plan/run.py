"""Plan and simulate a whole run."""

import time
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from explorer.display import format_bytes
from explorer.engine.engine import Cancellation, Engine
from explorer.engine.records import Rows
from explorer.engine.trace import Trace
from explorer.errors import InputError
from explorer.hardware.chip import Chip, load_chip
from explorer.hardware.machine import Machine
from explorer.plan.options import RESIDENT, Formats, Options, choose_formats
from explorer.plan.parallel import Partition, Partitioner
from explorer.plan.residency import Holding, Lifetimes, Residency, store_room_bytes
from explorer.plan.schedule import schedule
from explorer.plan.stages import Stage, Stager
from explorer.workload.graph import Kind, Model, Sizes
from explorer.workload.models import choose_sizes, load_model, model_file, size_warnings
from explorer.workload.single import SingleOperator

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
    sizes: Sizes
    formats: Formats
    partition: Partition
    scratch_bytes: int
    slots: list[Slot]
    warnings: tuple[str, ...]
    simulate_s: float
    engine: Engine

    @property
    def chip(self) -> Chip:
        return self.machine.chip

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


def simulate(
    options: Options, cancellation: Cancellation | None = None, *, folds_stages: bool = True, folds_loops: bool = True
) -> Run:
    chip, model = load_chip(options.chip, options.settings), load_model(options.model)
    started = time.perf_counter()
    sizes = choose_sizes(model, options.phase, options.batch, options.tokens)
    formats = choose_formats(chip, options)
    machine = Machine(chip)
    partition = Partitioner(machine, model, sizes, formats, options).choose()
    work = [piece for pieces in partition.work for piece in pieces]
    layers = [layer for layer, pieces in enumerate(partition.work) for _ in pieces]
    residency = _choose_residency(machine, model, partition, Lifetimes(work), options)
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
        *model.notes,
        *size_warnings(model, sizes),
    )
    elapsed_s = time.perf_counter() - started
    return Run(
        options,
        machine,
        model,
        sizes,
        formats,
        partition,
        residency.scratch_bytes,
        slots,
        warnings,
        elapsed_s,
        stager.engine,
    )


def _choose_residency(
    machine: Machine, model: Model, partition: Partition, lifetimes: Lifetimes, options: Options
) -> Residency:
    """A model's weights and cache stay in SRAM from step to step if all of them fit beside its activations."""
    room_bytes, is_single = store_room_bytes(machine), isinstance(model, SingleOperator)
    if not is_single and (options.resident or options.copies):
        key = "--resident" if options.resident else "--copies"
        raise InputError("this is for a single operator, such as gemm:512x2048x1024", "Leave it out.", key=key)
    if options.resident not in (None, *RESIDENT) or (options.copies is not None and options.copies < 1):
        raise InputError("--resident or --copies is out of range", f"Use {', '.join(RESIDENT)}, and 1 copy or more.")
    if not machine.dram or options.resident == "all":
        ends_share, stored_share = 1.0, 1.0
    elif options.resident == "activations":
        ends_share, stored_share = 1.0, 0.0
    elif options.copies and not options.resident:
        share = min(room_bytes / (options.copies * partition.needed_bytes), 1.0)
        # Rotating through more than a cache holds evicts everything just before it is wanted.
        ends_share = stored_share = share if machine.store_mode == "scratchpad" else float(share == 1)
    else:
        ends_share = stored_share = float(not is_single and partition.needed_bytes <= room_bytes)

    pinned = tuple(
        Holding(name, kind, int(size * stored_share), int(size * stored_share), is_pinned=True)
        for name, kind, size in (
            ("all weights", Kind.WEIGHT, partition.weight_bytes),
            ("whole KV cache", Kind.CACHE, partition.cache_bytes),
        )
        if size * stored_share
    )
    wanted_bytes = sum(holding.start_bytes for holding in pinned) + int(partition.activation_bytes * ends_share)
    if wanted_bytes > room_bytes:
        wanted, room = format_bytes(wanted_bytes), format_bytes(room_bytes)
        cause = f"that takes {wanted} of SRAM, and {machine.chip.name} has {room} for tensors"
        raise InputError(cause, "Use a smaller operator, or keep less resident.", key="--resident")
    return Residency(machine, lifetimes, pinned, ends_share, stored_share)
