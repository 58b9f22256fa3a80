"""The phases that a model can run, and its layers in each. Serving and training are built on the others."""

from explorer.errors import InputError
from explorer.workload.graph import Layer, Model, Sizes
from explorer.workload.passes.chunks import step_layers
from explorer.workload.passes.gather import slice_stream
from explorer.workload.passes.optimiser import OPTIMISERS
from explorer.workload.passes.serving import serving_layers
from explorer.workload.passes.training import training_layers
from explorer.workload.readers.recommender_file import LARGEST_SKEW
from explorer.workload.recommender.model import Recommender
from explorer.workload.single import SingleOperator, needs_group
from explorer.workload.transformer.decoder import EncoderDecoder, Transformer
from explorer.workload.transformer.ffn import Experts
from explorer.workload.uncosted import warn_of_uncosted

DEFAULT_TOKENS = 2048
DEFAULT_OUTPUT_TOKENS = 256
_SHORTEST_CHUNK = 32
LARGEST_BATCH = 2**20
MOST_TOKENS = 2**24


def phases_of(model: Model) -> tuple[str, ...]:
    """The first is the default."""
    if isinstance(model, SingleOperator):
        return (*model.phases, *["train"] * (not needs_group(model)))
    return (*model.phases, *["serve"] * ("decode" in model.phases), *["train"] * ("forward" in model.phases))


def forms_of(model: Model, phase: str) -> tuple[str, ...]:
    """The ways in which a tensor-parallel group can share it. The first is the default."""
    if isinstance(model, Recommender):
        return ("by table", "by row")
    is_gemm = isinstance(model, SingleOperator) and model.form == "gemm" and not model.beside
    return ("usual", "gather") if phase != "train" and (is_gemm or isinstance(model, Transformer)) else ("usual",)


def most_chunks(model: Model, sizes: Sizes) -> int:
    has_prompt = sizes.phase in ("prefill", "serve") and isinstance(model, Transformer)
    return max(sizes.tokens // _SHORTEST_CHUNK, 1) if has_prompt and not isinstance(model, EncoderDecoder) else 1


def count_experts(model: Model) -> int:
    """The routed experts of a block."""
    blocks = model.blocks if isinstance(model, Transformer) else ()
    return next((part.count for block in blocks for part in block if isinstance(part, Experts)), 0)


def build_layers(model: Model, sizes: Sizes, shards: int = 1, element_bits: int = 16) -> list[Layer]:
    """The busiest chip's work for one micro-batch of one replica."""
    if sizes.phase == "train":
        layers = model.layers(sizes._replace(phase="forward"), shards, element_bits)
        if shards > 1 and isinstance(model, Transformer):
            layers = slice_stream(layers, shards, is_gather_based=False)
        return training_layers(layers, sizes, shards, element_bits)
    if sizes.phase == "serve":
        layers = serving_layers(model, sizes, shards, element_bits)
    else:
        layers = step_layers(model, sizes, shards, element_bits)
    gathers = shards > 1 and sizes.sharing.form == "gather" and "gather" in forms_of(model, sizes.phase)
    return slice_stream(layers, shards, is_gather_based=True) if gathers else layers


def choose_sizes(
    model: Model,
    phase: str | None = None,
    batch: int = 1,
    tokens: int | None = None,
    output_tokens: int | None = None,
    skew: float | None = None,
    optimiser: str = "adam",
    recomputes: bool = False,
) -> Sizes:
    phases = phases_of(model)
    if phase not in (None, *phases):
        raise InputError(f"{model.name} has no {phase} phase", f"Use {' or '.join(phases)}.", key="--phase")
    if optimiser not in OPTIMISERS:
        raise InputError(f'"{optimiser}" is not known', f"Use {' or '.join(OPTIMISERS)}.", key="--optimiser")
    if tokens is None:
        tokens = min(DEFAULT_TOKENS, model.token_limit or DEFAULT_TOKENS)
    if output_tokens is None:
        output_tokens = DEFAULT_OUTPUT_TOKENS
    for key, value, lowest, largest in (
        ("--batch", batch, 1, LARGEST_BATCH),
        ("--tokens", tokens, 1, MOST_TOKENS),
        ("--output-tokens", output_tokens, 1, MOST_TOKENS),
        ("--skew", skew or 0, 0, LARGEST_SKEW),
    ):
        if not lowest <= value <= largest:
            raise InputError(f"{value} is out of range", f"Give a number from {lowest} to {largest:,}.", key=key)
    return Sizes(phase or phases[0], batch, tokens, skew, output_tokens, None, optimiser, recomputes)


def list_warnings(model: Model, sizes: Sizes) -> list[str]:
    warnings = list(model.notes)
    tokens = sizes.tokens + (sizes.output_tokens - 1) * (sizes.phase == "serve")
    if model.takes_tokens and model.token_limit and tokens > model.token_limit:
        warnings.append(f"{model.name} was built for {model.token_limit:,} tokens; {tokens:,} are simulated anyway.")
    if model.uncosted:
        warnings.append(warn_of_uncosted(model.name, model.uncosted))
    return warnings
