"""The graph that the loader hands over is sorted, uniquely named and well formed, or it is refused."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import arenascope
from arenascope import ModelError, TensorInfo, limits, loader
from arenascope.loader import wire
from support.oracle import normal
from support.text_models import build, parse


def graph_of(text, opset=17, **weights):
    return loader.read(build(text, opset, **weights)).graph


def test_nodes_are_sorted_also_by_what_their_subgraphs_read():
    graph = graph_of("""g (float[2] x, bool c) => (y) {
        [last] y = Neg(chosen)
        [choose] chosen = If (c) <then_branch = t () => (p) { p = Abs(late) },
                                  else_branch = e () => (q) { q = Abs(x) }>
        [first] late = Relu(x)
    }""")
    assert [node.name for node in graph.nodes] == ["first", "choose", "last"]


def test_names_are_unique_across_subgraphs_and_outer_ones_are_kept():
    graph = graph_of("""g (float[2] x, bool c) => (y) {
        [n] r = If (c) <then_branch = t () => (y) { [n] y = Abs(x) },
                        else_branch = e () => (y) { y = Neg(x) }>
        [n] y = Relu(r)
    }""")
    nodes = [node for inner in graph.walk() for node in inner.nodes]
    assert len({node.name for node in nodes} - {""}) == len({node.outputs for node in nodes}) == 4
    assert graph.nodes[1].outputs == (graph.outputs[0].name,) == ("y",)
    for branch in graph.nodes[0].subgraphs():
        assert branch.nodes[0].outputs == (branch.outputs[0].name,)
        assert branch.captures() == ["x"]


def test_attributes_become_plain_values():
    pool, pad, fill = graph_of("""g (float[1, 1, 4] x, int64[6] p) => (a, b, c) {
        a = MaxPool <kernel_shape = [2], auto_pad = "VALID", ceil_mode = 1> (x)
        b = LeakyRelu <alpha = 0.5> (x)
        c = ConstantOfShape <value = int32[1] {7}> (p)
    }""").nodes
    assert pool.attributes == {"kernel_shape": (2,), "auto_pad": "VALID", "ceil_mode": 1}
    assert pad.attributes == {"alpha": 0.5}
    np.testing.assert_array_equal(fill.attributes["value"].read(), np.int32([7]), strict=True)


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("value_int = 3", np.int64(3)),
        ("value_ints = [3, 4]", np.int64([3, 4])),
        ("value_float = 0.5", np.float32(0.5)),
        ("value_floats = [0.5]", np.float32([0.5])),
    ],
)
def test_constant_nodes_become_constants(attribute, expected):
    graph = graph_of(f"g () => (y) {{ y = Constant <{attribute}> () }}")
    assert graph.nodes == []
    np.testing.assert_array_equal(graph.constants["y"].read(), expected, strict=True)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("[p] a = Neg(b) [q] b = Neg(a) [r] y = Neg(b)", r"cycle.*: p, q\."),
        ("[p] y = Add(x, y)", "cycle"),
        ("[p] y = Neg(ghost)", "p reads the value 'ghost'"),
        ("z = Neg(x)", "output reads the value 'y'"),
        ("y = Neg(x) y = Abs(x)", "y twice"),
        ("x = Neg(x) y = Abs(x)", "x twice"),
        ("[p] y = Add(x)", r"Add: has 1 input, and takes 2 \(node p\)"),
        ('y = Add("", x)', "lacks its input A"),
        ("y, z = Neg(x)", "has 2 outputs"),
        ("y = Concat(x, x)", "lacks its attribute axis"),
        ("y = Concat <axis = 0.5> (x, x)", "float for its attribute axis, which takes int"),
        ("y = ReduceSum <axes = [0]> (x)", "axes, which it does not take in opset 17"),
        (
            "y = If (x) <then_branch = t () => (x, x) {}, else_branch = e () => (x) {}>",
            "then_branch with 0 inputs and 2 outputs",
        ),
        ("y = Loop (x, x, x) <body = b (i, c) => (c, i) {}>", "body with 2 inputs"),
    ],
)
def test_malformed_graphs(nodes, cause):
    with pytest.raises(ModelError, match=cause):
        graph_of(f"g (float[2] x) => (y) {{ {nodes} }}")


def test_all_that_is_unsupported_is_reported_at_once():
    model = parse("""g (string[1] words, seq(float[2]) several, float[2] x, bool c) => (float8e5m2[2] y) {
        [narrow] y = Cast <to = 19> (x)
        [one] a = local.Warp(x)
        [two] b = local.Warp(tiny)
        d = If (c) <then_branch = t () => (p) { [deep] p = local.Unwarp(x) }, else_branch = e () => (x) {}>
    }""")
    model.graph.initializer.append(helper.make_tensor("tiny", TensorProto.FLOAT8E4M3FN, [1], [1.0]))
    model.graph.initializer.append(helper.make_tensor("unread", TensorProto.STRING, [1], [b"a"]))
    with pytest.raises(ModelError) as refusal:
        arenascope.load(model.SerializeToString())
    assert set(str(refusal.value).splitlines()[1:-1]) == {
        "- The type string is not supported (input words)",
        "- The type sequence is not supported (input several)",
        "- The type float8e5m2 is not supported (output y)",
        "- The type float8e4m3fn is not supported (weight tiny)",
        "- Cast: the type float8e5m2 is not supported (node narrow)",
        "- local.Warp: not supported (nodes one, two)",
        "- local.Unwarp: not supported (node deep)",
    }


@pytest.mark.parametrize(
    "node",
    ["Relu <consumed_inputs = [0]> (x)", "Add <broadcast = 1> (x, w)", "Dropout <is_test = 1> (x)"],
)
def test_an_old_opset_loads_where_the_meaning_is_the_same(node):
    (loaded,) = graph_of(f"g (float[2, 2] x) => (y) {{ y = {node} }}", opset=1, w=normal(2)).nodes
    assert (loaded.opset, loaded.attributes) == (7, {})


@pytest.mark.parametrize(
    "node",
    ["Add <broadcast = 1, axis = 0> (x, w)", "Dropout(x)", "PRelu(x, w)", "Reshape <shape = [4]> (x)"],
)
def test_an_old_meaning_is_refused(node):
    with pytest.raises(ModelError, match="meaning of opset 1"):
        graph_of(f"g (float[2, 2] x) => (y) {{ y = {node} }}", opset=1, w=normal(2))


def test_a_newer_opset_is_a_warning():
    model = arenascope.load(build("g (float[2] x) => (y) { y = Relu(x) }", opset=999))
    assert "opset 999" in model.warnings[0]
    assert model.plan().output_shapes == {"y": (2,)}


def test_what_a_model_says_of_itself():
    proto = parse("""g (float16[n, 3, ?] x, bool c) => (float16[n, ?] y) {
        k = Constant <value_int = 1> ()
        a = Neg(x)
        y = If (c) <then_branch = t () => (p) { p = Neg(a) }, else_branch = e () => (a) {}>
    }""")
    proto.producer_name, proto.producer_version = "exporter", "2.1"
    model = arenascope.load(proto.SerializeToString())
    assert (model.producer, model.path, model.warnings, model.opsets["ai.onnx"]) == (
        "exporter 2.1",
        None,
        (),
        17,
    )
    assert model.inputs == (TensorInfo("x", "float16", ("n", 3, "x_dim2")), TensorInfo("c", "bool", ()))
    assert model.outputs == (TensorInfo("y", "float16", ("n", "?")),)
    assert model.operators == {"Neg": 2, "Constant": 1, "If": 1}


def test_names_that_are_not_utf8():
    model = build("g (float[2] xxx) => (y) { [nnn] y = Neg(xxx) }")
    graph = loader.read(model.replace(b"xxx", b"x\xff\xfe").replace(b"nnn", b"\xe9\xe9\xe9")).graph
    assert graph.nodes[0].inputs == (graph.inputs[0].name,) == ("x\\xff\\xfe",)
    assert graph.nodes[0].name.isascii()


def test_rank_limit():
    shape = ", ".join(["1"] * (limits.MAX_RANK + 1))
    with pytest.raises(ModelError, match=f"limit is {limits.MAX_RANK}"):
        graph_of(f"g (float[{shape}] x) => (y) {{ y = Neg(x) }}")


def test_node_limit(monkeypatch):
    monkeypatch.setattr(wire, "MAX_NODES", 1000)
    nodes = " ".join(f"v{index + 1} = Neg(v{index})" for index in range(1001))
    with pytest.raises(ModelError, match="more than 1,000 nodes"):
        graph_of(f"g (float[1] v0) => (v1001) {{ {nodes} }}")


def test_nesting_limit():
    def nested(depth):
        leaf = inner = helper.make_graph([], "leaf", [], [onnx.ValueInfoProto(name="c")])
        for _ in range(depth):
            node = helper.make_node("If", ["c"], ["r"], then_branch=inner, else_branch=leaf)
            inner = helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name="r")])
        inner.input.append(helper.make_tensor_value_info("c", TensorProto.BOOL, []))
        return helper.make_model(inner).SerializeToString()

    assert arenascope.load(nested(limits.MAX_NESTING)).operators == {"If": limits.MAX_NESTING}
    with pytest.raises(ModelError, match=f"nested more than {limits.MAX_NESTING} deep"):
        arenascope.load(nested(limits.MAX_NESTING + 1))
