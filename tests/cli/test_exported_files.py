"""Files as exporters and other runtimes leave them: a fixed batch, tensors, plugins, one machine's layout."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import arenascope
from support.oracle import make_model, node, normal
from support.text_models import build

FIXED = "g (float[1, 3, 64, 64] x) => (float[1, ?] y) { c = Conv(x, w) y = Reshape(c, flat) }"


@pytest.fixture
def fixed(tmp_path):
    """With its weights in a data file."""
    model = onnx.load_from_string(build(FIXED, w=normal(128, 3, 1, 1), flat=[1, 128 * 64 * 64]))
    onnx.save(model, tmp_path / "fixed.onnx", save_as_external_data=True, location="fixed.data")
    return tmp_path / "fixed.onnx"


def test_plan_and_fit_take_a_fixed_batch(cli, fixed):
    row_bytes = (3 + 128) * 64 * 64 * 4
    plan = cli("plan", fixed, "--batch", 8, "--json").json
    assert (plan["dimensions"], plan["required_bytes"]) == ({"batch": 8}, 8 * row_bytes)
    assert cli("fit", fixed, "--vary", "batch", "--budget", "65MiB", "--json").json["largest"] == 31
    assert cli("scale", fixed, "--vary", "batch=1..4", "--batch", 2).status == 0
    assert "--batch N" in cli("plan", fixed, "--shape", "batch=8").err


@pytest.mark.parametrize("runtime", ["arenascope", "onnxruntime"])
def test_both_runtimes_run_a_freed_batch(cli, fixed, runtime):
    ran = cli("run", fixed, "--batch", 8, "--runtime", runtime, "--csv", "-")
    assert ran.status == 0
    assert int(ran.column("arena_bytes")[-1]) >= 8 * 128 * 64 * 64 * 4


def save_tensor(path, array, name=""):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(numpy_helper.from_array(array, name).SerializeToString())
    return path


@pytest.fixture
def pair(tmp_path):
    text = 'g (float[n, 4] "x:0", int64[m] "y:0") => (a, b) { a = Relu("x:0") b = Neg("y:0") }'
    (tmp_path / "pair.onnx").write_bytes(build(text))
    return tmp_path / "pair.onnx"


@pytest.mark.parametrize("names", [("x:0", "y:0"), ("", ""), ("renamed", "y:0")])
def test_tensor_files_and_their_folder_set_inputs(cli, pair, tmp_path, names):
    folder = tmp_path / "test_data_set_0"
    first = save_tensor(folder / "input_0.pb", normal(3, 4), names[0])
    second = save_tensor(folder / "input_1.pb", np.arange(5), names[1])
    save_tensor(folder / "output_0.pb", normal(9, 4), "a")
    for flags in (("--values", folder), ("--values", second, "--value", f"x:0={first}")):
        assert cli("plan", pair, *flags, "--json").json["dimensions"] == {"n": 3, "m": 5}
    assert arenascope.read_tensor(second)[1].tolist() == [0, 1, 2, 3, 4]


def test_wrong_tensor_files_are_named_for_what_they_are(cli, pair, tmp_path):
    tensor = save_tensor(tmp_path / "other.pb", normal(3, 4), "z")
    (tmp_path / "cut.pb").write_bytes(tensor.read_bytes()[:-5])
    (tmp_path / "model.pb").write_bytes(pair.read_bytes())
    (tmp_path / "folder").mkdir()
    for name, words in (
        ("other.pb", "inputs are x:0, y:0"),
        ("cut.pb", "damaged"),
        ("model.pb", "no ONNX tensor"),
        ("folder", "no input_0.pb"),
        ("absent.pb", "absent.pb"),
    ):
        refused = cli("plan", pair, "--values", tmp_path / name)
        assert refused.status == 2 and words in refused.err, name
    assert "is a tensor of shape [3, 4]" in cli("plan", tensor).err


def with_tail(path, op_type, domain):
    nodes = [node("MatMul", ["x", "w"], ["h"]), node(op_type, ["h", "late"], ["y"], "tail", domain=domain)]
    constants = {"w": normal(4, 1 << 16), "late": normal(1 << 18)}
    model = onnx.load_from_string(make_model(nodes, {"x": normal(1, 4)}, constants=constants))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    model.opset_import.add(domain=domain, version=1)
    onnx.save(model, path)
    return path


def test_a_refusal_offers_a_partial_plan_up_to_the_plugin(cli, tmp_path):
    path = with_tail(tmp_path / "plugin.onnx", "EfficientNMS_TRT", "TRT")
    with pytest.raises(arenascope.ModelError, match="partial plan, up to node tail, needs 2 MiB") as refusal:
        arenascope.load(path)
    plan = refusal.value.partial_plan({"batch": 64})
    assert (plan.partial_from, plan.constant_bytes) == ("tail", 1 << 20)
    assert plan.required_bytes == 64 * (4 + (1 << 16)) * 4
    refused = cli("plan", path, "--shape", "batch=64")
    assert refused.status == 2
    assert "EfficientNMS_TRT" in refused.err and "needs 18 MiB with batch=64" in refused.err


def test_a_file_that_onnx_runtime_saved_for_one_machine_says_so(cli, tmp_path):
    refused = cli("plan", with_tail(tmp_path / "saved.onnx", "Conv", "com.microsoft.nchwc"))
    assert "for one machine. Open the original" in refused.err and "partial" not in refused.err
