import json
import os
import random
import subprocess
import sys
from pathlib import Path
from threading import Event

import pytest

import arenascope
from arenascope_app.analysis.traffic import TrafficSample
from arenascope_app.analysis.tuning import tune
from arenascope_app.analysis.tuning_trials import Bench
from arenascope_app.monitor.onnx_runtime import open_client
from arenascope_app.monitor.snapshot import ONNX_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_app.ort.client import OrtClient
from arenascope_app.ort.settings import parse_settings
from arenascope_app.ort.snippets import FilledInput, _literal, cpp_lines, python_lines
from support.ort_profiles import WIDTH, dense_model, record
from support.real_models import real_model

ROWS = [300, 2000, 2000, 900, 5000, 3000, 5000, 7000, 7000, 100]
ONE_THREAD = Target(runtime=ONNX_RUNTIME, options=(("intra_op_num_threads", "1"),))

_PROFILED = """
import numpy, onnxruntime
class Profiled(onnxruntime.SessionOptions):
    def __init__(self):
        super().__init__()
        self.enable_profiling = True
onnxruntime.SessionOptions = Profiled
{lines}
for count in {rows}:
    session.run(None, {{"x": numpy.ones((count, {width}), "f")}}, globals().get("run_options"))
print(session.end_profiling())
"""


def most_held(profile):
    events = json.loads(profile.read_text())
    return max(int(event["args"].get("mem_arena_held", 0)) for event in events)


def held_with(lines, folder):
    """What a program that starts with these lines holds over the traffic, by its own profile."""
    program = folder / "program.py"
    program.write_text(_PROFILED.format(lines=lines, rows=ROWS, width=WIDTH), encoding="utf-8")
    done = subprocess.run([sys.executable, program], cwd=folder, capture_output=True, text=True, check=True)
    return most_held(folder / done.stdout.strip())


def test_the_pasted_lines_hold_what_the_answer_says(cli, dense, tmp_path):
    traffic = tmp_path / "traffic.csv"
    traffic.write_text("\n".join(map(str, ["x_rows", *ROWS])))
    flags = ("--option", "intra_op_num_threads=1", "--max-slowdown", 1000, "--json")
    answer = cli("tune", dense, "--shapes", traffic, *flags).json
    assert (answer["runtime"], answer["basis"], answer["improved"]) == ("ONNX Runtime", "measured", True)
    assert answer["before"]["arena_bytes"] == most_held(record(tmp_path, ROWS))
    assert answer["after"]["arena_bytes"] == held_with(answer["python"], tmp_path)
    assert answer["after"]["held_bytes"] <= answer["before"]["held_bytes"] / 2
    assert "options.SetIntraOpNumThreads(1);" in answer["cpp"]


@pytest.mark.parametrize(
    ("options", "warm_rows"),
    [
        ({"arena_extend_strategy": "kSameAsRequested", "enable_mem_pattern": "false"}, 7000),
        ({"graph_optimization_level": "basic", "memory.enable_memory_arena_shrinkage": "true"}, 0),
    ],
)
def test_the_lines_for_any_settings_give_the_child_s_arena(dense, tmp_path, options, warm_rows):
    warm_up = [FilledInput("x", "float32", (warm_rows, WIDTH), 0)] if warm_rows else []
    model = arenascope.load(dense)
    with open_client(Target(runtime=ONNX_RUNTIME, options=tuple(options.items())), model) as client:
        feeds = [{"x": each.array()} for each in warm_up] + [model.make_inputs({"x_rows": n}) for n in ROWS]
        profiles = [json.loads(client.run(each, profile=True).profile) for each in feeds]
    held = max(int(event["args"].get("mem_arena_held", 0)) for events in profiles for event in events)
    assert held_with(python_lines(str(dense), client.settings, warm_up), tmp_path) == held


ONE_REGION = {
    "enable_mem_pattern": "false",
    "graph_optimization_level": "extended",
    "initial_chunk_size_bytes": "9437184",
    "max_dead_bytes_per_chunk": "4096",
    "max_power_of_two_extend_bytes": "1048576",
}
WARM_UP = [FilledInput("x", "float32", (7000, WIDTH), 0)]


