import onnx
import pytest
from onnx import TensorProto, helper

import arenascope
from arenascope_resources import ATTENTION, LINEAR
from support import growing_models
from support.histories import MIB


def saved(path, node, output_type):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n"])
    graph = helper.make_graph([node], "g", [x], [helper.make_tensor_value_info("y", output_type, None)])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def test_plan_has_the_keys_of_a_plan(cli):
    answer = cli("plan", LINEAR, "--shape", "batch=262144", "--json", "--full").json
    assert [answer[key] for key in ("constant_bytes", "required_bytes", "arena_bytes")] == [
        16,
        4 * MIB,
        4 * MIB,
    ]
    assert (answer["dimensions"], answer["output_shapes"]) == ({"batch": 262144}, {"y": [262144, 2]})
    assert sum(answer["step"]["breakdown"].values()) == answer["arena_bytes"]
    assert {tensor["name"] for tensor in answer["step"]["largest_tensors"]} == {"x", "y"}
    assert answer["largest_weights"][0]["nbytes"] == 16
    assert len(answer["live_bytes"]) == len(answer["steps"])


def test_plan_as_text_names_what_is_responsible(cli):
    text = cli("plan", LINEAR, "--shape", "x:262144x2").out
    assert "batch=262144 needs 4 MiB (16 B weights, 4 MiB arena)" in text
    assert "2 MiB input, 2 MiB output" in text


def test_as_written_needs_more_than_fused(cli):
    fused, written = (
        cli("plan", ATTENTION, "--shape", "length=512", "--json", *flags).json
        for flags in ([], ["--no-optimize"])
    )
    assert (fused["optimized"], written["optimized"]) == (True, False)
    assert fused["required_bytes"] < written["required_bytes"]


@pytest.mark.parametrize(
    ("budget", "status"), [(4 * MIB + 16, 0), (4 * MIB + 15, 1), ("5 mib", 0), ("4MB", 1), (0, 1)]
)
def test_the_budget_gate_counts_weights_and_arena_of_the_largest_shape(cli, budget, status):
    result = cli(
        "plan", LINEAR, "--shape", "batch=262144", "--shape", "batch=1", "--budget", budget, "--json"
    )
    assert (result.status, result.json["within_budget"]) == (status, status == 0)
    assert ("Over budget" in result.err) == (status == 1)


def test_a_partial_plan_never_passes_the_gate(cli, tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(growing_models.needs_data())
    result = cli("plan", path, "--shape", "length=8", "--budget", "1GiB", "--json")
    assert (result.status, result.json["partial_from"], result.json["within_budget"]) == (2, "find", None)
    assert cli("plan", path, "--shape", "length=8", "--budget", "1KiB").status == 1
    assert "needs at least" in cli("plan", path).out


def test_plan_says_which_missed_fusion_costs_memory(cli, tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(growing_models.unfused())
    arguments = ("plan", path, "--shape", "length=512")
    (missed,) = cli(*arguments, "--json").json["step"]["missed_fusions"]
    assert (missed["pattern"], missed["node"], missed["nbytes"]) == ("attention", "weigh", 512 * 512 * 4)
    assert "Attention is not fused: weigh gives the scores as an output" in cli(*arguments).out
    assert "not fused" not in cli(*arguments, "--step", "0").out


def test_a_name_cannot_control_the_terminal(cli, tmp_path):
    path = saved(tmp_path / "m.onnx", helper.make_node("Relu", ["x"], ["y"], "\x1b[2J"), TensorProto.FLOAT)
    text = cli("plan", path, "--full").out
    assert "\x1b" not in text
    assert "\\x1b[2J" in text


def test_fit_is_proved_on_the_device(cli):
    result = cli("fit", LINEAR, "--budget", 4 * MIB + 16, "--vary", "batch", "--prove", "--json")
    assert (result.status, result.json["largest"], result.json["limited_by"]) == (0, 262144, "budget")
    proof = result.json["proof"]
    assert (proof["ran"], proof["total_bytes"], proof["next_refused"]) == (True, 4 * MIB + 16, True)


def test_fit_says_when_the_model_binds_and_when_nothing_fits(cli):
    text = cli("fit", ATTENTION, "--budget", "2GiB", "--vary", "length", "--shape", "batch=1").out
    assert "The largest length in 2 GiB is 1024, limited by the model" in text
    nothing = cli("fit", LINEAR, "--budget", "1KiB", "--vary", "batch", "--json")
    assert (nothing.status, nothing.json["largest"]) == (1, None)


def test_scale_gives_a_curve_and_laws(cli):
    answer = cli("scale", LINEAR, "--vary", "batch=65536..262144x2", "--json").json
    assert [point["required_bytes"] for point in answer["points"]] == [MIB, 2 * MIB, 4 * MIB]
    assert answer["laws"][0]["law"] == "8 x batch B"
    text = cli("scale", LINEAR, "--vary", "batch=65536..262144x2", "--budget", "3MiB").out
    assert [" MiB*" in line for line in text.splitlines() if "MiB  " in line] == [False, False, True]


def test_scale_gives_a_grid_and_says_what_the_model_refuses(cli):
    flags = ["--vary", "batch=1,2", "--vary", "length=8,2048", "--top", "0"]
    answer, model = cli("scale", ATTENTION, *flags, "--json").json, arenascope.load(ATTENTION)
    wanted = [{"batch": batch, "length": 8} for batch in (1, 2)]
    assert [point["required_bytes"] for point in answer["points"]] == [
        model.plan(s).required_bytes for s in wanted
    ]
    assert "does not take 2 of these shapes" in cli("scale", ATTENTION, *flags).out
