"""MiniLM as it is published, and as onnxruntime's tools fuse and quantize it."""

import numpy as np
import pytest

import arenascope
from support.agreement import check_model, check_quantized_model, relative_error
from support.oracle import expected

pytestmark = pytest.mark.slow

RUNS = [{"batch_size": 1, "sequence_length": 16}, {"batch_size": 3, "sequence_length": 7}]
QUANTIZED = ["minilm-int8", "minilm-fused-int8", "minilm-qdq"]


@pytest.mark.parametrize("name", ["minilm", "minilm-fused", "minilm-4bit"])
def test_float_variants(find, name, optimize):
    check_model(find(name), RUNS, optimize=optimize)


def test_float16(find, optimize):
    """Every layer rounds to one part in two thousand, and onnxruntime does so at other places."""
    check_model(find("minilm-fp16"), RUNS, optimize=optimize, tolerance=4e-3)


@pytest.mark.parametrize("name", ["minilm", "minilm-fused"])
def test_padding_is_masked(find, name):
    model = arenascope.load(find(name))
    mask = (np.arange(7) < [[7], [2], [5]]).astype(np.int64)
    check_model(model.path, RUNS[1:], optimize=True, values={"attention_mask": mask})


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_variants_layer_by_layer(find, name, optimize):
    for shapes in RUNS:
        check_quantized_model(find(name), arenascope.load(find(name)).make_inputs(shapes), optimize=optimize)


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_variants_differ_by_less_than_quantizing_did(find, name, optimize):
    model = arenascope.load(find(name))
    feeds = model.make_inputs(RUNS[0])
    wanted = expected(model.path, feeds)
    with arenascope.Session(model, optimize=optimize) as session:
        assert relative_error(session.run(feeds), wanted) < relative_error(
            expected(find("minilm"), feeds), wanted
        )


@pytest.mark.parametrize("name", ["minilm", "minilm-fp16", "minilm-4bit", *QUANTIZED])
def test_weights_are_no_larger_on_the_device_than_in_the_file(find, name, optimize):
    size = find(name).stat().st_size
    assert 0.98 * size < arenascope.load(find(name)).plan(optimize=optimize).constant_bytes <= size
