"""ONNX's Attention operator: its heads, its cache, and the positions that its mask and windows leave."""

from explorer.workload.graph import Attention, Tensor
from explorer.workload.readers.onnx.cache import ATTENTION_LENGTHS, ATTENTION_PASTS, append
from explorer.workload.readers.onnx.site import Site, cached


def attend(site: Site) -> None:
    query = site.shape(0)
    key = site.shape(1)
    value = site.shape(2)
    if len(query) == 4:
        heads = query[1]
        kv_heads = key[1]
        head_dim = query[3]
        value_dim = value[3]
    else:
        heads = site.get("q_num_heads", 1)
        kv_heads = site.get("kv_num_heads", 1)
        head_dim = query[2] // heads
        value_dim = value[2] // kv_heads
    if not (heads and kv_heads and head_dim and key[-2] and query[0] and query[-2]) or heads % kv_heads:
        raise ValueError(f"{heads} query heads of {head_dim} meet {kv_heads} KV heads")
    past = site.shape(ATTENTION_PASTS[0])[2] if site.has(ATTENTION_PASTS[0]) else 0
    queries = query[-2]
    keys = past + key[-2]

    # Query i sees the keys from i + earliest to i + latest. A cache of fixed size is taken to be full.
    offset = keys - queries if site.has(ATTENTION_LENGTHS) else past
    left = site.get("left_window_size", -1)
    right = 0 if site.get("is_causal", 0) else site.get("right_window_size", -1)
    earliest = offset - left if left >= 0 else -queries
    latest = offset + right if right >= 0 else keys
    positions = _pairs_up_to(latest, queries, keys) - _pairs_up_to(earliest - 1, queries, keys)
    seen = min(queries + latest, keys) - max(earliest, 0)

    memory = _keys_and_values(site)
    memory = memory._replace(elements=memory.elements // keys * seen)
    shape = query[0] * site.flow.copies, heads, kv_heads, head_dim, queries, seen, positions
    tensors = (site.operand(0), memory), (site.result(),)
    site.emit(Attention("Attention", *shape, *tensors, None if value_dim == head_dim else value_dim), 0)


def _pairs_up_to(reach: int, queries: int, keys: int) -> int:
    """Of a query i and a key j, with j ≤ i + reach."""

    def triangle(side: int) -> int:
        return side * (side + 1) // 2 if side > 0 else 0

    # Query i would see i + reach + 1 keys if there were no last one; those beyond it are taken away again.
    unbounded = triangle(queries + reach) - triangle(reach)
    beyond = triangle(queries + reach - keys) - triangle(reach - keys)
    return unbounded - beyond


def _keys_and_values(site: Site) -> Tensor:
    """All of them as one tensor, which the outputs for the present keys and values stand for."""
    parts = [site.operand(at) for at in (1, 2, *ATTENTION_PASTS) if site.has(at)]
    elements = sum(part.elements for part in parts)
    presents = [name for name in site.node.outputs[1:3] if name]
    holders = ATTENTION_PASTS if site.has(ATTENTION_PASTS[0]) else (1, 2)
    if all(site.has(at) and site.is_cached(at) for at in holders):
        append(site, [site.operand(at) for at in (1, 2) if not site.is_cached(at)])
        site.flow.cached.update(presents)
        return cached(elements)
    memory = site.temporary(elements)
    site.vector(parts, memory, 0, name="Join keys and values", is_layout=True)
    for name in presents:
        site.alias(name, memory.name)
    return memory
