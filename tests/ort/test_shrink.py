from pathlib import Path

import numpy as np
import onnx
import pytest

import arenascope
from arenascope_app.analysis.agreement import difference
from support import roomy_models
from support.oracle import assert_same, expected, normal
from support.real_models import real_model
from support.roomy_models import MIB, WIDE

LLAMA = Path(__file__).parents[1] / "data" / "models" / "tiny-llama.onnx"
QUICK = ("--shape", "rows=4096", "--exact-only")


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "wide é.onnx").write_bytes(roomy_models.widening())
    return path


def held_by_a_run(cli, path, *flags):
    last = cli("run", path, "--runtime", "onnxruntime", *flags, "--repeat", 3, "--json").json["snapshots"][-1]
    return last["constant_bytes"] + last["arena_bytes"]


def test_the_file_alone_meets_the_budget_with_the_same_outputs(cli, source, python):
    out = source.with_name("small 模型.onnx")
    outcome = cli("shrink", source, *QUICK, "--budget", "20MiB", "-o", out, "--python", python, "--json")
    answer = outcome.json
    assert (outcome.status, answer["runtime"], answer["basis"]) == (0, "ONNX Runtime", "measured")
    assert [each["name"] for each in answer["remedies"] if each["chosen"]] == ["slices"]
    assert answer["compared_at"] == [{"rows": 4096}, {"rows": 4095}] and answer["difference"] < 1e-5
    assert held_by_a_run(cli, out, *QUICK[:2], "--python", python) == answer["total_bytes"] <= 20 * MIB
    assert answer["before"]["total_bytes"] > 64 * MIB
    onnx.checker.check_model(out, full_check=True)
    feeds = {"x": normal(5003, 8)}
    assert_same(expected(out.read_bytes(), feeds), expected(source.read_bytes(), feeds), atol=1e-5)
    assert sorted(source.parent.iterdir()) == [out, source]


def test_settings_help_where_slices_cannot(cli, tmp_path):
    (source := tmp_path / "model.onnx").write_bytes(roomy_models.entangled())
    outcome = cli("shrink", source, *QUICK, "--budget", "70MiB")
    assert outcome.status == 0 and "With settings it fits" in outcome.out
    assert "enable_mem_pattern = False" in outcome.out


def test_what_cannot_fit_exits_with_1_and_the_best_figure(cli, tmp_path):
    (source := tmp_path / "model.onnx").write_bytes(roomy_models.entangled())
    (out := tmp_path / "out.onnx").write_bytes(b"earlier")
    outcome = cli("shrink", source, *QUICK, "--budget", "4MiB", "-o", out, "--json")
    assert (outcome.status, outcome.json["within_budget"], out.read_bytes()) == (1, False, b"earlier")
    assert 4096 * WIDE * 4 < outcome.json["total_bytes"] < outcome.json["before"]["total_bytes"]


def test_what_fits_is_not_changed(cli, source):
    outcome = cli("shrink", source, "--budget", "1GiB", "-o", out := source.with_name("out.onnx"))
    assert outcome.status == 0 and "fits as it is" in outcome.out
    assert arenascope.load(out).operators == arenascope.load(source).operators


def test_lossy_remedies_are_measured_but_only_applied_when_asked(cli, tmp_path):
    flags = ("shrink", LLAMA, "--shape", "batch_size=2,sequence_length=256", "--budget", "10MiB", "--json")
    remedies = {each["name"]: each for each in cli(*flags).json["remedies"] if not each["exact"]}
    assert list(remedies) == ["last-token", "float16", "int8", "int4"]
    assert not any(each["chosen"] for each in remedies.values())
    assert remedies["last-token"]["difference"] < 1e-5 < remedies["float16"]["difference"]
    assert remedies["float16"]["difference"] < remedies["int4"]["difference"] < 1

    lossy = ("--apply", "last-token", "--apply", "int4", "--exact-only")
    answer = cli(*flags, *lossy, "-o", out := tmp_path / "out.onnx").json
    model = arenascope.load(out)
    assert answer["within_budget"] and answer["difference"] > 1e-3
    assert model.plan({"sequence_length": 9}).output_shapes["logits"][1] == 1
    assert "com.microsoft.MatMulNBits" in model.operators


