"""Each sample stands for a kind of file that tools get wrong, and has one right result."""

import numpy as np
import pytest

import arenascope
from arenascope import InputError, ModelError
from support import oracle
from support.text_models import SAMPLES


def run(name, **values):
    model = arenascope.load(SAMPLES / f"{name}.onnx")
    with arenascope.Session(model) as session:
        (output,) = session.run(model.make_inputs(values=values)).values()
    return output.tolist()


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("unsorted-nodes", {"x": [[1, 1]]}, [[1, 2]]),
        ("weights-as-inputs", {"x": [[1, 1]]}, [[1, 2]]),
        ("minus-one-dim", {"x": [[1, 1]] * 3}, [[1, 2]] * 3),
        ("newer-ir", {"x": [[1, 1]]}, [[1, 2]]),
        ("placeholder-dims", {"a": [[1, 2]], "b": [[3, 4, 5]]}, [[1, 2, 3, 4, 5]]),
        ("empty-past", {"past": [[]], "new": [[1, 1]]}, [[1, 1]]),
        ("softmax-opset11", {"x": 0}, [[[0.25, 0.25], [0.25, 0.25]]]),
        ("negative-base", {"x": [-2, -2]}, [4, -8]),
        ("long-sum", {"x": np.broadcast_to(np.float32(1), 16_000_000)}, 16_000_000),
        ("two-row-table", {"ids": [1, -2]}, [[3, 4], [1, 2]]),
        ("nested-if", {"flag": True, "x": [1, 2]}, [1, 2]),
        ("nested-if", {"flag": True, "x": [10, 20]}, [10, 20, 10, 20]),
        ("nested-if", {"flag": False, "x": [1, 2]}, [-1, -2]),
    ],
)
def test_result(name, values, expected):
    assert run(name, **values) == expected


def test_weights_listed_as_inputs_are_not_asked_for():
    model = arenascope.load(SAMPLES / "weights-as-inputs.onnx")
    assert [each.name for each in model.inputs] == ["x"]
    assert model.plan().constant_bytes == 16


def test_a_newer_ir_version_is_a_warning():
    (warning,) = arenascope.load(SAMPLES / "newer-ir.onnx").warnings
    assert "IR version 99" in warning


def test_an_id_outside_its_table_names_the_node():
    with pytest.raises(InputError, match="lookup"):
        run("two-row-table", ids=[101])
    assert {tuple(row) for row in run("two-row-table")} == {(1, 2), (3, 4)}


def test_missing_data_plans_but_opens_no_session():
    model = arenascope.load(SAMPLES / "missing-data.onnx")
    assert model.plan().constant_bytes == 16
    with pytest.raises(ModelError, match=r"missing-data\.onnx_data"):
        arenascope.Session(model)


def test_decoder_with_generated_inputs():
    path = SAMPLES / "tiny-llama.onnx"
    model = arenascope.load(path)
    assert model.plan().constant_bytes == pytest.approx(475_392, rel=0.02)
    with arenascope.Session(model) as session:
        for past, length in ((0, 5), (5, 1)):
            feeds = model.make_inputs({"past_sequence_length": past, "sequence_length": length})
            oracle.assert_same(session.run(feeds), oracle.expected(path, feeds), atol=1e-4)
