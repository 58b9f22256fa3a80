"""Turn a Hugging Face config into a decoder. Families are data, in families.toml; no named code is run."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from explorer.workload.config import Config
from explorer.workload.decoder import Decoder

Family = dict[str, Any]

# Reading any of these as a dense decoder would miscount it in silence.
_OTHER_STRUCTURES = {
    "a mixture of experts": r"(num|n)_(\w+_)?experts|moe_num_experts|moe_intermediate_size|ffn_config",
    "a model with latent attention": r"kv_lora_rank",
    "a state-space or linear-attention model": r"(mamba|ssm|linear)_\w+|state_size|hybrid_override_pattern",
    "an encoder-decoder": r"is_encoder_decoder|cross_attention_layers|add_cross_attention",
    "a model whose blocks differ": r"block_configs|attention_chunk_size",
}


@cache
def _families() -> dict[str, Family]:
    table = tomllib.loads((files("explorer.workload") / "families.toml").read_text("utf-8"))
    return table | {alias: family for family in table.values() for alias in family.get("also", ())}


def read_decoder(config: Config, name: str) -> Decoder:
    family, notes = _find_family(config)
    config.defaults = family.get("defaults", {})
    choices = family.get("choices", {}) | {field: config.flag(key) for field, key in family.get("switches", {}).items()}
    width, heads = config.size("hidden_size"), config.size("num_attention_heads")
    kv_heads = config.optional_size("num_key_value_heads") or heads
    if "new_decoder_architecture" in config.defaults:
        is_new = config.flag("new_decoder_architecture")
        kv_heads = kv_heads if is_new else 1 if config.flag("multi_query") else heads
        if choices["is_parallel"] and (not is_new or config.get("num_ln_in_parallel_attn") == 1):
            choices["norm_places"] = "shared"
    if heads % kv_heads:
        cause = f"{heads} query heads do not divide among {kv_heads} KV heads"
        raise config.error("num_key_value_heads", cause, "Check both counts.")
    head_dim = config.optional_size("head_dim")
    if head_dim is None and width % heads:
        cause = f"a width of {width} does not divide among {heads} heads"
        raise config.error("num_attention_heads", cause, "Check both, or add head_dim.")
    is_gated = choices.get("is_gated", True)
    ffn_width = config.size("intermediate_size") if is_gated else config.optional_size("intermediate_size")
    token_limit = config.optional_size("max_position_embeddings")
    if "extra_positions" in family:
        choices["position_rows"] = config.size("max_position_embeddings") + family["extra_positions"]
    if (embedding_width := config.optional_size("word_embed_proj_dim")) not in (None, width):
        choices["embedding_width"] = embedding_width
    if not config.flag("do_layer_norm_before", otherwise=True):
        choices["norm_places"] = "after"
    if config.get("quantization_config"):
        notes.append(f"{config.origin}: its quantisation settings are not read. Choose the weights' format yourself.")
    activation = str(config.get("hidden_act")).lower()
    return Decoder(
        name,
        width,
        heads,
        kv_heads,
        head_dim or width // heads,
        ffn_width or 4 * width,
        config.size("vocab_size"),
        _read_windows(config, family),
        token_limit,
        activation="GELU" if "gelu" in activation else "ReLU" if "relu" in activation else "SiLU",
        is_tied=config.flag("tie_word_embeddings"),
        notes=tuple(notes),
        **choices,
    )


def _find_family(config: Config) -> tuple[Family, list[str]]:
    model_type = str(config.get("model_type") or "").strip().lower()
    remedy = "Only dense decoders, such as Llama, Qwen, Gemma or GPT-2, can be read."
    for structure, pattern in _OTHER_STRUCTURES.items():
        if key := next((key for key in config.values if re.fullmatch(pattern, key) and config.values[key]), None):
            raise config.error(key, f"{model_type or 'this'} is {structure}", remedy)
    if model_type in _families():
        return _families()[model_type], []
    if not model_type and config.get("hidden_size") is None:
        raise config.error(
            "model_type", "this is missing, so the file is not a model's config", "Choose a config.json."
        )
    is_causal = "CausalLM" in str(config.get("architectures")) or config.get("num_key_value_heads") is not None
    if model_type and not is_causal:
        raise config.error("model_type", f'"{model_type}" is not a known dense decoder', remedy)
    note = (
        f'{config.origin}: the family "{model_type or "unnamed"}" is not known, so it is read by its keys as a Llama: '
        "a gated FFN, two RMS norms a block, rotary positions, and no biases or tied head unless a key says so."
    )
    return _families()["llama"] | {"windows": "all"}, [note]


def _read_windows(config: Config, family: Family) -> tuple[int | None, ...]:
    count, rule = config.size("num_hidden_layers"), family.get("windows")
    kinds = config.get("layer_types")
    if kinds is not None:
        known = ("full_attention", "sliding_attention")
        if not isinstance(kinds, list) or len(kinds) != count or any(kind not in known for kind in kinds):
            raise config.error("layer_types", f"this is not {count} of {' or '.join(known)}", "Check the list.")
        return tuple(config.size("sliding_window") if kind == known[1] else None for kind in kinds)
    if not rule or not config.flag("use_sliding_window", otherwise=rule != "late"):
        return (None,) * count
    window = config.optional_size("sliding_window")
    if rule == "pattern":
        period = config.size("sliding_window_pattern")
        return tuple(window if (at + 1) % period else None for at in range(count))
    first = (config.optional_size("max_window_layers", lowest=0) or 0) if rule == "late" else 0
    return tuple(window if at >= first else None for at in range(count))
