"""Find a config's family in families.toml, or refuse a structure that would be miscounted."""

import re
import tomllib
from dataclasses import fields
from functools import cache
from importlib.resources import files
from typing import Any

from explorer.workload.config import Config

Family = dict[str, Any]

# Keys that betray a structure, and the entry that a family needs in order to read it.
_STRUCTURES = (
    ("a mixture of experts", r"(num|n)_(\w+_)?experts|moe_num_experts|moe_intermediate_size|ffn_config", "experts"),
    ("a model with latent attention", r"kv_lora_rank", "latent"),
    ("a state-space or linear-attention model", r"(mamba|ssm|linear)_\w+|state_size|hybrid_override_pattern", "scan"),
    ("an encoder-decoder", r"is_encoder_decoder", "is_encoder_decoder"),
    ("a model with cross-attention", r"cross_attention_layers|add_cross_attention", None),
    ("a model with chunked attention", r"attention_chunk_size", "windows"),
    ("a model with sparse attention", r"index_topk", None),
    ("a model whose blocks differ", r"block_configs|num_kv_shared_layers", None),
)


@cache
def _families() -> dict[str, Family]:
    table = tomllib.loads((files("explorer.workload") / "families.toml").read_text("utf-8"))
    for name, family in table.items():
        base = {key: value for key, value in table.get(family.get("like"), {}).items() if key != "also"}
        table[name] = base | {
            key: base.get(key, {}) | value if isinstance(value, dict) else value for key, value in family.items()
        }
    return table | {alias: family for family in table.values() for alias in family.get("also", ())}


def find_family(config: Config, follows: str | None = None) -> tuple[Family, list[str]]:
    """Returns it with what was assumed, and gives the config the family's defaults and aliases."""
    model_type = str(follows or config.get("model_type") or "").strip().lower()
    family, notes = _families().get(model_type), []
    remedy = "The manual lists the families that can be read."
    for structure, pattern, entry in _STRUCTURES:
        key = next((key for key in config.values if re.fullmatch(pattern, key) and config.values[key]), None)
        if key and entry not in (family or {}):
            cause = f'this is {structure}, and "{model_type or "unnamed"}" is not known as a family of those'
            raise config.error(key, cause, remedy)
    if family is None:
        if not model_type and config.get("hidden_size") is None:
            cause = "this is missing, so the file is not a model's config"
            raise config.error("model_type", cause, "Choose a config.json.")
        is_causal = "CausalLM" in str(config.get("architectures")) or config.get("num_key_value_heads") is not None
        if model_type and not is_causal:
            raise config.error("model_type", f'"{model_type}" is neither a known family nor a decoder', remedy)
        family = _families()["llama"] | {"windows": "all", "shape": {}}
        notes.append(
            f'{config.origin}: the family "{model_type or "unnamed"}" is not known, so it is read by its keys as a '
            "Llama: a gated FFN, two RMS norms a block, rotary positions, a window in every block if it has one, "
            "and no biases or tied head unless a key says so."
        )
    # transformers leaves a default out only when it saves a nested config, so elsewhere a missing size is damage.
    config.defaults = (family.get("shape", {}) if config.is_nested else {}) | family.get("defaults", {})
    config.aliases = family.get("aliases", {})
    return family, notes


def chosen(config: Config, family: Family, part: type) -> dict[str, Any]:
    """The fields of a part that the family fixes, or switches by a key."""
    names = {field.name for field in fields(part)}
    fixed = {name: value for name, value in family.get("choices", {}).items() if name in names}
    return fixed | {name: config.flag(key) for name, key in family.get("switches", {}).items() if name in names}
