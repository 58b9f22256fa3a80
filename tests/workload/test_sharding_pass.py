"""The pass that divides any reader's layers among tensor-parallel chips."""

import random

import pytest
from onnx.helper import make_node

from explorer.workload.graph import (
    Collective,
    Elementwise,
    Kind,
    Layer,
    MatMul,
    Tensor,
    count_flops,
    count_weights,
    weight,
)
from explorer.workload.host import graph_inputs
from explorer.workload.models import load_model
from explorer.workload.passes.sharding import shard_layers
from explorer.workload.phases import build_layers
from explorer.workload.sizes import Phase, Sizes
from tests.support.model_configs import BERT, model_of
from tests.support.onnx_graphs import absent, make_model, transformer

FORWARD = Sizes(Phase.FORWARD, 2, 8)
ROWS = 6


def operators(layers):
    return [operator for layer in layers for operator in layer.operators]


def patterns(layers):
    return [operator.pattern for operator in operators(layers) if isinstance(operator, Collective)]


def linear(source, k, n, result):
    inputs = (Tensor(source, ROWS * k), weight("weights", k * n))
    return MatMul("Linear", ROWS, n, k, inputs, (Tensor(result, ROWS * n),))


def vector(source, width, result, **traits):
    return Elementwise(
        "Vector", ROWS, width, (Tensor(source, ROWS * width),), (Tensor(result, ROWS * width),), 1, **traits
    )


def layer_of(*steps):
    stored = sum(tensor.elements for step in steps for tensor in step.inputs if tensor.kind is Kind.WEIGHT)
    return Layer("Layer", steps, stored)


def weights_of_products(layer):
    operands = [operator.inputs[1] for operator in layer.operators if isinstance(operator, MatMul)]
    return sum(operand.elements for operand in operands if operand.kind is Kind.WEIGHT)


def assert_nothing_is_read_that_a_chip_lacks(whole, sharded):
    held = {tensor.name: tensor.elements for tensor in graph_inputs(whole)}
    for operator in operators(sharded):
        for tensor in operator.inputs:
            assert tensor.is_stored or tensor.elements <= held[tensor.name], operator
        for tensor in operator.outputs:
            held.pop(tensor.name.removeprefix("slice of "), None)  # a new slice outdates the old whole
            held[tensor.name] = tensor.elements
    assert sharded[-1].operators[-1].outputs == whole[-1].operators[-1].outputs


def test_two_products_round_an_activation_need_one_all_reduce():
    mlp = layer_of(linear("x", 8, 32, "up"), vector("up", 32, "active"), linear("active", 32, 8, "y"))
    (shard,) = shard_layers([mlp], 4)
    up, activation, down, all_reduce = shard.operators
    assert (up.k, up.n, activation.width, down.k, down.n) == (8, 8, 8, 8, 8)
    assert (all_reduce.pattern, all_reduce.chips, all_reduce.outputs) == ("all_reduce", 4, (Tensor("y", ROWS * 8),))
    assert shard.weight_elements == 2 * 8 * 8


@pytest.mark.parametrize("trait", ["needs_whole_rows", "stands_alone", "is_layout"])
def test_work_that_may_need_other_chips_columns_waits_for_an_all_gather(trait):
    mixing = vector("up", 32, "mixed", **{trait: True})
    (shard,) = shard_layers([layer_of(linear("x", 8, 32, "up"), mixing)], 4)
    _, gather, last = shard.operators
    assert (gather.pattern, gather.inputs[0].elements, gather.outputs[0].elements) == (
        "all_gather",
        ROWS * 8,
        ROWS * 32,
    )
    assert last == mixing


def test_the_busiest_chip_has_the_larger_part_of_an_uneven_split():
    (shard,) = shard_layers([layer_of(linear("x", 8, 10, "up"), linear("up", 10, 8, "y"))], 4)
    assert (shard.operators[0].n, shard.operators[1].k) == (3, 3)


def test_a_product_with_too_few_columns_is_split_along_k():
    (shard,) = shard_layers([layer_of(linear("x", 32, 1, "score"))], 4)
    assert (shard.operators[0].k, patterns([shard])) == (8, ["all_reduce"])