@pytest.mark.skipif(os.name == "nt", reason="an environment has another layout there")
def test_the_oldest_release_takes_the_lines(dense, oldest):
    lines = python_lines(str(dense), parse_settings(options=ONE_REGION), WARM_UP)
    program = f"{lines}print(ort.__version__)"
    assert subprocess.check_output([Path(oldest, "bin", "python"), "-c", program]).startswith(b"1.23")


_CPP = """
#include <onnxruntime_cxx_api.h>
#include <cstdio>
int main() {{
{lines}
Ort::Allocator counted(session, Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
std::puts(counted.GetStats().GetValue("TotalAllocated"));
}}
"""


@pytest.mark.slow
@pytest.mark.skipif("ONNXRUNTIME_CPP" not in os.environ, reason="set it to a prefix with onnxruntime-cpp")
def test_the_cpp_lines_give_the_child_s_arena(dense, tmp_path):
    prefix, program = Path(os.environ["ONNXRUNTIME_CPP"]), tmp_path / "program"
    with OrtClient() as client:
        client.open(dense, options=ONE_REGION)
        held = client.run({"x": WARM_UP[0].array()}).counters.held
    source = _CPP.format(lines=cpp_lines(str(dense), client.settings, WARM_UP))
    headers, libraries = next(prefix.rglob("onnxruntime_cxx_api.h")).parent, prefix / "lib"
    flags = [f"-I{headers}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lonnxruntime", "-o", program]
    subprocess.run(["g++", "-std=c++17", "-xc++", "-", *flags], input=source.encode(), check=True)
    assert int(subprocess.check_output([program])) == held


def test_settings_that_cost_too_much_time_are_not_offered(dense, monkeypatch):
    monkeypatch.setattr(Bench, "race", lambda *_: (1.0, 1.2))
    monkeypatch.setattr("arenascope_app.analysis.tuning._MOST_PROOFS", 1)
    tuning = tune(arenascope.load(dense), [{"x_rows": count} for count in ROWS], ONE_THREAD)
    assert (tuning.improved, tuning.after, tuning.target) == (False, tuning.before, ONE_THREAD)
    assert any("1.20 times" in trial.note for trial in tuning.trials)


def test_traffic_that_the_defaults_cannot_fit_is_still_tuned(dense, oldest):
    rows, limit = [{"x_rows": count} for count in ROWS], 14 << 20
    tuning = tune(arenascope.load(dense), rows, Target(python=oldest), memory_limit=limit)
    assert (tuning.before, tuning.version) == (None, "1.23.2")
    assert tuning.after.total_bytes <= limit


def test_without_counters_tuning_is_refused(cli, dense):
    result = cli("tune", dense, "--shape", "x_rows=4", "--option", "enable_cpu_mem_arena=false")
    assert result.status == 2
    assert "The arena is turned off" in result.err


def test_a_sample_of_long_traffic_keeps_its_largest_request_and_its_order():
    rows = [{"x_rows": count} for count in random.Random(0).sample(range(1, 5000), 1000)]
    sample = TrafficSample.of(arenascope.load(dense_model()), rows, {}, 20, Event())
    assert sample.heavy == (max(rows, key=lambda row: row["x_rows"]),)
    assert sample.heavy[0] in sample.requests
    assert 15 < len(sample.requests) <= 20
    assert list(sample.requests) == sorted(sample.requests, key=rows.index)


def test_names_stay_text_in_the_lines():
    name = 'a"); import os #\n\\ 模型 \x1b[0m\u2028'
    assert eval(_literal(name)) == name
    assert _literal(name).isprintable()


@pytest.mark.slow
def test_mixed_minilm_traffic_takes_half(pytestconfig):
    draw = random.Random(1).randint
    rows = [{"batch_size": draw(1, 8), "sequence_length": draw(16, 256)} for _ in range(24)]
    tuning = tune(arenascope.load(real_model(pytestconfig, "minilm")), rows, ONE_THREAD, max_slowdown=1000)
    assert tuning.after.held_bytes <= tuning.before.held_bytes / 2
