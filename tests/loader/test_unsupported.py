"""What cannot run is named at load and all at once, not when a plan reaches the first such node."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import arenascope
from support.node_cases import is_one_node, node_cases, retyped
from support.oracle import check, make_model, node, normal

MICROSOFT = "com.microsoft"


def test_operators_attribute_values_inputs_and_types_are_named_together():
    nodes = [
        node("Pad", ["x", "pads"], ["a"], name="first", mode="mirror"),
        node(
            "MatMulNBits",
            ["a", "w", "w", "", "w"],
            ["b"],
            "second",
            None,
            MICROSOFT,
            K=8,
            N=1,
            block_size=8,
            bits=3,
        ),
        node("Cast", ["x"], ["wide"], to=TensorProto.DOUBLE),
        node("Erf", ["wide"], ["c"], name="third"),
        node("RNN", ["x", "w", "w"], ["d"], name="fourth", activations=["Cube"]),
        node("Warp", ["x"], ["y"], name="fifth", domain=MICROSOFT),
    ]
    model = make_model(nodes, {"x": normal(1, 8)}, constants={"pads": np.zeros(4, np.int64), "w": normal(1)})
    with pytest.raises(arenascope.ModelError) as refusal:
        arenascope.load(model)
    lines = {line.rpartition("(node ")[2][:-1]: line for line in str(refusal.value).splitlines()}
    assert "mode='mirror'" in lines["first"]
    assert "bits=3" in lines["second"] and "g_idx" in lines["second"]
    assert "float64" in lines["third"]
    assert "Cube" in lines["fourth"]
    assert "Warp" in lines["fifth"]


def test_float64_inside_a_loop_is_found():
    declare = helper.make_tensor_value_info
    body = helper.make_graph(
        [node("Atan", ["state"], ["next"], name="inner")],
        "body",
        [
            declare("trip", TensorProto.INT64, []),
            declare("on", TensorProto.BOOL, []),
            onnx.ValueInfoProto(name="state"),
        ],
        [onnx.ValueInfoProto(name=name) for name in ("on", "next")],
    )
    loop = node("Loop", ["trips", "", "x"], ["y"], body=body)
    with pytest.raises(arenascope.ModelError, match=r"float64.*inner"):
        arenascope.load(
            make_model([loop], {"x": normal(2, dtype=np.float64)}, constants={"trips": np.int64(2)})
        )


def test_float64_that_follows_from_shapes_is_no_obstacle():
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Cast", ["shape"], ["wide"], to=TensorProto.DOUBLE),
        node("Mod", ["wide", "modulus"], ["rest"], fmod=1),
        node("Cast", ["rest"], ["narrow"], to=TensorProto.FLOAT),
        node("Add", ["x", "narrow"], ["y"]),
    ]
    feeds = {"x": normal(5)}
    check(make_model(nodes, feeds, constants={"modulus": np.float64(3)}), feeds)


def test_no_node_case_in_float64_loads_only_to_be_refused_for_it(pytestconfig):
    planned, late = 0, {}
    for case in node_cases(pytestconfig):
        if case.plain and is_one_node(case):
            source, feeds = retyped(case, TensorProto.DOUBLE)
            try:
                model = arenascope.load(source)
            except arenascope.ModelError:
                continue
            try:
                model.plan(values=feeds)
                planned += 1
            except arenascope.Error as error:
                if "float64" in str(error) and "supported" in str(error):
                    late[case.name] = str(error)
    assert late == {}
    assert planned > 700