def test_all_of_a_traffic_file_must_fit(cli, source, tmp_path):
    (traffic := tmp_path / "traffic.csv").write_text("rows\n100\n3000\n7\n6000\n3000\n")
    flags = ("--shapes", traffic, "--budget", "24MiB", "--exact-only", "-o", out := tmp_path / "out.onnx")
    assert cli("shrink", source, *flags).status == 0
    replay = cli("run", out, "--runtime", "onnxruntime", "--shapes", traffic, "--memory-limit", "24MiB")
    assert replay.status == 0


def test_for_our_own_runtime_the_figures_are_planned(cli, source):
    flags = ("--runtime", "arenascope", "--budget", "8MiB", "-o", out := source.with_name("out.onnx"))
    answer = cli("shrink", source, *QUICK, *flags, "--json").json
    assert (answer["runtime"], answer["basis"]) == ("Arenascope", "planned")
    assert arenascope.load(out).plan({"rows": 4096}).total_bytes == answer["total_bytes"] <= 8 * MIB


def test_an_original_too_large_to_run_is_predicted_and_compared_at_a_smaller_size(cli, source, monkeypatch):
    for module in ("shrinking", "agreement"):
        monkeypatch.setattr(f"arenascope_app.analysis.{module}.free_host_bytes", lambda: 100 * MIB)
    answer = cli(
        "shrink", source, "--shape", "rows=20000", "--exact-only", "--budget", "10MiB", "--json"
    ).json
    assert (answer["within_budget"], answer["before"]["basis"]) == (True, "predicted")
    assert answer["compared_at"][0]["rows"] < 2000


def test_a_file_whose_outputs_differ_is_not_written(cli, source, monkeypatch):
    other = onnx.load(source)
    next(node for node in other.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    wrong, sliced = (
        arenascope.load(other.SerializeToString()).rewrite({"rows": 4096}),
        arenascope.Rewrite.sliced,
    )
    monkeypatch.setattr(arenascope.Rewrite, "sliced", lambda _, share, cancel: sliced(wrong, share))
    outcome = cli("shrink", source, *QUICK, "--budget", "20MiB", "-o", out := source.with_name("out.onnx"))
    assert outcome.status == 2 and "more than rounding" in outcome.err and not out.exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (lambda source: ["-o", source], "never replaced"),
        (lambda source: ["-o", source.parent], "is a folder"),
        (lambda source: ["-o", source.parent / "absent" / "out.onnx"], "no such folder"),
        (lambda source: ["--apply", "int8", "--apply", "int4"], "Choose one"),
        (lambda source: ["--apply", "last-token"], "nothing to change"),
    ],
)
def test_misuse_is_refused_and_the_source_stays(cli, source, flags, words):
    outcome = cli("shrink", source, "--budget", "1MiB", *flags(source))
    assert outcome.status == 2 and words in outcome.err
    assert source.read_bytes() == roomy_models.widening()


@pytest.mark.parametrize(
    ("wanted", "found", "gap"),
    [
        ([1.0, -4.0], [2.0, -4.0], 0.25),
        ([np.nan, np.inf, 0.0], [np.nan, np.inf, 0.0], 0),
        ([1.0, 2.0], [np.nan, 2.0], np.inf),
        ([np.inf], [1.0], np.inf),
        ([1, 2, 3, 4], [1, 2, 3, 9], 0.25),
        ([1.0], [1.0, 1.0], np.inf),
    ],
)
def test_the_difference_of_outputs(wanted, found, gap):
    assert difference({"y": np.array(wanted)}, {"y": np.array(found)}) == gap


@pytest.mark.slow
def test_minilm_holds_32_mib_above_loading(cli, pytestconfig):
    flags = ("--shape", "batch=16,seq=256", "--budget", "119MiB", "--exact-only", "--json")
    answer = cli("shrink", real_model(pytestconfig, "minilm"), *flags).json
    assert answer["after"]["held_bytes"] <= 32 * MIB < 280 * MIB < answer["before"]["held_bytes"]
    assert not answer["python"]
