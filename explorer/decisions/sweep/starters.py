"""Sweeps to start from, and values to offer for a key, both fitted to the run on screen."""

from explorer.decisions.spelling import spell
from explorer.hardware.spec.keys import KEYS
from explorer.hardware.spec.kinds import Choice, Flag, Number, Pair, Quantity
from explorer.simulation.run import Run
from explorer.study.option_words import OPTION_TYPES
from explorer.study.words import CHOICES
from explorer.workload.phases import phases_of

STARTERS = ("Serving curve", "Chip count", "Chip design")
_FIRST_KEYS = ("batch", "chips", "dtype", "tokens", "phase")


def offered_keys(run: Run) -> list[str]:
    figures = (figure.key for figure in run.chip.listed_figures() if usual_values(run, figure.key))
    return list(dict.fromkeys([*_FIRST_KEYS, *figures, *OPTION_TYPES]))


def usual_values(run: Run, key: str) -> str:
    chip = run.chip
    chips = run.plan.chips
    if key in KEYS and key in chip.figures:
        kind = KEYS[key].kind
        value = chip.figures[key].value
        if isinstance(kind, Quantity | Number):
            tried = (round(value * factor) if isinstance(value, int) else value * factor for factor in (0.5, 1, 2, 4))
            return ", ".join(dict.fromkeys(spell(kind, one, 4) for one in tried if kind.lowest <= one <= kind.highest))
        if isinstance(kind, Pair):
            return ", ".join(f"{value[0] * wide}x{value[1] * high}" for wide, high in ((1, 1), (2, 1), (2, 2)))
        return ", ".join(kind.options) if isinstance(kind, Choice) else "on, off" * isinstance(kind, Flag)
    narrower = [dtype for dtype in ("fp8", "int8", "mx9", "cfp8") if dtype in chip.dtypes]
    own = {
        "batch": "4..4096:x4" if run.partition.tables else "1..256:x2",
        "chips": f"{chips}..{min(8 * chips, chip.most_chips)}:x2",
        "dtype": ", ".join(dict.fromkeys([chip.default_dtype, *narrower[:1], run.formats.arithmetic])),
        "tokens": "512..8k:x2",
        "output_tokens": "64..1k:x2",
        "phase": ", ".join(phases_of(run.model)),
        "chip": run.options.chip,
        "model": run.options.model,
        "skew": "0..1.5:0.5",
    }
    by_type = {int: "1..8:x2", bool: "on, off"}.get(OPTION_TYPES.get(key, str), "")
    return own.get(key) or ", ".join(CHOICES.get(key, ())) or by_type


def starter(run: Run, name: str) -> list[tuple[str, str]]:
    """Keys and values. A single value holds something fixed."""
    keys = ["chips", "batch"]
    held = []
    if name == "Serving curve":
        # With the count held, memory runs out rather than more chips being taken.
        keys = ["batch", "dtype"]
        held = [("chips", str(run.plan.chips))]
        held += [("phase", "decode")] * (run.sizes.phase == "prefill" and "decode" in phases_of(run.model))
    elif name == "Chip design":
        keys = [f"peak.{run.formats.arithmetic}", "dram.bandwidth" if run.chip.has_dram else "tiles.sram"]
    values = {key: usual_values(run, key) for key in keys} | ({"batch": "1..256:x4"} if name == "Chip count" else {})
    return [*values.items(), *held]
