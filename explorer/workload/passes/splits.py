"""One operator's share on the busiest of several tensor-parallel chips."""

from dataclasses import replace

from explorer.workload.graph import Attention, MatMul, Tensor, divide_up


def share_of(tensor: Tensor, part: int, whole: int) -> Tensor:
    return tensor._replace(elements=divide_up(tensor.elements * part, whole))


def split_along_n(product: MatMul, n: int) -> MatMul:
    """It reads all of its input, and makes `n` columns of the result."""
    source, weights = product.inputs
    inputs = (source, share_of(weights, n, product.n))
    outputs = tuple(share_of(result, n, product.n) for result in product.outputs)
    return replace(product, n=n, inputs=inputs, outputs=outputs)


def split_along_k(product: MatMul, k: int) -> MatMul:
    """It reads `k` columns of its input, and makes a partial sum of the whole result."""
    source, weights = product.inputs
    inputs = (share_of(source, k, product.k), share_of(weights, k, product.k))
    return replace(product, k=k, inputs=inputs)


def split_groups(product: MatMul, groups: int) -> MatMul:
    left, right = (share_of(operand, groups, product.groups) for operand in product.inputs)
    outputs = tuple(share_of(result, groups, product.groups) for result in product.outputs)
    return replace(product, groups=groups, inputs=(left, right), outputs=outputs)


def shard_heads(heads: int, kv_heads: int, shards: int) -> tuple[int, int]:
    """The busiest chip's query and KV heads. With more chips than KV heads, those are replicated."""
    queries_per_kv_head = heads // kv_heads
    if shards <= kv_heads:
        own_kv_heads = divide_up(kv_heads, shards)
        return own_kv_heads * queries_per_kv_head, own_kv_heads
    return divide_up(queries_per_kv_head, shards // kv_heads), 1


def split_heads(attention: Attention, shards: int) -> Attention:
    heads, kv_heads = shard_heads(attention.heads, attention.kv_heads, shards)
    queries, memory = attention.inputs
    inputs = (share_of(queries, heads, attention.heads), share_of(memory, kv_heads, attention.kv_heads))
    outputs = tuple(share_of(result, heads, attention.heads) for result in attention.outputs)
    return replace(attention, heads=heads, kv_heads=kv_heads, inputs=inputs, outputs=outputs)
