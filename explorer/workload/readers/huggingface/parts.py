"""Read the dimensions of a block's parts from a config."""

from dataclasses import replace

from explorer.workload.readers.huggingface.config import Config
from explorer.workload.readers.huggingface.families import chosen
from explorer.workload.readers.huggingface.family import Family
from explorer.workload.transformer.attention import SelfAttention
from explorer.workload.transformer.ffn import Experts, FeedForward
from explorer.workload.transformer.latent import LatentAttention
from explorer.workload.transformer.recurrent import GatedDeltaNet, Mamba2

_ACTIVATIONS = {"gelu": "GELU", "xielu": "xIELU", "relu2": "ReLU²", "relu": "ReLU"}


def _check_groups(config: Config, key: str, heads: int, groups: int, names: tuple[str, str]) -> None:
    if heads % groups:
        raise config.error(key, f"{heads} {names[0]} do not divide among {groups} {names[1]}", "Check both counts.")


def read_attention(config: Config, family: Family) -> SelfAttention:
    width = config.size("hidden_size")
    heads = config.size("num_attention_heads")
    kv_heads = config.optional_size("num_key_value_heads") or heads
    # The older, ungated families never group their queries, so their files have no such key.
    if family.choices.get("is_gated", True) and config.get("multi_query") is None:
        config.note_if_missing("num_key_value_heads", kv_heads)
    if config.get("multi_query") is not None and not config.flag("new_decoder_architecture"):
        kv_heads = 1 if config.flag("multi_query") else heads
    _check_groups(config, "num_key_value_heads", heads, kv_heads, ("query heads", "KV heads"))
    head_dim = config.optional_size("head_dim")
    if head_dim is None and width % heads:
        cause = f"a width of {width} does not divide among {heads} heads"
        raise config.error("num_attention_heads", cause, "Check both, or add head_dim.")
    choices = chosen(config, family, SelfAttention)
    if "qk_norm_type" in config.defaults:  # Molmo names its norm after the family that it comes from
        choices["qk_norm"] = "head" if config.get("qk_norm_type") == "qwen3" else "all"
    return SelfAttention(heads, kv_heads, head_dim or width // heads, **choices)


def read_latent_attention(config: Config) -> LatentAttention:
    return LatentAttention(
        config.size("num_attention_heads"),
        config.optional_size("q_lora_rank", lowest=0),
        config.size("kv_lora_rank"),
        config.size("qk_nope_head_dim"),
        config.size("qk_rope_head_dim"),
        config.size("v_head_dim"),
        config.flag("attention_bias"),
    )


def read_activation(config: Config) -> str:
    given = str(config.get("hidden_act")).lower()
    return next((name for word, name in _ACTIVATIONS.items() if word in given), "SiLU")


def read_ffn(config: Config, family: Family, width: int | None = None) -> FeedForward:
    choices = chosen(config, family, FeedForward)
    key = family.ffn_width
    if str(config.get("hidden_act")).startswith("gated-"):
        choices["is_gated"] = True
    if width is None and (choices.get("is_gated", True) or family.scan):
        width = config.size(key)
    width = width or config.optional_size(key) or 4 * config.size("hidden_size")
    return FeedForward(width, read_activation(config), **choices)


def read_experts(config: Config, family: Family) -> Experts:
    keys = family.experts
    if keys is None:
        raise TypeError("the family has no experts")
    count = config.size(keys.count)
    per_token = config.size("num_experts_per_tok")
    width = config.size(keys.width)
    if per_token > count:
        raise config.error("num_experts_per_tok", f"a token cannot use {per_token} of {count} experts", "Check both.")
    shared_width = config.optional_size(keys.shared_width, lowest=0) if keys.shared_width else None
    if keys.shared_count:
        shared_width = width * (config.optional_size(keys.shared_count, lowest=0) or 0)
    expert = read_ffn(config, family, width)
    return Experts(
        replace(expert, ffn_bias=False) if keys.are_unbiased else expert,
        count,
        per_token,
        read_ffn(config, family, shared_width) if shared_width else None,
        latent_width=config.optional_size("moe_latent_size"),
        **chosen(config, family, Experts),
    )


def read_scan(config: Config, family: Family) -> Mamba2 | GatedDeltaNet:
    if family.scan == "gated_delta":
        heads = config.size("linear_num_value_heads")
        key_heads = config.size("linear_num_key_heads")
        _check_groups(config, "linear_num_key_heads", heads, key_heads, ("value heads", "key heads"))
        keys = ("linear_key_head_dim", "linear_value_head_dim", "linear_conv_kernel_dim")
        return GatedDeltaNet(heads, key_heads, *map(config.size, keys))
    heads = config.size("mamba_num_heads")
    groups = config.size("n_groups")
    _check_groups(config, "n_groups", heads, groups, ("heads", "groups"))
    return Mamba2(
        heads,
        groups,
        config.size("ssm_state_size"),
        config.size("mamba_head_dim"),
        config.size("conv_kernel"),
        config.size("chunk_size"),
        config.flag("use_bias"),
        config.flag("use_conv_bias"),
    )
