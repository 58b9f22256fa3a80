"""How attention's heads divide over chips, and what its mask leaves."""

from explorer.workload.graph import Attention, Kind, Sizes, Tensor, divide_up


def shard_heads(heads: int, kv_heads: int, shards: int) -> tuple[int, int]:
    """The busiest chip's query and KV heads. With more chips than KV heads, those are replicated."""
    group = heads // kv_heads
    if shards <= kv_heads:
        return divide_up(kv_heads, shards) * group, divide_up(kv_heads, shards)
    return divide_up(group, shards // kv_heads), 1


def new_tokens(sizes: Sizes) -> int:
    return 1 if sizes.phase == "decode" else sizes.tokens


def attend(sizes: Sizes, heads: int, kv_heads: int, head_dim: int, window: int | None) -> Attention:
    tokens, queries = sizes.tokens, new_tokens(sizes)
    reach = min(window or tokens, tokens)
    keys = reach if sizes.phase == "decode" else tokens
    positions = {
        "decode": reach,
        "prefill": reach * (reach + 1) // 2 + (tokens - reach) * reach,
        "forward": tokens * tokens,
    }[sizes.phase]
    query = Tensor("queries", sizes.batch * queries * heads * head_dim)
    kv_elements = 2 * sizes.batch * keys * kv_heads * head_dim
    if sizes.phase == "decode":
        memory = Tensor("KV cache", kv_elements, Kind.CACHE, is_stored=True)
    else:
        memory = Tensor("keys and values", kv_elements, Kind.CACHE)
    output = Tensor("attended", query.elements)
    return Attention(
        "Attention", sizes.batch, heads, kv_heads, head_dim, queries, keys, positions, (query, memory), (output,)
    )
