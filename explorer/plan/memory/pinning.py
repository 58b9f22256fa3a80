"""Decide what stays in the last-level SRAM for the whole run."""

from explorer.errors import InputError
from explorer.hardware.machine import Machine
from explorer.plan.memory.lifetimes import Lifetimes
from explorer.plan.memory.residency import Holding, Residency, last_level_room_bytes
from explorer.plan.options import RESIDENT, Formats, Options
from explorer.plan.parallel.partition import Partition
from explorer.units.display import format_bytes
from explorer.workload.graph import Kind, weight
from explorer.workload.protocol import Model

_UNEVENNESS = 0.5  # from the first set that overflows to the last, as a share of the usable capacity
_TABLE_SHARE = 3 / 4  # of the SRAM, for activations and table rows; dense weights pass through the rest
_LEAST_TABLE_SHARE = 1 / 4  # large activations spill rather than drive out the hottest rows
_MOST_FILLED = 0.99  # of a cache, by what it keeps of rotating copies
_SHARE_DIGITS = 6


def choose_residency(
    machine: Machine, model: Model, partition: Partition, lifetimes: Lifetimes, formats: Formats, options: Options
) -> Residency:
    """A model's weights and cache stay in SRAM from step to step if all of them fit beside its activations."""
    room_bytes = last_level_room_bytes(machine)
    is_single = model.is_single_operator
    if not is_single and (options.resident or options.copies):
        key = "--resident" if options.resident else "--copies"
        raise InputError("this is for a single operator, such as gemm:512x2048x1024", "Leave it out.", key=key)
    if options.resident not in (None, *RESIDENT) or (options.copies is not None and options.copies < 1):
        raise InputError("--resident or --copies is out of range", f"Use {', '.join(RESIDENT)}, and 1 copy or more.")
    if not machine.dram or options.resident == "all":
        stored_share = 1.0
    elif options.resident == "activations":
        stored_share = 0.0
    elif options.copies and not options.resident:
        result_bytes = sum(access.size_bytes for access in lifetimes.work[-1].outputs)
        rotating_bytes = options.copies * max(partition.needed_bytes - result_bytes, 0) + result_bytes
        stored_share = _kept_share(machine, max(rotating_bytes, partition.needed_bytes))
    elif not is_single and partition.needed_bytes <= room_bytes:
        stored_share = 1.0
    else:
        stored_share = 0.0
    ends_share = 1.0 if options.resident == "activations" else stored_share  # of the run's inputs and results

    passing_bytes = lifetimes.peak_bytes()
    footprint = partition.footprint
    saved_bytes = max(footprint.activation_bytes - passing_bytes, 0)  # for the backward pass
    stored = (
        ("all weights", Kind.WEIGHT, footprint.weight_bytes),
        ("whole KV cache", Kind.CACHE, footprint.cache_bytes),
        ("training state", Kind.OUTPUT, footprint.training_bytes + saved_bytes),
    )
    pinned = tuple(_pin(name, kind, size * stored_share) for name, kind, size in stored if size * stored_share)
    wanted_bytes = sum(holding.start_bytes for holding in pinned) + int(passing_bytes * ends_share)
    if wanted_bytes > room_bytes:
        wanted = format_bytes(wanted_bytes)
        room = format_bytes(room_bytes)
        cause = f"that takes {wanted} of SRAM, and {machine.chip.name} has {room} for tensors"
        raise InputError(cause, "Use a smaller operator, or keep less resident.", key="--resident")

    hit_rate = stored_share
    tables = partition.tables
    if tables and not stored_share:
        row_bytes = formats.size_bytes(weight("", tables.width)._replace(is_gathered=True))
        table_bytes = max(room_bytes * _TABLE_SHARE - passing_bytes, room_bytes * _LEAST_TABLE_SHARE)
        rows = min(int(table_bytes) // row_bytes, sum(tables.rows) // partition.plan.tp)
        hit_rate = tables.hit_rate(rows * partition.plan.tp)
        pinned = (_pin("most used table rows", Kind.WEIGHT, rows * row_bytes),) if rows else ()
    return Residency(machine, lifetimes, pinned, ends_share, stored_share, hit_rate)


def _kept_share(machine: Machine, rotating_bytes: int) -> float:
    """Rotating through more than a cache holds evicts each block just before it is wanted. Its sets fill unevenly."""
    fitting = last_level_room_bytes(machine) / rotating_bytes
    if machine.last_level_mode == "scratchpad":
        return min(fitting, 1.0)
    fullness = 1 / (fitting * machine.chip.shared_sram.usable)
    surviving = 0.5 + (1 - fullness) / _UNEVENNESS  # half of the sets overflow when the cache is just full
    kept = min(surviving, _MOST_FILLED * fitting, 1.0)
    return round(max(kept, 0.0), _SHARE_DIGITS)


def _pin(name: str, kind: Kind, size_bytes: float) -> Holding:
    return Holding(name, kind, int(size_bytes), int(size_bytes), is_pinned=True)
