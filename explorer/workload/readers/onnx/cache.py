"""Past keys and values. They stay on the chip as a cache: a step appends to it, and reads it where it lies."""

import re
from collections import defaultdict

from explorer.workload.graph import Tensor
from explorer.workload.readers.onnx.graph import Graph, OnnxNode, Value
from explorer.workload.readers.onnx.site import Site
from explorer.workload.rules.vectors import append_to_cache

PAST = re.compile(r"past|cache|(?<![a-z])kv", re.IGNORECASE)
ATTENTION_PASTS = (4, 5)  # among that operator's inputs
ATTENTION_LENGTHS = 6  # the input that says how full a cache of fixed size is

# These give a part of the cache, or the same values in another order or format.
_VIEWS = ("Cast", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")
_SCATTERS = {"TensorScatter": 1, "ScatterND": 2, "ScatterElements": 2}  # where each has its new values
_APPENDS = ("Concat", *_SCATTERS)
# Between a cache and its product, exporters also repeat heads, scale keys and change their format.
_ON_THE_WAY = (*_VIEWS, *_APPENDS, "Expand", "Tile", "Mul", "Div", "DequantizeLinear", "QuantizeLinear")
_ATTENDS = ("MatMul", "Einsum", "Attention")
_LOWEST_RANK = 3  # sequences, positions and features


def find_pasts(graph: Graph, nodes: list[OnnxNode], values: dict[str, Value]) -> set[str]:
    """The inputs that are attended to, and that are named as a cache or come out again with this step's added."""
    # Backwards, so that all the readers of a tensor are seen before its writer.
    attended: set[str] = set()
    returned = set(graph.outputs)
    extended = set[str]()
    stated = set[str]()
    for node in reversed(nodes):
        activations = [name for name in node.inputs if name and not values[name].is_constant]
        if node.kind in _ATTENDS and len(activations) > 1:
            attended.update(activations)
        if node.kind == "Attention":
            inputs = defaultdict(str, enumerate(node.inputs))
            holders = (1, 2) if inputs[ATTENTION_LENGTHS] else ATTENTION_PASTS
            stated.update(inputs[at] for at in holders)
        if node.kind not in _ON_THE_WAY:
            continue
        sources = activations if node.kind == "Concat" else node.inputs[:1]
        for found in (attended, returned, extended, stated):
            if not found.isdisjoint(node.outputs) and not (found is stated and node.kind == "Concat"):
                found.update(sources)
        is_append = node.kind in _APPENDS and len(activations) > 1
        if is_append and node.outputs[0] in returned and node.outputs[0] in attended:
            extended.update(sources[:1])
    return {
        entry.name
        for entry in graph.inputs
        if entry.name in attended
        and len(values[entry.name].shape or ()) >= _LOWEST_RANK
        and (entry.name in extended or entry.name in stated or PAST.search(entry.name))
        and "mask" not in entry.name.lower()
    }


def use_cache(site: Site) -> bool:
    """Cost a node that only appends to a cache or views it. Returns whether this is one."""
    kind = site.node.kind
    present = [at for at, name in enumerate(site.node.inputs) if name]
    others = [at for at in present if not site.is_cached(at)]
    if others == present or (kind != "Concat" and not site.is_cached(0)):
        return False
    if kind == "Concat":
        append(site, [site.operand(at) for at in others])
    elif kind in _SCATTERS:
        append(site, [site.operand(_SCATTERS[kind])], grows=False)
    elif kind not in _VIEWS or not all(site.value(at).is_constant for at in others):
        return False
    site.walk.cached.update(filter(None, site.node.outputs))
    return True


def append(site: Site, parts: list[Tensor], grows: bool = True) -> None:
    append_to_cache(site.operation, parts, site.shape(0)[-1], grows)