def test_the_pass_gives_an_ffn_the_shard_that_a_transformer_builds_itself():
    model = model_of(BERT)

    def ffn_products(layers):
        products = [operator for operator in layers[1].operators if isinstance(operator, MatMul)]
        return [(product.name, product.m, product.n, product.k) for product in products[-2:]]

    assert ffn_products(shard_layers(model.layers(FORWARD), 2)) == ffn_products(model.layers(FORWARD, 2))


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_conserve_work_and_weights(seed):
    chance = random.Random(seed)
    shards = chance.choice([2, 4, 8])
    widths = {"x": 16}
    layers = []
    for _ in range(3):
        steps = []
        for _ in range(chance.randint(1, 6)):
            source = chance.choice(list(widths))
            result = chance.choice("abc")  # names are reused, as readers reuse them
            width = widths[source]
            if chance.random() < 0.5:
                widths[result] = 8 * chance.randint(1, 5)
                steps.append(linear(source, width, widths[result], result))
            else:
                widths[result] = width
                steps.append(vector(source, width, result, needs_whole_rows=chance.random() < 0.3))
        layers.append(layer_of(*steps))
    layers.append(layer_of(vector(result, widths[result], "y")))
    sharded = shard_layers(layers, shards)
    assert shards * count_flops(sharded) == count_flops(layers)
    assert shards * count_weights(sharded) == count_weights(layers)
    assert_nothing_is_read_that_a_chip_lacks(layers, sharded)


@pytest.fixture(params=["resnet-50", "mobilenet-v2", "layer list", "ONNX"])
def model(request, tmp_path, read):
    if request.param == "ONNX":
        return read(transformer())
    if request.param == "layer list":
        path = tmp_path / "gemms.csv"
        path.write_text("Layer,M,N,K\nup,16,64,32\ndown,16,32,64\napart,4,8,8\n")
        return load_model(str(path))
    return load_model(request.param)


def test_every_reader_s_work_and_weights_are_divided(model):
    whole = model.layers(FORWARD)
    sharded = model.layers(FORWARD, 2)
    assert 2 * count_flops(sharded) == count_flops(whole)
    assert patterns(sharded) and not patterns(whole)
    assert_nothing_is_read_that_a_chip_lacks(whole, sharded)
    # The products' weights are halved. Of the rest, such as gains and a tied table, a chip has half or all.
    in_products = sum(min(weights_of_products(layer), layer.weight_elements) for layer in whole)
    assert count_weights(whole) / 2 <= count_weights(sharded) <= count_weights(whole) - in_products / 2


def test_sharded_training_reads_back_only_what_it_saved(model):
    training = FORWARD._replace(phase=Phase.TRAIN)
    layers = build_layers(model, training, 2)
    assert 2 * count_flops(layers) == count_flops(build_layers(model, training))
    written = {tensor.name for operator in operators(layers) for tensor in operator.outputs}
    wanted = {tensor.name for operator in operators(layers) for tensor in operator.inputs}
    assert {name for name in wanted if name.startswith("saved ")} <= written


def test_attention_is_divided_by_head(read):
    node = make_node("Attention", ["q", "k", "v"], ["y"])
    inputs = {"q": [1, 8, 5, 4], "k": [1, 2, 5, 4], "v": [1, 2, 5, 4]}
    model = read(make_model([node], inputs, opset=23))
    assert 4 * count_flops(model.layers(FORWARD, 4)) == count_flops(model.layers(FORWARD))


def test_a_weight_that_is_read_twice_is_halved_once(read):
    nodes = [make_node("MatMul", ["x", "w"], ["h"], "/block.0/a"), make_node("MatMul", ["h", "w"], ["y"], "/block.0/b")]
    model = read(make_model(nodes, {"x": [4, 8]}, [absent("w", [8, 8])]))
    assert count_weights(model.layers(FORWARD, 2)) == 8 * 8 // 2


def test_equal_layers_are_still_planned_once():
    layers = load_model("resnet-50").layers(FORWARD, 4)
    assert layers[2].operators is layers[3].operators


def test_a_pinned_tp_divides_a_layer_list_and_the_search_does_not(command, tmp_path):
    path = tmp_path / "gemms.csv"
    path.write_text("Layer,M,N,K\nup,4096,16384,8192\ndown,4096,8192,16384\n")
    one = command.json("run", "h100", path)
    four = command.json("run", "h100", path, "--tp", 4)
    assert (four["plan"]["tp"], four["matmul_flops"]) == (4, one["matmul_flops"])
    assert one["latency_s"] / 4 < four["latency_s"] < one["latency_s"]
    assert "up / All-gather" in {operator["name"] for operator in four["operators"]}
    assert command.json("run", "h100", path, "--chips", 4, "--batch", 4)["plan"]["tp"] == 1


def test_more_chips_than_any_axis_is_long_are_refused(command, tmp_path):
    path = tmp_path / "gemms.csv"
    path.write_text("Layer,M,N,K\nsmall,64,3,2\n")
    assert "over 3 chips at most" in command.refusal("run", "h100", path, "--tp", 4)
