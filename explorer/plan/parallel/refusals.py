"""Settle the number of chips, or say why no plan works and what would."""

from explorer.errors import InputError
from explorer.hardware.spec.keys import ALGORITHMS
from explorer.hardware.system.system import card_share
from explorer.plan.parallel.parallel_plan import MOST_MICRO_BATCHES
from explorer.plan.parallel.partition import Partition
from explorer.plan.parallel.search import MOST_CHIPS, Candidate, Planner
from explorer.units.display import format_bytes
from explorer.workload.graph import divide_up


def find_plans(planner: Planner) -> tuple[Planner, list[Candidate]]:
    """The first fits. The planner is another if training fits the given chips only by recomputing."""
    _check_pins(planner)
    options = planner.options
    most = min(planner.machine.chip.most_chips, MOST_CHIPS)
    chips = options.chips or planner.fewest_chips(range(1, most + 1))
    if chips is None:
        chips = next(
            (count for count in range(min(most, 4096), 0, -1) if any(planner.search_space.splits(count))), None
        )
    if chips is None or not any(planner.search_space.splits(chips)):
        raise _cannot_divide(planner, chips or (options.tp or 1) * (options.pp or 1) * (options.dp or 1))
    candidates = planner.candidates(chips)
    if candidates[0].estimate_s is not None:
        return planner, candidates
    if planner.sizes.phase == "train" and not planner.sizes.recomputes:
        thrifty = planner.resized(planner.sizes._replace(recomputes=True))
        if (others := thrifty.candidates(chips))[0].estimate_s is not None:
            return thrifty, others
    raise _does_not_fit(planner, candidates[0])


def _check_pins(planner: Planner) -> None:
    options = planner.options
    chip = planner.machine.chip
    model = planner.model
    for name in ("chips", "tp", "pp", "dp", "ep"):
        if (value := getattr(options, name)) is not None and not 1 <= value <= min(chip.most_chips, MOST_CHIPS):
            reach = f"joins up to {min(chip.most_chips, MOST_CHIPS):,} chips" if chip.most_chips > 1 else "has no links"
            remedy = "Use another count." if chip.most_chips > 1 else "Give it [links], or use one chip."
            raise InputError(f"{value} is out of range: {chip.name} {reach}", remedy, key=f"--{name}")
    if options.micro_batches is not None and not 1 <= options.micro_batches <= MOST_MICRO_BATCHES:
        remedy = f"Give a number from 1 to {MOST_MICRO_BATCHES:,}."
        raise InputError(f"{options.micro_batches} is out of range", remedy, key="--micro-batches")
    if options.collective not in (None, *ALGORITHMS):
        raise InputError(f'"{options.collective}" is not known', f"Use {', '.join(ALGORITHMS)}.", key="--collective")
    if options.sharding not in (None, *(forms := [form.split()[-1] for form in model.shardings(planner.sizes.phase)])):
        cause = f"{model.name} cannot be sharded that way in this phase"
        raise InputError(cause, f"Use {' or '.join(forms)}.", key="--sharding")
    if options.tp and options.tp > (most := model.most_pinned_shards(planner.sizes)):
        limit = f"over {most} chips at most" if most > 1 else "only by layers and by samples"
        raise InputError(f"{model.name} is divided {limit}", "Use --pp or --dp for more.", key="--tp")
    if (options.dp or 1) > planner.sizes.batch and not planner.search_space.experts:
        raise InputError("each replica needs a sample", f"Use --batch {options.dp} or more.", key="--dp")
    if (options.ep or 1) > max(experts := planner.search_space.experts, 1):
        remedy = f"Give {experts} or fewer." if experts else "Leave it out."
        raise InputError(f"{model.name} has {experts or 'no'} routed experts in a block", remedy, key="--ep")
    if model.needs_group and (options.chips or options.tp or 1) < 2:
        raise InputError("a collective needs two chips or more", "Add --chips 4, for example.", source=model.name)
    pins = (options.tp, options.pp, options.dp)
    pinned = (options.tp or 1) * (options.pp or 1) * (options.dp or 1)
    if options.chips and (options.chips % pinned or (all(pins) and pinned != options.chips)):
        cause = f"tp × pp × dp is the number of chips, and {pinned} does not make {options.chips}"
        nearest = pinned if all(pins) else max(round(options.chips / pinned), 1) * pinned
        raise InputError(cause, f"Use --chips {nearest}, or change --tp, --pp or --dp.")


