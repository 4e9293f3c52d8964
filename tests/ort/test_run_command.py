"""`run --runtime onnxruntime`, and the queue behind it."""

import os
import queue
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
from onnx import TensorProto, helper

from arenascope_app.monitor.events import Recorded
from arenascope_app.monitor.ort_profile import read_profile
from arenascope_app.monitor.requests import OpenModel, Run, SessionOptions
from arenascope_app.monitor.snapshot import ONNX_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_app.monitor.worker import Worker
from support.ort_profiles import WIDTH, record

MODELS = Path(__file__).parents[1] / "data" / "models"
ORT = ("--runtime", "onnxruntime", "--option", "intra_op_num_threads=1")
BATCHES = [8, 4000, 4000, 100, 20000, 20000, 20000, 8, 8, 8, 8]
SHAPES = [word for batch in BATCHES for word in ("--shape", f"x_rows={batch}")]
FIGURES = ("arena_bytes", "required_bytes", "retained_bytes")


def test_rows_equal_a_profile_s_to_the_byte(cli, dense, tmp_path):
    profile, history = record(tmp_path, BATCHES), tmp_path / "history.csv"
    answer = cli("run", dense, *ORT, *SHAPES, "--profile", "--json", "--csv", history).json
    expected = [[getattr(row, name) for name in FIGURES] for row in read_profile(profile).history]
    assert [[row[name] for name in FIGURES] for row in answer["snapshots"]] == expected
    whose = [answer[key] for key in ("runtime", "basis", "provider", "verdict")]
    assert whose == ["ONNX Runtime", "measured", "CPUExecutionProvider", "no-leak"]
    nodes = {node["name"]: node["output_bytes"] for node in answer["largest_nodes"]}
    assert (nodes["dense0"], nodes["double"]) == (8 * WIDTH * 4, 16 * WIDTH * 4)
    assert all(row["host_bytes"] for row in answer["snapshots"])
    assert cli("analyze", history, "--json").json["snapshots"] == answer["snapshots"]
    assert cli("compare", history, profile, "--json").json["summary"]["arena_bytes"]["change"] == 0


def test_the_oldest_release_has_counters_and_a_verdict(cli, dense, oldest):
    result = cli("run", dense, *ORT, "--python", oldest, "--shape", "x_rows=4000", "--repeat", 8, "--profile")
    assert "1.23.2, CPU, intra_op_num_threads=1, measured" in result.out
    assert "No leak. The arena" in result.out
    assert "in use." not in result.out
    assert "from 1.28" in result.err


def test_without_counters_the_process_is_shown_and_judged(cli, dense, without_counters):
    answer = cli("run", dense, "--python", without_counters, "--soak", 40, "--json").json
    assert {row["arena_bytes"] for row in answer["snapshots"]} == {None}
    assert all(row["host_bytes"] for row in answer["snapshots"])
    assert answer["verdict"] == "no-leak"
    assert "1.20.0 has no arena counters" in answer["summary"]


def test_weights_that_only_folding_makes_are_counted(cli, tmp_path):
    nodes = [helper.make_node("ConstantOfShape", ["size"], ["w"]), helper.make_node("Add", ["x", "w"], ["y"])]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 100_000]) for name in "xy")
    graph = helper.make_graph(
        nodes, "g", [x], [y], [onnx.numpy_helper.from_array(np.array([100_000]), "size")]
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9),
        tmp_path / "m.onnx",
    )
    load = cli("run", tmp_path / "m.onnx", *ORT, "--json").json["snapshots"][0]
    assert load["constant_bytes"] + load["peak_in_use_bytes"] == pytest.approx(400_000, abs=4096)


def test_a_run_over_the_limit_fails_and_the_next_has_a_new_session(cli, dense):
    shapes = ("--shape", "x_rows=20000", "--shape", "x_rows=8")
    result = cli("run", dense, *ORT, *shapes, "--memory-limit", "8MiB", "--csv", "-")
    assert (result.status, result.column("event")) == (3, ["load", "failed", "load", "run"])
    assert "the limit is 8 MiB" in result.column("message")[1]


def test_a_run_that_hangs_fails_and_the_queue_goes_on(cli, endless):
    values = ("--value", "trips=5000", "--value", "factor=1", "--option", "timeout_seconds=2")
    result = cli("run", endless, *ORT, *values, "--shape", "n=8000000", "--shape", "n=1", "--csv", "-")
    assert (result.status, result.column("event")) == (3, ["load", "failed", "load", "run"])
    assert "had not finished after 2 s" in result.column("message")[1]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
