"""A graph whose uncosted nodes hold weights or may hide a product gets no time, unless the remainder is asked for."""

import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node

import explorer
from explorer.plan.options import Options
from explorer.workload.models import load_model
from explorer.workload.uncosted import is_partial
from tests.support.onnx_graphs import absent, body, constant, make_model
from tests.support.user import User

NAMED = "fused (mine.Fused)"


def after_a_product(node, stored=()):
    nodes = [make_node("MatMul", ["x", "w"], ["h"]), node]
    model = make_model(nodes, {"x": [8, 16]}, [absent("w", [16, 16]), *stored])
    model.graph.input.append(helper.make_tensor_value_info("flag", TensorProto.BOOL, []))
    return model.SerializeToString()


@pytest.fixture
def graph(write):
    node = make_node("Fused", ["h", "v"], ["y"], "fused", domain="mine")
    return write("optimised.onnx", after_a_product(node, [absent("v", [16, 16])]))


def custom(kind, *inputs, **attributes):
    return make_node(kind, inputs, ["y"], domain="mine", **attributes)


def choice(*inner, stored=()):
    branch = body([make_node(inner[0], inner[1:], ["t"])], stored)
    return make_node("If", ["flag"], ["y"], then_branch=body([make_node("Relu", ["h"], ["e"])]), else_branch=branch)


@pytest.mark.parametrize(
    ("node", "stored", "matters"),
    [
        (custom("Odd", "h"), [], False),
        (custom("Odd", "h", "v"), [constant("v", 2, "f")], False),
        (custom("Odd", "h", "v"), [absent("v", [16])], True),
        (custom("Odd", "h", "v"), [absent("v", [64], TensorProto.INT64)], True),
        (custom("Odd", "h", weights=absent("v", [4, 4])), [], True),
        (custom("Odd", "h", coefficients=[0.5] * 16), [], True),
        (custom("Odd", "h", "x"), [], True),
        (custom("PackedAttention", "h"), [], True),
        (make_node("NonZero", ["h"], ["y"]), [], False),
        (choice("Neg", "h"), [], False),
        (choice("Mul", "h", "v", stored=[absent("v", [16])]), [], True),
        (choice("Add", "h", "w"), [], True),
        (choice("Einsum", "h", "x"), [], True),
    ],
)
def test_which_uncosted_nodes_matter(write, node, stored, matters):
    uncosted = load_model(write("a.onnx", after_a_product(node, stored))).uncosted
    assert (len(uncosted), is_partial(uncosted)) == (1, matters)


def test_a_product_after_a_harmless_node_matters(command, write):
    nodes = [make_node("Relu", ["x"], ["r"]), custom("Odd", "r"), make_node("MatMul", ["y", "x"], ["z"], "lost")]
    path = write("a.onnx", make_model(nodes, {"x": [8, 8]}).SerializeToString())
    assert "lost (MatMul)" in command.refusal("run", "h100", path)


def test_no_command_gives_a_time(command, write, graph):
    for words in (
        ("run", "h100", graph),
        ("compare", graph, "h100", "a100"),
        ("sweep", "h100", graph, "--vary", "batch=1,2"),
    ):
        refusal = command.refusal(*words)
        assert NAMED in refusal and "--remainder" in refusal
    command("validate", write("table.csv", f"chip,model,latency_s\nh100,{graph},0.001\n"), "--json")
    assert NAMED in command.out + command.err and "predicted" not in command.out


def test_a_partial_count_is_not_given_as_the_whole(command, graph):
    counts = command.json("model", graph)
    assert (counts["parameters"], counts["matmul_flops"], len(counts["uncosted"])) == (None, None, 1)
    assert command("model", graph) == 0
    assert "unknown" in command.out and "256" not in command.out and NAMED in command.err
    assert command.json("model", graph, "--remainder")["matmul_flops"] == 2 * 8 * 256
    assert "Only the remainder" in command.err


def test_the_remainder_says_what_it_leaves_out_and_a_study_keeps_it(command, graph, tmp_path):
    study = tmp_path / "rest.study"
    run = command.json("run", "h100", graph, "--remainder", "--export", study)
    assert run["trust"]["is_remainder"] and not run["trust"]["is_checked"]
    assert NAMED in run["trust"]["text"] and NAMED in run["warnings"][-1]
    assert run["uncosted"] == [f"{NAMED}: the operator is unknown"]
    assert command.json("run", study)["latency_s"] == run["latency_s"]
    assert NAMED in command.refusal("run", study, "--no-remainder")


def test_python_asks_for_the_remainder(graph):
    with pytest.raises(explorer.InputError, match="--remainder"):
        explorer.run("h100", graph)
    assert explorer.run("h100", graph, remainder=True).summary["matmul_flops"] == 2 * 8 * 256
    model = explorer.load_model(graph)
    assert (model.counts()["parameters"], model.counts(remainder=True)["parameters"]) == (None, 256)


def test_the_window_offers_the_remainder_for_one_model(qtbot, graph, write):
    user = User(qtbot, Options("maia-100", "gemm:64x64x64"))
    field = user.window.more.remainder
    user.drop(graph)
    assert NAMED in user.state.messages.text and user.run.options.model == "gemm:64x64x64"
    assert field.isVisible()
    user.choose(field, "Time the rest")
    assert (user.run.model.name, user.state.summary.trust.is_remainder) == ("optimised", True)

    user.drop(write("other.onnx", after_a_product(custom("Odd", "h", "x"))))
    assert user.state.requests.refused and not user.state.requests.refused.remainder
    user.drop(write("whole.onnx", after_a_product(make_node("Relu", ["h"], ["y"]))))
    assert not (user.run.options.remainder or field.isVisible())
