"""Native operators take all that their schemas allow, and plan without regard to the size of their inputs."""

import numpy as np
import onnx
import pytest

import arenascope
from arenascope.loader.schemas import NEWEST_OPSET, OLDEST_OPSET, find_schema
from arenascope.ops.registry import OPERATORS, find
from support.oracle import single_node

# Attributes that a node may have and that make it unsupported.
REFUSED_ATTRIBUTES = {"TfIdfVectorizer": {"pool_strings"}}


def test_every_attribute_and_input_of_every_opset_is_known():
    gaps = set()
    for domain, name in OPERATORS:
        for opset in range(1 if domain else OLDEST_OPSET, NEWEST_OPSET + 1):
            schema, operator = find_schema(domain, name, opset), find(domain, name, opset)
            if schema and operator and not schema.native.deprecated:
                unknown = (
                    schema.attribute_types.keys() - operator.keywords - REFUSED_ATTRIBUTES.get(name, set())
                )
                gaps |= {(name, attribute) for attribute in unknown}
                if not operator.variadic:
                    gaps |= {(name, each.name) for each in schema.native.inputs[len(operator.input_names) :]}
    assert gaps == set()


IMAGES = np.zeros((1, 4, 6, 6), np.float32)
INDICES = np.zeros(IMAGES.shape, np.int64)


@pytest.mark.parametrize(
    ("name", "batched", "settings", "attributes"),
    [
        ("ReduceLogSumExp", [IMAGES], [], {}),
        ("ArgMax", [IMAGES], [], {}),
        ("Hardmax", [IMAGES], [], {"axis": 0}),
        ("CumSum", [IMAGES], [np.int64(0)], {}),
        ("TopK", [IMAGES], [np.int64([3])], {"axis": 0, "outputs": 2}),
        ("Gather", [IMAGES, INDICES], [], {}),
        ("ScatterElements", [IMAGES, INDICES, IMAGES], [], {}),
        ("ScatterND", [IMAGES, np.zeros((1, 1), np.int64), IMAGES], [], {}),
        ("MaxPool", [IMAGES], [], {"kernel_shape": [2, 2]}),
        ("MaxUnpool", [IMAGES, INDICES], [], {"kernel_shape": [2, 2]}),
        ("Pad", [IMAGES], [np.ones(8, np.int64)], {"mode": "reflect"}),
        ("Resize", [IMAGES], [None, np.float32([1.5, 1, 2, 2])], {"mode": "linear"}),
        ("GridSample", [IMAGES, IMAGES[..., :2]], [], {}),
        ("DFT", [IMAGES[..., :2]], [None, np.int64(0)], {}),
        ("Det", [IMAGES], [], {}),
        ("Einsum", [IMAGES, IMAGES], [], {"equation": "bcij,bdjk->cdik"}),
        ("NonZero", [IMAGES], [], {}),
        ("Unique", [IMAGES], [], {}),
    ],
)
def test_a_batch_that_no_host_could_hold_is_planned(name, batched, settings, attributes):
    inputs = [*batched, *settings]
    serialised, feeds = single_node(name, inputs, constant=range(len(batched), len(inputs)), **attributes)
    model = onnx.load_from_string(serialised)
    for declared in model.graph.input:
        declared.type.tensor_type.shape.dim[0].dim_param = "batch"
    plan = arenascope.load(model.SerializeToString()).plan({"batch": 2**40})
    assert plan.required_bytes >= 2**40 * sum(array.nbytes for array in feeds.values())
