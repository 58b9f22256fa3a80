"""Build small ONNX graphs, and check what is read from them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

from explorer.workload.sizes import Sizes

ONE = Sizes("forward", 1, 1)


def absent(name, shape, element_type=TensorProto.FLOAT):
    """A weight in a file that does not exist."""
    tensor = TensorProto(name=name, dims=shape, data_type=element_type, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="absent.bin")
    return tensor


def constant(name, value, dtype=np.int64):
    return numpy_helper.from_array(np.array(value, dtype), name)


def make_model(nodes, inputs, stored=(), input_type=TensorProto.FLOAT, opset=17, **settings):
    listed = [helper.make_tensor_value_info(name, input_type, shape) for name, shape in inputs.items()]
    result = helper.make_empty_tensor_value_info(nodes[-1].output[0])
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("mine", 1)]
    return helper.make_model(
        helper.make_graph(nodes, "test", listed, [result], stored), opset_imports=opsets, **settings
    )


def operators(model, sizes=ONE):
    return [operator for layer in model.layers(sizes) for operator in layer.operators]


def check_wiring(layers):
    written = {}
    for layer in layers:
        assert layer.operators
        for operator in layer.operators:
            assert 1 <= len(operator.inputs) <= 8
            for tensor in operator.inputs:
                assert tensor.is_stored or tensor.name.startswith("input") or tensor.elements <= written[tensor.name]
            written |= {tensor.name: tensor.elements for tensor in operator.outputs}


def body(nodes, stored=()):
    return helper.make_graph(nodes, "body", [], [helper.make_empty_tensor_value_info(nodes[-1].output[0])], stored)


def onnx_with_weights(rows=8):
    weights = np.random.default_rng(0).random((256, 512), np.float32)
    stored = [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(np.array([-1, 256]), "shape")]
    nodes = [helper.make_node("Reshape", ["x", "shape"], ["rows"]), helper.make_node("MatMul", ["rows", "w"], ["y"])]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, rows, 256])]
    graph = helper.make_graph(nodes, "net", inputs, [helper.make_empty_tensor_value_info("y")], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


WIDTH, HEADS, FFN, VOCABULARY, POSITIONS, BLOCKS = 32, 4, 64, 100, 256, 3


def transformer():
    """As PyTorch exports one: shapes are computed from the input's, and the head is tied to the embedding."""
    nodes, scope = [], ""
    stored = [absent("table", [VOCABULARY, WIDTH]), absent("positions", [POSITIONS, WIDTH])]
    stored += [constant("first", [0]), constant("second", [1]), constant("heads", [HEADS]), constant("width", [WIDTH])]
    stored += [constant("rest", [-1]), constant("scale", 0.35, np.float32)]

    def add(kind, *inputs, **attributes):
        name = f"{scope}/{kind}_{len(nodes)}"
        nodes.append(make_node(kind, inputs, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def weight(*shape):
        stored.append(absent(f"weight {len(stored)}", shape))
        return stored[-1].name

    scope = "/embeddings"
    length = add("Gather", add("Shape", "ids"), "second")
    hidden = add("Add", add("Gather", "table", "ids"), add("Slice", "positions", "first", length, "first"))
    mask = add("Trilu", add("ConstantOfShape", add("Concat", length, length, axis=0)))
    for block in range(BLOCKS):
        scope = f"/encoder/layer.{block}/attention"
        leading = add("Shape", hidden, end=2)
        split = add("Concat", leading, "heads", add("Div", "width", "heads"), axis=0)
        q, k, v = (
            add("Transpose", add("Reshape", add("MatMul", hidden, weight(WIDTH, WIDTH)), split), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        shares = add("Softmax", add("Add", add("Mul", add("MatMul", q, k), "scale"), mask))
        mixed = add("Transpose", add("MatMul", shares, v), perm=[0, 2, 1, 3])
        update = add("MatMul", add("Reshape", mixed, add("Concat", leading, "rest", axis=0)), weight(WIDTH, WIDTH))
        hidden = add("LayerNormalization", add("Add", hidden, update), weight(WIDTH), weight(WIDTH))
        scope = f"/encoder/layer.{block}/ffn"
        wide = add("Add", weight(FFN), add("MatMul", hidden, weight(WIDTH, FFN)))
        hidden = add("Add", hidden, add("MatMul", add("Mul", wide, add("Sigmoid", wide)), weight(FFN, WIDTH)))
    scope = "/head"
    add("MatMul", hidden, add("Transpose", "table"))
    return make_model(nodes, {"ids": ["batch_size", "sequence_length"]}, stored, TensorProto.INT64)
