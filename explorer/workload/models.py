"""Find a model by preset name, operator form or path, and count it."""

import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from explorer.errors import InputError, suggestion
from explorer.workload.config import Config, read_config
from explorer.workload.graph import Model, Sizes, count_flops, count_weights
from explorer.workload.huggingface import read_decoder
from explorer.workload.single import FORMS, read_single_operator

DEFAULT_TOKENS = 2048
LARGEST_BATCH, MOST_TOKENS = 2**20, 2**24


@cache
def presets() -> dict[str, dict[str, Any]]:
    return tomllib.loads((files("explorer.workload") / "presets.toml").read_text("utf-8"))


def model_file(reference: str) -> Path | None:
    """The file that a reference names, if it is not a preset or a single operator."""
    form, colon, _ = reference.strip().lower().replace("-", "_").partition(":")
    if reference.strip().lower() in presets() or (colon and form.strip() in FORMS):
        return None
    path = Path(reference).expanduser()
    return path / "config.json" if path.is_dir() else path


def load_model(reference: str) -> Model:
    path, name = model_file(reference), reference.strip().lower()
    if name in presets():
        return read_decoder(Config(presets()[name], name), name)
    if path is None:
        return read_single_operator(reference.strip())
    if not path.exists() and path.suffix.lower() != ".json":
        remedy = suggestion(name, presets()) or (
            f"Give a config.json, an operator such as gemm:512x2048x1024, or one of {', '.join(presets())}."
        )
        raise InputError(f'"{reference}" is neither a preset nor a file', remedy)
    return read_decoder(read_config(path), path.resolve().parent.name if path.stem.lower() == "config" else path.stem)


def choose_sizes(model: Model, phase: str | None, batch: int, tokens: int | None) -> Sizes:
    if phase not in (None, *model.phases):
        raise InputError(f"{model.name} has no {phase} phase", f"Use {' or '.join(model.phases)}.", key="--phase")
    if tokens is None:
        tokens = min(DEFAULT_TOKENS, model.token_limit or DEFAULT_TOKENS)
    for key, value, largest in (("--batch", batch, LARGEST_BATCH), ("--tokens", tokens, MOST_TOKENS)):
        if not 1 <= value <= largest:
            raise InputError(f"{value} is out of range", f"Give a number from 1 to {largest:,}.", key=key)
    return Sizes(phase or model.phases[0], batch, tokens)


def size_warnings(model: Model, sizes: Sizes) -> list[str]:
    if model.token_limit and sizes.tokens > model.token_limit:
        return [f"{model.name} was built for {model.token_limit:,} tokens; {sizes.tokens:,} are simulated anyway."]
    return []


def count_model(model: Model, sizes: Sizes) -> dict[str, Any]:
    layers = model.layers(sizes)
    return {
        "name": model.name,
        **sizes._asdict(),
        "parameters": count_weights(layers),
        "active_parameters": count_weights(layers) - sum(layer.inactive_elements for layer in layers),
        "kv_elements": sum(layer.cache_elements for layer in layers),
        "matmul_flops": count_flops(layers),
        "uncosted": list(model.uncosted),
    }
