"""Records real ONNX Runtime profiles of a small model, for callers that do and do not leak."""

from collections import deque
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

WIDTH = 64


def dense_model():
    weights = [numpy_helper.from_array(np.eye(WIDTH, dtype=np.float32) * (i + 1), f"w{i}") for i in range(2)]
    nodes = [
        helper.make_node("MatMul", ["x", "w0"], ["a"], "dense0"),
        helper.make_node("Softmax", ["a"], ["b"], "act0"),
        helper.make_node("Concat", ["b", "a"], ["c"], "double", axis=0),
        helper.make_node("MatMul", ["c", "w1"], ["d"], "dense1"),
        helper.make_node("Softmax", ["d"], ["y"], "act1"),
    ]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [f"{n}_rows", WIDTH]) for n in "xy")
    graph = helper.make_graph(nodes, "dense", [x], [y], weights)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9
    ).SerializeToString()


def profiled_session(folder, model=None, **settings):
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(Path(folder, "profile"))
    options.intra_op_num_threads = 1
    for name, value in settings.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(model or dense_model(), options, providers=["CPUExecutionProvider"])


def record(folder, batches, *, keep_last=0, keep_every=None, **settings):
    """The caller holds its last `keep_last` outputs, and leaks those of every `keep_every`th run."""
    session = profiled_session(folder, **settings)
    recent, leaked = deque(maxlen=keep_last), []
    for index, batch in enumerate(batches):
        recent.append(outputs := session.run(None, {"x": np.ones((batch, WIDTH), np.float32)}))
        if keep_every and index % keep_every == 0:
            leaked.append(outputs)
        del outputs
    return Path(session.end_profiling())
