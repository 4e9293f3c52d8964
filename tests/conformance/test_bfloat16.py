"""bfloat16, which onnxruntime's CPU provider hardly computes in: it is given the same values as float32."""

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16
from onnx import TensorProto, numpy_helper

import arenascope
from support.node_cases import is_one_node, node_cases, retyped
from support.oracle import expected, make_model, node, normal, run, single_node

# Their results are random, are the bits themselves, or take the type of an operand that is not computed with.
LEFT_OUT = ("bernoulli", "training_dropout", "bitcast", "castlike", "image_decoder", "ai_onnx_ml_tree")


def pytest_generate_tests(metafunc):
    """The last case of each operator: the first is often its most trivial."""
    if "case" in metafunc.fixturenames:
        cases = {}
        for case in node_cases(metafunc.config):
            if case.plain and not case.name.startswith(LEFT_OUT) and is_one_node(case):
                _, feeds = retyped(case, TensorProto.BFLOAT16)
                if any(array.dtype == bfloat16 for array in feeds.values()):
                    cases[onnx.load_from_string(case.model).graph.node[0].op_type] = case
        metafunc.parametrize("case", cases.values(), ids=list(cases))


def as_constants(source, feeds):
    model = onnx.load_from_string(source)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in feeds.items())
    return model.SerializeToString()


def test_an_operator_gives_its_float32_result_rounded(case):
    """The float32 result is ours, which the case itself holds to ONNX's reference."""
    source, feeds = retyped(case, TensorProto.BFLOAT16)
    wide = {name: x.astype(np.float32) if x.dtype == bfloat16 else x for name, x in feeds.items()}
    wanted = run(case.model, wide)
    for actual in (run(source, feeds), run(as_constants(source, feeds), {})):
        for name, want in wanted.items():
            largest = np.abs(want[np.isfinite(want)]).max(initial=0) if want.dtype.kind == "f" else 0
            np.testing.assert_allclose(actual[name].astype(want.dtype), want, rtol=0, atol=largest / 50)


def test_rounding_is_to_the_nearest_even():
    bits = np.random.default_rng(0).integers(0, 2**32, 5000, np.uint32)
    bits[:2000] = bits[:2000] & 0xFFFF0000 | 0x8000
    x = np.concatenate([bits.view(np.float32), np.float32([np.inf, -np.inf, np.nan, 3.4e38, -0.0])])
    x = x[~(np.abs(x) < np.finfo(np.float32).tiny) | (x == 0)]  # a device may flush subnormal numbers
    (got,) = run(*single_node("Cast", [x], to=TensorProto.BFLOAT16)).values()
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(got.astype(np.float32), x.astype(bfloat16).astype(np.float32))


@pytest.mark.parametrize("optimize", [True, False])
def test_a_transformer_block_agrees_and_takes_half_the_memory(optimize):
    nodes = [
        node("LayerNormalization", ["x", "gain"], ["normed"]),
        node("MatMul", ["normed", "w"], ["product"]),
        node("Add", ["product", "gain"], ["q"]),
        node("Transpose", ["q"], ["k"], perm=[0, 2, 1]),
        node("MatMul", ["q", "k"], ["scores"]),
        node("Softmax", ["scores"], ["weights"]),
        node("MatMul", ["weights", "normed"], ["mixed"]),
        node("Gelu", ["mixed"], ["activated"]),
        node("Add", ["activated", "x"], ["y"]),
    ]
    arrays = {"x": normal(2, 70, 64), "gain": normal(64) / 4, "w": normal(64, 64) / 8}
    built = []
    for dtype in (bfloat16, np.float32):
        constants = {name: array.astype(bfloat16).astype(dtype) for name, array in arrays.items()}
        feeds = {"x": constants.pop("x")}
        built.append((make_model(nodes, feeds, constants=constants), feeds))
    narrow, wide = (arenascope.load(source) for source, _ in built)
    with arenascope.Session(narrow, optimize=optimize) as session:
        np.testing.assert_allclose(
            session.run(built[0][1])["y"].astype("f"), expected(*built[1])["y"], atol=0.03
        )
        assert session.run(narrow.make_inputs())["y"].dtype == bfloat16
    half, full = narrow.plan(optimize=optimize), wide.plan(optimize=optimize)
    assert (2 * half.constant_bytes, 2 * half.required_bytes) == (full.constant_bytes, full.required_bytes)


def test_values_come_as_numbers_or_from_a_file(tmp_path):
    x = normal(3).astype(bfloat16)
    model = arenascope.load(single_node("Relu", [x])[0])
    np.save(tmp_path / "x.npy", x)
    for value in (np.load(tmp_path / "x.npy"), x.tolist()):
        given = model.make_inputs(values={"in0": value})["in0"]
        assert given.dtype == bfloat16 and given.tolist() == x.tolist()
