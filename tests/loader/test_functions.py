"""Functions are expanded into nodes that compute what onnxruntime computes."""

import numpy as np
import pytest

import arenascope
from arenascope import ModelError, loader, ops
from support import oracle
from support.oracle import normal
from support.text_models import build

FUNCTION = '<domain: "local", opset_import: ["": 17, "local": 1]>'


def test_attribute_references_defaults_and_nested_calls():
    model = build(f"""
        g (float[5] x) => (float[5] a, float[5] b, float[5] c, float[5] d) {{
            [given] a = local.Leak <slope = 0.25> (x)
            [default] b = local.Leak (x)
            [passed] c = local.Outer <amount = 2.0> (x)
            [absent] d = local.Bare (x)
        }}
        {FUNCTION} Leak <slope: float = 0.5> (x) => (y) {{
            t = LeakyRelu <alpha: float = @slope> (x)
            y = Neg(t)
        }}
        {FUNCTION} Bare <slope> (x) => (y) {{ y = LeakyRelu <alpha: float = @slope> (x) }}
        {FUNCTION} Outer <amount> (x) => (y) {{
            t = local.Leak <slope: float = @amount> (x)
            k = Constant <value_float: float = @amount> ()
            y = Add(t, k)
        }}""")
    oracle.check(model, {"x": normal(5)})
    nodes = loader.read(model).graph.nodes
    assert [node.names for node in nodes] == [
        *[("given",)] * 2,
        *[("default",)] * 2,
        *[("passed",)] * 3,
        ("absent",),
    ]
    assert arenascope.load(model).operators == {"local.Leak": 2, "local.Outer": 1, "local.Bare": 1}


def test_omitted_inputs_and_subgraphs_in_a_body():
    model = build(f"""
        g (float[5] x, float t, bool c) => (float[5] a, float[5] b) {{
            a = local.Cap(x, c)
            b = local.Cap(x, c, t)
        }}
        {FUNCTION} Cap (t, c, top) => (y) {{
            y = If (c) <then_branch = p () => (float[5] x) {{ x = Clip(t, , top) }},
                        else_branch = q () => (float[5] x) {{ x = Neg(t) }}>
        }}""")
    oracle.check(model, {"x": normal(5), "t": np.array(0.1, np.float32), "c": np.array(True)})


def test_an_output_that_is_an_input():
    model = build(
        f"g (float[2] x) => (a, b) {{ a, b = local.F(x) }} {FUNCTION} F (p) => (p, q) {{ q = Neg(p) }}"
    )
    with arenascope.Session(arenascope.load(model)) as session:
        outputs = session.run({"x": np.float32([1, 2])})
    assert {name: array.tolist() for name, array in outputs.items()} == {"a": [1, 2], "b": [-1, -2]}


def test_a_body_keeps_its_own_opset():
    old = '<domain: "local", opset_import: ["": 11]> F (x) => (y) { y = Softmax <axis = 1> (x) }'
    (node,) = loader.read(build(f"g (float[1, 2, 2] x) => (y) {{ y = local.F(x) }} {old}")).graph.nodes
    assert node.opset == 11


@pytest.mark.parametrize(
    ("operator", "opset", "call"),
    [
        ("HardSigmoid", 18, "HardSigmoid <beta = 0.25> (t)"),  # alpha comes from the schema's default
        ("Elu", 13, "Elu(t)"),  # the only body is written for a later opset
        ("LogSoftmax", 13, "LogSoftmax <axis = 0> (t)"),
        ("LayerNormalization", 18, "LayerNormalization <epsilon = 0.1> (t, w)"),  # needs the type of t
        ("Gelu", 20, 'Gelu <approximate = "tanh"> (t)'),
    ],
)
@pytest.mark.parametrize("source", ["Cast <to = 1> (i)", "com.microsoft.FastGelu(x)"])
def test_bodies_from_the_schemas(monkeypatch, operator, opset, call, source):
    is_supported = ops.is_supported
    monkeypatch.setattr(ops, "is_supported", lambda *key: key[1] != operator and is_supported(*key))
    text = f"g (int32[3, 4] i, float[3, 4] x) => (y) {{ t = {source} [mine] y = {call} }}"
    model = build(text, opset, w=normal(4))

    _, *body = loader.read(model).graph.nodes
    assert operator not in {node.op_type for node in body}
    assert {node.names for node in body} == {("mine",)}
    oracle.check(model, {"i": np.arange(-6, 6, dtype=np.int32).reshape(3, 4), "x": normal(3, 4)})


def test_recursion_is_refused():
    bodies = f"{FUNCTION} F (x) => (y) {{ y = local.G(x) }} {FUNCTION} G (x) => (y) {{ y = local.F(x) }}"
    with pytest.raises(ModelError, match="F calls itself"):
        arenascope.load(build(f"g (float[1] x) => (y) {{ y = local.F(x) }} {bodies}"))


def test_calls_that_multiply_are_refused_before_they_are_expanded():
    bodies = [f"{FUNCTION} F0 (x) => (y) {{ y = Neg(x) }}"]
    for level in range(1, 21):
        call = f"local.F{level - 1}"
        bodies.append(f"{FUNCTION} F{level} (x) => (y) {{ a = {call}(x) b = {call}(a) y = {call}(b) }}")
    with pytest.raises(ModelError, match="more than 1,000,000 nodes"):
        arenascope.load(build(f"g (float[1] x) => (y) {{ y = local.F20(x) }} {' '.join(bodies)}"))
