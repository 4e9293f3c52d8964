"""Comparing whole models with onnxruntime."""

import numpy as np
import onnx
from onnx import helper

import arenascope
from support.oracle import expected

TOLERANCE = 1e-3


def relative_error(actual, wanted):
    """The largest difference in any output, as a share of that output's largest magnitude."""
    assert list(actual) == list(wanted)
    errors = [0.0]
    for name, want in wanted.items():
        assert (actual[name].dtype, actual[name].shape) == (want.dtype, want.shape), name
        if want.size:
            want = want.astype(np.float64)
            errors.append(abs(actual[name] - want).max() / (abs(want).max() or 1))
    return np.max(errors)


def check_model(path, runs, *, optimize, values=None, tolerance=TOLERANCE):
    """Run generated inputs at each of these shapes in one session, and require onnxruntime's outputs.

    Unless a plan is partial, it must also foretell or bound the run's memory.
    """
    model = arenascope.load(path)
    with arenascope.Session(model, optimize=optimize) as session:
        for shapes in runs:
            feeds = model.make_inputs(shapes, values=values)
            assert relative_error(session.run(feeds), expected(path, feeds)) <= tolerance, shapes
            plan, info = model.plan(shapes, optimize=optimize, values=values), session.info()
            assert plan.constant_bytes == info.constant_bytes
            if plan.upper_bound:
                assert plan.required_bytes >= info.required_bytes
            else:
                assert plan.partial or plan.required_bytes == info.required_bytes


def check_quantized_model(path, feeds, *, optimize):
    """Require onnxruntime's results of a model that rounds its activations to codes.

    A value within float32's error of a tie may round either way, and later layers amplify that to several
    percent. So every reader of codes is given onnxruntime's: all codes must then agree but for rare
    neighbours, and the outputs must agree as closely as those of a float model.
    """
    model = onnx.load(path)
    outputs = [output.name for output in model.graph.output]
    quantizers = [n for n in model.graph.node if n.op_type in ("QuantizeLinear", "DynamicQuantizeLinear")]
    codes = [name for node in quantizers for name in node.output[::2]]  # a dynamic zero point is one too
    actual, wanted = run_in_parts(model, codes, feeds, optimize=optimize)

    differences = np.concatenate([abs(actual[name].astype(int) - wanted[name]).ravel() for name in codes])
    assert differences.max() <= 1
    assert differences.mean() < 1e-3
    assert relative_error(*[{name: run[name] for name in outputs} for run in (actual, wanted)]) <= TOLERANCE


def run_in_parts(model, cuts, feeds, *, optimize):
    """Our outputs and onnxruntime's, with the values `cuts` among them. Their readers get onnxruntime's."""
    graph = model.graph
    graph.output.extend([onnx.ValueInfoProto(name=name) for name in cuts])
    wanted = expected(model.SerializeToString(), feeds)

    given = {f"given {name}": wanted[name] for name in cuts}
    for name, array in given.items():
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, dtype, array.shape))
    for node in graph.node:
        node.input[:] = [f"given {name}" if name in cuts else name for name in node.input]
    with arenascope.Session(arenascope.load(model.SerializeToString()), optimize=optimize) as session:
        return session.run(feeds | given), wanted