def _cannot_divide(planner: Planner, chips: int) -> InputError:
    search_space = planner.search_space
    most = min(planner.machine.chip.most_chips, MOST_CHIPS, 2 * chips + 64)
    sides = (range(min(chips - 1, most), 0, -1), range(chips + 1, most + 1))
    near = [next((f"{count}" for count in side if any(search_space.splits(count))), "") for side in sides]
    cause = (
        f"{planner.model.name} does not divide over {chips:,} chips: tp × pp × dp is the count, with tp up to "
        f"{search_space.most_shards:,}, pp up to {search_space.most_stages} and dp up to {search_space.most_replicas:,} at this batch"
    )
    if search_space.ep:
        cause += "; and ep divides tp, or is tp times a divisor of dp"
    remedy = "The nearest that work are {} and {}." if all(near) else "The nearest that works is {}{}."
    return InputError(cause, remedy.format(*near) if any(near) else "Change --tp, --pp, --dp or --ep.")


def _does_not_fit(planner: Planner, nearest: Candidate) -> InputError:
    chip = planner.machine.chip
    plan = nearest.plan
    frugal = planner.search_space.most_frugal(plan)
    tried = nearest.partition or planner.partition(frugal)
    room = planner.room_bytes(plan.chips)
    names = ("weights", "cache", "activations", "training state")
    parts = ", ".join(f"{name} {format_bytes(size)}" for name, size in zip(names, tried.footprint, strict=True) if size)
    cause = (
        f"{planner.model.name} does not fit on {plan.chips:,} × {chip.name}: a chip needs "
        f"{format_bytes(tried.needed_bytes)} ({parts}) and has {format_bytes(room)}, "
        f"which is {format_bytes(tried.needed_bytes - room)} short"
    )
    options = planner.options
    cards = chip.has_cards and not card_share(chip, plan.chips)[0]
    if planner.model.needs_group:
        return InputError(cause, "Use a smaller buffer.")
    enough = planner.fewest_chips(range(plan.chips + 1, MOST_CHIPS))
    pins = [name for name in ("tp", "pp", "dp", "ep", "micro_batches", "sharding") if getattr(options, name)]
    if enough is None and pins:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in pins)
        return InputError(cause, f"No number of chips holds it with that {flags}; leave the plan to the search.")
    if enough is None:
        return InputError(cause, _beyond_any_count(planner, tried, room))
    way = f"use --chips {enough}"
    if cards and card_share(chip, enough)[0]:
        way += ", which brings interface cards with memory"
    if enough > chip.most_chips:
        way = f"its links join only {chip.most_chips:,}" if chip.most_chips > 1 else "give the chip [links], or [dram]"
    remedy = f"{enough:,} chips would hold it; {way}."
    if planner.sizes.phase == "serve" and planner.sizes.batch > 1:
        counts = range(plan.chips + 1, min(enough, chip.most_chips + 1))
        if counts and (queueing := planner.resized(planner.sizes._replace(batch=1)).fewest_chips(counts)):
            remedy += f" On {queueing:,}, requests would wait their turn."
    return InputError(cause, remedy)


def _beyond_any_count(planner: Planner, tried: Partition, room: int) -> str:
    fewest = divide_up(sum(planner.whole), room)
    held = tried.footprint
    bound = f"It takes {fewest:,} chips at least, but however" if fewest > tried.plan.chips else "However"
    if 2 * held.training_bytes > tried.needed_bytes:
        change = "a larger batch, so that more replicas share the training state"
    elif held.weight_bytes > room:
        change = "a narrower --weight-dtype"
    else:
        changes = ["a smaller batch"] * (planner.sizes.batch > 1) + ["fewer tokens"] * planner.model.takes_tokens
        change = " or ".join(changes) or "a narrower --dtype"
    return f"{bound} it is split, one layer overfills a chip. Use {change}, or give the chip more memory."
