"""Decide what each symbolic size of an ONNX model's inputs stands for."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import onnx

from explorer.errors import InputError
from explorer.workload.readers.onnx.cache import ATTENTION_PASTS, PAST
from explorer.workload.readers.onnx.graph import Graph, check_shape

_LARGEST_SIZE = 2**31
_BATCH = re.compile(r"\w*batch[\w ]*|n|b|bs|bsz", re.IGNORECASE)
_TOKENS = re.compile(r"\w*(seq|token)[\w ]*|len|length|time|t|s|l", re.IGNORECASE)
_CACHED = re.compile(r"past|total|cache|kv", re.IGNORECASE)
_GENERATED = re.compile(r".*:[0-9]+|unk_*[0-9]+|[su][0-9]+|.*_dynamic_axes_[0-9]+|dynamicdimension.*|none|\?", re.I)
_TOKEN_TYPES = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)


class Symbols(NamedTuple):
    batch: tuple[str, ...]
    tokens: tuple[str, ...]
    given: dict[str, int]
    notes: tuple[str, ...]
    fixed_batch: int

    def bind(self, batch: int, tokens: int) -> dict[str, int]:
        return dict.fromkeys(self.batch, batch) | dict.fromkeys(self.tokens, tokens) | self.given


def declared_sizes(name: str, declared: onnx.TypeProto) -> list[int | str] | None:
    """A size with no name, which some tools write as -1, is named after its tensor and axis."""
    if not declared.tensor_type.HasField("shape"):
        return None
    sizes: list[int | str] = []
    for axis, dim in enumerate(declared.tensor_type.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value != -1:
            sizes.append(dim.dim_value)
        else:
            sizes.append(str(dim.dim_param or f"{name}:{axis}"))
    return sizes


class _OpenSizes(NamedTuple):
    """The symbolic sizes of a graph's inputs, in the order in which they first stand."""

    names: list[str]
    leading: list[str]  # that lie where the batch does
    second: list[str]  # that lie where the number of tokens does
    never_empty: set[str]


def _find_open_sizes(graph: Graph) -> _OpenSizes:
    places: dict[str, bool] = {}  # whether it lies where the number of tokens does
    leading: dict[str, None] = {}
    never_empty: set[str] = set()
    worked_on = _worked_on(graph)
    for entry in graph.inputs:
        sizes = declared_sizes(entry.name, entry.type)
        if sizes is None:
            cause = f'the input "{entry.name}" is not a tensor with a shape'
            raise InputError(cause, "Export the model with its input shapes.", source=graph.source)
        may_be_empty = entry.name not in worked_on or bool(PAST.search(entry.name))
        fixed = tuple(size for size in sizes if isinstance(size, int))
        check_shape(entry.name, fixed, graph.source, smallest=0 if may_be_empty else 1)
        holds_ids = len(sizes) == 2 and entry.type.tensor_type.elem_type in _TOKEN_TYPES
        for axis, size in enumerate(sizes):
            if isinstance(size, str):
                is_unnamed_sequence = len(sizes) == 3 and bool(_GENERATED.fullmatch(size))
                fits = axis == 1 and (holds_ids or is_unnamed_sequence)
                places[size] = places.get(size, False) or fits
                if axis == 0:
                    leading[size] = None
                if not (may_be_empty or PAST.search(size)):
                    never_empty.add(size)
    second = [name for name, fits in places.items() if fits]
    return _OpenSizes(list(places), list(leading), second, never_empty)


def find_symbols(graph: Graph, dims: Mapping[str, int]) -> Symbols:
    sizes = _find_open_sizes(graph)
    _check_given(dims, sizes.names, sizes.never_empty, graph.source)

    free = [name for name in sizes.names if name not in dims and not _CACHED.search(name)]
    batch = [name for name in free if _BATCH.fullmatch(name) and (len(name) > 1 or name in sizes.leading)]
    tokens = [name for name in free if _TOKENS.fullmatch(name) and name not in batch]
    notes = []
    roles = ((batch, sizes.leading, "batch size"), (tokens, sizes.second, "number of tokens"))
    for chosen, candidates, role in roles:
        for name in candidates:
            # Position decides for the first size only, unless the exporter made up the names.
            if name in free and name not in batch + tokens and (not chosen or _GENERATED.fullmatch(name)):
                chosen.append(name)
                notes.append(f"By its position, the size {name} is taken for the {role}; --dim overrides that.")
    missing = [name for name in sizes.names if name not in (*dims, *batch, *tokens)]
    if missing:
        options = " ".join(map(_dim_option, missing))
        cause = f"the model leaves the size of {' and '.join(missing)} open"
        raise InputError(cause, f"Give {options}.", source=graph.source)
    first = _leading_size(graph)
    fixed_batch = 1
    if not batch:
        fixed_batch = dims.get(first, 1) if isinstance(first, str) else first
    fixed_batch = max(fixed_batch, 1)  # the first input may be an empty past
    if fixed_batch != 1:
        notes.append(f"The first input's leading size, {first}, is fixed; the batch counts copies of that input.")
    return Symbols(tuple(batch), tuple(tokens), dict(dims), tuple(notes), fixed_batch)


def _dim_option(name: str) -> str:
    """As it is typed in a shell."""
    return f"--dim {name}=SIZE" if re.fullmatch(r"[\w:./]+", name) else f'--dim "{name}=SIZE"'


def _leading_size(graph: Graph) -> int | str:
    """Of the first input."""
    if not graph.inputs:
        return 1
    sizes = declared_sizes(graph.inputs[0].name, graph.inputs[0].type)
    return sizes[0] if sizes else 1


def _worked_on(graph: Graph) -> set[str]:
    """Tensors that are more than measured or joined to another. The rest may be empty, as the past is at first."""
    names: set[str] = set()
    for node in (inner for outer in graph.nodes for inner in outer.with_bodies()):
        if node.kind not in ("Concat", "Shape"):
            pasts = ATTENTION_PASTS if node.kind == "Attention" else ()
            names.update(name for at, name in enumerate(node.inputs) if at not in pasts)
    return names


def _check_given(dims: Mapping[str, int], names: list[str], never_empty: set[str], source: str) -> None:
    for name, size in dims.items():
        if name not in names:
            remedy = f"It has {', '.join(names)}." if names else "All its sizes are fixed."
            raise InputError(f'the model has no size named "{name}"', remedy, source=source, key="--dim")
        if size == 0 and name in never_empty:
            remedy = "Only the length of a past can be 0."
            raise InputError('"0" leaves an input empty', remedy, source=source, key=f"--dim {name}")
        if size > _LARGEST_SIZE:
            remedy = f"Give a number from 1 to {_LARGEST_SIZE:,}."
            raise InputError(f"{name}={size} is out of range", remedy, source=source, key="--dim")
