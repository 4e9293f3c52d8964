"""Single nodes whose operands are views, or are known while planning."""

import numpy as np
import onnx

from support import oracle
from support.oracle import check, node, single_node


def integers(*shape, low=-9, high=10, dtype=np.int64, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def run(model, feeds):
    return list(oracle.run(model, feeds).values())


def transposed(op_type, inputs, **options):
    """Like `single_node`, but every fed input reaches the node as a view with reversed strides."""
    serialised, feeds = single_node(op_type, inputs, **options)
    model = onnx.load_from_string(serialised)
    stored = {f"{name}_stored": array.T.copy() for name, array in feeds.items()}
    for declared in model.graph.input:
        model.graph.node.insert(0, node("Transpose", [f"{declared.name}_stored"], [declared.name]))
        declared.name += "_stored"
        declared.type.tensor_type.shape.dim.reverse()
    return model.SerializeToString(), stored


def on_host_and_device(op_type, inputs, **options):
    """Require onnxruntime's results both from fed inputs and from constants, which numpy evaluates."""
    check(*single_node(op_type, inputs, **options))
    check(*single_node(op_type, inputs, constant=range(len(inputs)), **options))
