"""Small models whose tensors grow in ways that can be worked out by hand."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def _model(nodes, inputs, outputs, weights=None):
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=onnx.IR_VERSION_2021_7_30
    )
    return model.SerializeToString()


def _ones(*shape):
    return np.ones(shape, np.float32)


def encoder(wide="wide"):
    """`wide` is [batch, length, 96] and `scores` [batch, length, length]. A table caps length at 300."""
    nodes = [
        node("Shape", ["x"], ["length"], start=1, end=2),
        node("Slice", ["table", "zero", "length"], ["positions"]),
        node("Add", ["x", "positions"], ["placed"], name="place"),
        node("MatMul", ["placed", "up"], [wide], name="widen"),
        node("MatMul", [wide, "down"], ["narrow"], name="shrink"),
        node("Transpose", ["narrow"], ["turned"], perm=[0, 2, 1]),
        node("MatMul", ["narrow", "turned"], ["scores"], name="score"),
        node("MatMul", ["scores", "narrow"], ["y"], name="mix"),
    ]
    weights = {"table": _ones(300, 4), "zero": np.array([0]), "up": _ones(4, 96), "down": _ones(96, 4)}
    return _model(nodes, {"x": ["batch", "length", 4]}, ["y"], weights)


def cache():
    """`present` is [batch, past + length, 8]."""
    inputs = {"old": ["batch", "past", 8], "new": ["batch", "length", 8]}
    return _model([node("Concat", ["old", "new"], ["present"], axis=1)], inputs, ["present"])


def patches():
    """Takes heights that are multiples of 32. `y` is [height / 32, 3]."""
    nodes = [node("Reshape", ["x", "rows"], ["patches"]), node("MatMul", ["patches", "w"], ["y"])]
    return _model(nodes, {"x": ["height"]}, ["y"], {"rows": np.array([-1, 32]), "w": _ones(32, 3)})


def strided(step):
    """`y` is [ceil(length / step), 4]: no polynomial."""
    nodes = [node("Slice", ["x", "zero", "end", "zero", "step"], ["kept"]), node("Neg", ["kept"], ["y"])]
    weights = {"zero": np.array([0]), "end": np.array([2**40]), "step": np.array([step])}
    return _model(nodes, {"x": ["length", 4]}, ["y"], weights)


def capped(rows):
    """`y` is [min(length, rows), 4]: linear at first, and then not."""
    nodes = [node("Slice", ["x", "zero", "end"], ["kept"]), node("Neg", ["kept"], ["y"])]
    return _model(nodes, {"x": ["length", 4]}, ["y"], {"zero": np.array([0]), "end": np.array([rows])})


def needs_data():
    """Its plan stops at the node `find`."""
    nodes = [node("Relu", ["x"], ["kept"]), node("NonZero", ["kept"], ["where"], name="find")]
    nodes.append(node("Cast", ["where"], ["y"], to=TensorProto.FLOAT))
    return _model(nodes, {"x": ["length"]}, ["y"])


def fixed():
    """Has no free dimension."""
    return _model([node("MatMul", ["x", "w"], ["y"])], {"x": [2, 4]}, ["y"], {"w": _ones(4, 3)})
