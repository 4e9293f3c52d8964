"""ONNX's node cases. Building them takes seconds, so they are kept in pytest's cache."""

import functools
import os
import pickle
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

_PLAIN_TYPES = {
    getattr(TensorProto, name)
    for name in (
        "FLOAT",
        "FLOAT16",
        "BOOL",
        *[f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)],
    )
}


@dataclass(frozen=True)
class NodeCase:
    name: str
    model: bytes
    runs: list  # of (feeds, outputs), both by name
    rtol: float
    atol: float
    plain: bool  # all its inputs and outputs are float32, float16, integer or bool tensors


def _named(declared, values):
    arrays = [numpy_helper.to_array(value) if isinstance(value, TensorProto) else value for value in values]
    arrays = [np.asarray(array) if isinstance(array, np.generic) else array for array in arrays]
    return dict(zip([each.name for each in declared], arrays, strict=True))


def _build():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some cases overflow on purpose
        cases = load_model_tests(kind="node")
    for case in cases:
        graph = case.model.graph
        yield NodeCase(
            name=case.name.removeprefix("test_"),
            model=case.model.SerializeToString(),
            runs=[
                (_named(graph.input, feeds), _named(graph.output, outputs))
                for feeds, outputs in case.data_sets
            ],
            rtol=case.rtol,
            atol=case.atol,
            plain=all(
                each.type.tensor_type.elem_type in _PLAIN_TYPES for each in (*graph.input, *graph.output)
            ),
        )


@functools.cache
def node_cases(config):
    if not hasattr(config, "cache"):
        return list(_build())
    path = config.cache.mkdir("node-cases") / f"onnx-{onnx.__version__}-numpy-{np.__version__}.pickle"
    if not path.exists():
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(pickle.dumps(list(_build())))
        unfinished.replace(path)
    return pickle.loads(path.read_bytes())


def is_one_node(case):
    nodes = onnx.load_from_string(case.model).graph.node
    return len(nodes) == 1 and nodes[0].domain in ("", "ai.onnx.ml")


def retyped(case, code):
    """A case of one node with another type for float32 wherever its schema allows that, and its feeds."""
    model = onnx.load_from_string(case.model)
    (subject,), feeds = model.graph.node, dict(case.runs[0][0])
    schema = onnx.defs.get_schema(subject.op_type, model.opset_import[0].version, subject.domain)
    spelled = f"tensor({TensorProto.DataType.Name(code).lower()})"
    open_to_it = {
        each.type_param_str for each in schema.type_constraints if spelled in each.allowed_type_strs
    }
    formals = {name: schema.inputs[min(at, len(schema.inputs) - 1)] for at, name in enumerate(subject.input)}
    changed = {name for name, formal in formals.items() if formal.type_str in open_to_it}
    for declared in model.graph.input:
        if declared.name in changed and feeds[declared.name].dtype == np.float32:
            declared.type.tensor_type.elem_type = code
            feeds[declared.name] = feeds[declared.name].astype(onnx.helper.tensor_dtype_to_np_dtype(code))
    for declared in model.graph.output:
        declared.ClearField("type")
    return model.SerializeToString(), feeds
