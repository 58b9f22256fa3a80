"""List an ONNX model's nodes, with each call of a local function replaced by the function's own.

The onnx package's inliner drops the defaults of a function's attributes, and leaves alone a function of another
operator set than the graph's. Here each node keeps the operator set that it was written in.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import onnx
from onnx import AttributeProto, NodeProto, helper

from explorer.errors import InputError
from explorer.workload.readers.onnx.constants import read_constant, read_initializers
from explorer.workload.readers.onnx.graph import EXPORT_AGAIN, Graph, OnnxNode, Value

# A few functions that call one another can stand for any number of nodes.
_MOST_INLINED = 100_000
_DEEPEST = 64


@dataclass(frozen=True)
class _Scope:
    """The graph, one call of a function, or one body of a node such as If."""

    opsets: dict[str, int]
    names: ChainMap[str, str] = field(default_factory=ChainMap)  # its tensors' names in the whole graph
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)  # of the call
    suffix: str = ""  # sets its own names apart from those of other scopes
    depth: int = 0

    def find(self, name: str) -> str:
        return self.names.get(name, name)

    def define(self, name: str) -> str:
        if not (name and self.suffix):
            return name
        return self.names.maps[0].setdefault(name, name + self.suffix)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def list_nodes(model: onnx.ModelProto, source: str) -> Graph:
    reader = _Reader(model, source)
    nodes = reader.read_graph(model.graph, _Scope(_versions(model.opset_import)))
    inputs = [entry for entry in model.graph.input if entry.name not in reader.constants]
    outputs = frozenset(entry.name for entry in model.graph.output)
    return Graph(source, nodes, reader.constants, inputs, outputs, reader.declared)


class _Reader:
    def __init__(self, model: onnx.ModelProto, source: str) -> None:
        self.constants: dict[str, Value] = {}
        self.declared: dict[str, onnx.TypeProto] = {}
        self._source = source
        self._functions = {(_domain(one.domain), one.name, one.overload): one for one in model.functions}
        self._scopes = 0
        self._inlined = 0

    def read_graph(self, graph: onnx.GraphProto, scope: _Scope) -> list[OnnxNode]:
        for entry in graph.input:
            scope.define(entry.name)
        self.constants |= read_initializers(graph, scope.define, self._source)
        nodes = self._read_nodes(graph.node, scope)
        self.declared |= {scope.find(entry.name): entry.type for entry in (*graph.value_info, *graph.output)}
        return nodes

    def _read_nodes(self, protos: Iterable[NodeProto], scope: _Scope) -> list[OnnxNode]:
        return [node for proto in protos for node in self._read_node(proto, scope)]

    def _read_node(self, proto: NodeProto, scope: _Scope) -> list[OnnxNode]:
        if not proto.output:
            raise self._refusal(f'the node "{proto.name}" has no output')
        proto.domain = _domain(proto.domain)
        if scope.suffix:
            proto = self._bind(proto, scope)
        if function := self._functions.get((proto.domain, proto.op_type, proto.overload)):
            return self._call(function, proto, scope)
        node = self._make_node(proto, scope)
        if node.kind == "Constant" and len(node.attributes) == 1:
            (content,) = node.attributes.values()
            self.constants[node.outputs[0]] = read_constant(node.outputs[0], content, self._source)
            return []
        return [node]

    def _make_node(self, proto: NodeProto, scope: _Scope) -> OnnxNode:
        try:
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in proto.attribute}
        except ValueError:
            raise self._refusal(f'the node "{proto.name}" is damaged') from None
        kind = f"{proto.domain}.{proto.op_type}" if proto.domain else str(proto.op_type)
        bodies = {
            key: self._read_body(content, proto, scope)
            for key, content in attributes.items()
            if isinstance(content, onnx.GraphProto)
        }
        signature = f"{kind} {scope.opsets.get(proto.domain)}".encode()
        if kind not in ("Constant", "If", "Loop", "Scan"):  # these may hold weights, and have no rule for shapes
            signature += b"".join(attribute.SerializeToString() for attribute in proto.attribute)
        name = str(proto.name or proto.output[0])
        inputs = tuple(proto.input)
        outputs = tuple(proto.output)
        return OnnxNode(name, kind, inputs, outputs, attributes, signature, proto, scope.opsets, bodies)

    def _bind(self, proto: NodeProto, scope: _Scope) -> NodeProto:
        """A copy with the whole graph's names, and with the call's attributes where it refers to them."""
        self._inlined += 1
        if self._inlined > _MOST_INLINED:
            raise self._refusal(f"its functions and branches come to more than {_MOST_INLINED:,} nodes")
        bound = NodeProto(op_type=proto.op_type, domain=proto.domain, overload=proto.overload)
        bound.name = proto.name and proto.name + scope.suffix
        bound.input.extend(map(scope.find, proto.input))
        bound.output.extend(map(scope.define, proto.output))
        for attribute in proto.attribute:
            given = scope.attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
            if given is not None:
                bound.attribute.append(given)
                bound.attribute[-1].name = attribute.name
        return bound

    def _enter(self, outer: _Scope, names: ChainMap[str, str]) -> _Scope:
        if outer.depth == _DEEPEST:
            raise self._refusal(f"a function calls itself, or they are nested more than {_DEEPEST} deep")
        self._scopes += 1
        return replace(outer, names=names, suffix=f" ({self._scopes})", depth=outer.depth + 1)

    def _call(self, function: onnx.FunctionProto, call: NodeProto, outer: _Scope) -> list[OnnxNode]:
        names = dict(zip_longest(function.input, call.input[: len(function.input)], fillvalue=""))
        results = [(inner, name) for inner, name in zip(function.output, call.output, strict=False) if name]
        for inner, name in results:
            names.setdefault(inner, name)
        scope = replace(
            self._enter(outer, ChainMap(names)),
            opsets=outer.opsets | _versions(function.opset_import),
            attributes={attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)},
        )
        nodes = self._read_nodes(function.node, scope)
        for entry in function.value_info:
            self.declared.setdefault(scope.find(entry.name), entry.type)
        return nodes + [self._pass_on(names[inner], name, scope) for inner, name in results if names[inner] != name]

    def _read_body(self, body: onnx.GraphProto, owner: NodeProto, outer: _Scope) -> list[OnnxNode]:
        """A branch ends by writing the outputs of its If, so that it can stand in that node's place."""
        scope = self._enter(outer, outer.names.new_child())
        nodes = self.read_graph(body, scope)
        for entry, name in zip(body.output, owner.output if owner.op_type == "If" else (), strict=False):
            nodes.append(self._pass_on(scope.find(entry.name), name, scope))
        return nodes

    def _pass_on(self, source: str, result: str, scope: _Scope) -> OnnxNode:
        return self._make_node(helper.make_node("Identity", [source], [result]), scope)

    def _refusal(self, cause: str) -> InputError:
        return InputError(cause, EXPORT_AGAIN, source=self._source)