def test_ctrl_c_in_mid_run_leaves_no_process(endless):
    values = ("--value", f"trips={2**62}", "--value", "factor=1")
    command = [sys.executable, "-m", "arenascope_app", "run", endless, *ORT, *values, "--csv", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        assert any(line.startswith("load") for line in program.stdout)
        (child,) = psutil.Process(program.pid).children()
        program.send_signal(signal.SIGINT)
        assert program.wait(60) == 130
    assert not child.is_running()


def test_text_inputs_take_the_values_that_are_given(cli, tmp_path):
    nodes = [
        helper.make_node("Cast", ["words"], ["counts"], to=TensorProto.INT64),
        helper.make_node("ConstantOfShape", ["counts"], ["y"]),
    ]
    words = helper.make_tensor_value_info("words", TensorProto.STRING, [2])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, None])
    graph, path = helper.make_graph(nodes, "g", [words], [y]), tmp_path / "m.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    np.save(tmp_path / "bytes.npy", np.array([b"1000", b"250"]))
    for value in ('"500"', '["125", "2000"]', tmp_path / "bytes.npy"):
        row = cli("run", path, *ORT, "--value", f"words={value}", "--json").json["snapshots"][1]
        assert row["required_bytes"] == pytest.approx(250_000 * 4, rel=0.05)


def test_inputs_beyond_the_host_are_refused_and_the_session_stays(cli, dense):
    result = cli("run", dense, *ORT, "--shape", f"x_rows={10**12}", "--shape", "x_rows=8", "--csv", "-")
    assert result.column("event") == ["load", "failed", "run"]
    assert result.column("message")[1].startswith("Out of host memory")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
def test_after_a_crash_the_repeats_go_on_in_a_new_child(dense):
    def crash_once(snapshot):
        if (snapshot.session, snapshot.run) == (1, 1):
            (child,) = (each for each in psutil.Process().children() if "ort_child" in str(each.cmdline()))
            child.send_signal(signal.SIGSEGV)

    events = queue.SimpleQueue()
    with Worker(events.put, [crash_once]) as worker:
        worker.submit(OpenModel(dense, SessionOptions(Target(runtime=ONNX_RUNTIME))))
        worker.submit(Run(repeats=4))
        assert worker.wait(120)
    seen = [events.get() for _ in range(events.qsize())]
    rows = [event.snapshot for event in seen if isinstance(event, Recorded)]
    assert [row.event for row in rows] == ["load", "run", "failed", "load", "run", "run"]
    assert "SIGSEGV" in rows[2].message


def test_a_model_of_strings_and_classical_operators_runs(cli, tmp_path):
    encoder = helper.make_node(
        "LabelEncoder", ["words"], ["ids"], domain="ai.onnx.ml", keys_strings=["fox"], values_floats=[1.0]
    )
    zipper = helper.make_node("ZipMap", ["ids"], ["maps"], domain="ai.onnx.ml", classlabels_int64s=[0, 1])
    scores = helper.make_map_type_proto(
        TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    )
    graph = helper.make_graph(
        [encoder, zipper],
        "g",
        [helper.make_tensor_value_info("words", TensorProto.STRING, [None, 2])],
        [helper.make_value_info("maps", helper.make_sequence_type_proto(scores))],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), tmp_path / "m.onnx")
    shapes = ("--shape", "words:1000x2", "--shape", "words:3x3", "--shape", "words_dim0=0")
    result = cli("run", tmp_path / "m.onnx", *ORT, *shapes, "--csv", "-")
    assert result.column("event")[:3] == ["load", "run", "failed"]
    assert result.column("shapes")[1] == "words_dim0=1000"
    assert int(result.column("required_bytes")[1]) >= 1000 * 2 * 4
    assert "[3, 3] does not fit" in result.err


def test_a_loop_is_profiled_only_on_request(cli, endless):
    flags = (*ORT, "--value", "trips=3", "--value", "factor=2", "--csv")
    plain = cli("run", endless, *flags, "-")
    assert plain.column("required_bytes") == ["", ""]
    assert "only with --profile" in plain.column("message")[1]
    assert cli("run", endless, *flags[:-1], "--profile", "--json").json["snapshots"][1]["required_bytes"]


def test_an_ort_file_runs(cli):
    result = cli("run", MODELS / "linear.ort", *ORT, "--shape", "batch=4", "--csv", "-")
    assert (result.status, result.column("shapes")) == (0, ["", "batch=4"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["lfs-pointer.onnx", *ORT], "git lfs pull"),
        (["unknown-operators.onnx", *ORT], "cannot open unknown-operators.onnx"),
        (["long-sum.onnx", "--option", "enable_mem_patern=0"], "Did you mean enable_mem_pattern?"),
        (["long-sum.onnx", "--option", "enable_mem_pattern=maybe"], "true or false"),
        (["long-sum.onnx", "--option", "initial_chunk_size_bytes=4294967296"], "to 2,147,483,647"),
        (["long-sum.onnx", "--runtime", "arenascope", "--provider", "cuda"], "is for --runtime onnxruntime"),
        (["long-sum.onnx", *ORT, "--adapter", "0"], "use --provider"),
    ],
)
def test_mistakes_are_named(cli, arguments, words):
    result = cli("run", MODELS / arguments[0], *arguments[1:])
    assert result.status == 2
    assert words in result.err


def test_providers_are_listed(cli, bare):
    assert "--provider cpu" in cli("adapters").out
    listed = cli("adapters", "--runtime", "onnxruntime", "--json").json
    assert [each["name"] for each in listed if each["default"]] == ["CPUExecutionProvider"]
    result = cli("adapters", "--python", bare)
    assert result.status == 2
    assert "pip install onnxruntime" in result.err
