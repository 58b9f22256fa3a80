"""The description of a run. A run is a pure function of it and of the files that it names."""

from dataclasses import dataclass
from typing import NamedTuple

from explorer.errors import InputError
from explorer.formats import BITS, STORED_BITS
from explorer.hardware.chip import Chip
from explorer.workload.graph import Kind, Tensor

RESIDENT = ("none", "activations", "all")


@dataclass(frozen=True)
class Options:
    """The options of `chip-explorer run`. None leaves the choice to the chip, the model or the planner."""

    chip: str
    model: str
    phase: str | None = None
    batch: int = 1
    tokens: int | None = None
    output_tokens: int | None = None
    skew: float | None = None
    optimiser: str = "adam"
    recompute: bool = False
    dims: tuple[str, ...] = ()
    family: str | None = None  # that a Hugging Face config follows, in place of its model_type
    remainder: bool = False  # time an ONNX graph although nodes with weights or products are left out
    dtype: str | None = None
    weight_dtype: str | None = None
    activation_dtype: str | None = None
    kv_dtype: str | None = None
    sparsity: str | None = None
    fusion: bool = True
    chips: int | None = None
    tp: int | None = None
    pp: int | None = None
    dp: int | None = None
    ep: int | None = None
    micro_batches: int | None = None
    sharding: str | None = None
    collective: str | None = None
    resident: str | None = None
    copies: int | None = None
    settings: tuple[str, ...] = ()
    tilings: tuple[str, ...] = ()


class Formats(NamedTuple):
    arithmetic: str
    weight: str
    activation: str
    cache: str
    is_sparse: bool
    follows_model: bool = False  # weights that the model's file quantises are stored as it says

    def dtype(self, tensor: Tensor) -> str:
        usual = {Kind.WEIGHT: self.weight, Kind.CACHE: self.cache}.get(tensor.kind, self.activation)
        return tensor.dtype or (tensor.quantised_as if self.follows_model else None) or usual

    def peak_flops_per_s(self, chip: Chip) -> float:
        return chip[f"peak.{self.arithmetic}"] * (1 + self.is_sparse)

    def size_bytes(self, tensor: Tensor) -> int:
        bits = STORED_BITS[self.dtype(tensor)]
        if self.is_sparse and tensor.kind is Kind.WEIGHT and not tensor.is_gathered:
            bits = (bits + 2) / 2  # half of the values, each with a 2-bit index
        return -(-tensor.elements * round(8 * bits) // 64)


def choose_formats(chip: Chip, options: Options) -> Formats:
    dtype = options.dtype or chip.default_dtype
    if dtype not in chip.dtypes:
        raise InputError(f"{chip.name} has no {dtype} arithmetic", f"It has {', '.join(chip.dtypes)}.", key="--dtype")
    stored = [options.weight_dtype or dtype, options.activation_dtype or dtype, options.kv_dtype or dtype]
    if unknown := [name for name in stored if name not in (STORED_BITS if name is stored[0] else BITS)]:
        raise InputError(f'"{unknown[0]}" is not a format', f"Use one of {', '.join(BITS)}.")
    if options.sparsity not in (None, chip["matrix.sparsity"]):
        remedy = "Leave it out, or add --set matrix.sparsity=2:4."
        raise InputError(f"{chip.name} has no {options.sparsity} sparsity", remedy, key="--sparsity")
    follows_model = not options.weight_dtype
    return Formats(dtype, stored[0], stored[1], stored[2], options.sparsity == "2:4", follows_model)
