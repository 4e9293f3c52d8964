"""Small models built in tests, and their comparison with onnxruntime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import arenascope

node = helper.make_node


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def make_model(nodes, feeds, outputs=("y",), constants=None, opset=21):
    """The bytes of a model whose inputs are declared like `feeds` and whose outputs are left untyped."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def single_node(op_type, inputs, *, constant=(), outputs=1, opset=21, domain="", **attributes):
    """A model of one node, and its feeds. None omits an input; positions in `constant` become weights."""
    names = ["" if value is None else f"in{position}" for position, value in enumerate(inputs)]
    arrays = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    constants = {names[position]: arrays.pop(names[position]) for position in constant if names[position]}
    results = [f"out{position}" for position in range(outputs)]
    nodes = [node(op_type, names, results, name="subject", domain=domain, **attributes)]
    return make_model(nodes, arrays, results, constants, opset), arrays


def expected(model, feeds):
    """What onnxruntime gives with its own rewrites off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model if isinstance(model, bytes) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))


def run(model, feeds):
    """What Arenascope gives, by name."""
    with arenascope.Session(arenascope.load(model)) as session:
        return session.run(feeds)


def assert_same(actual, wanted, *, rtol=None, atol=None):
    assert list(actual) == list(wanted)
    for name, want in wanted.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind == "f":
            relative, absolute = (4e-3, 2e-3) if want.dtype == np.float16 else (1e-3, 1e-5)
            tolerances = {
                "rtol": relative if rtol is None else rtol,
                "atol": absolute if atol is None else atol,
            }
            np.testing.assert_allclose(got, want, err_msg=name, **tolerances)
        elif atol:
            np.testing.assert_allclose(
                got.astype(np.int64), want.astype(np.int64), rtol=0, atol=atol, err_msg=name
            )
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)


def check(model, feeds, *, optimize=True, rtol=None, atol=None):
    """Run the model, require onnxruntime's results, and give the run's plan."""
    with arenascope.Session(arenascope.load(model), optimize=optimize) as session:
        assert_same(session.run(feeds), expected(model, feeds), rtol=rtol, atol=atol)
        return session.last_plan


def primitives(plan):
    """The plan's steps by kind, without transfers."""
    return [step.primitive for step in plan.steps[1:-1] if step.primitive != "literal"]
