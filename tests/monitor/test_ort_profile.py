import json
import random
from pathlib import Path

import pytest

from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.files import open_history
from arenascope_app.monitor.snapshot_csv import export_csv
from arenascope_app.monitor.spec import parse_spec
from arenascope_app.monitor.verdict import Judge
from support.ort_profiles import WIDTH, record

SAMPLES = Path(__file__).parents[1] / "data" / "ort"
MIB = 1 << 20
SIZES = [900, 2500, 300, 1600]
TRAFFIC = {
    "one shape": [900] * 12,
    "cycle": SIZES * 6,
    "mixed": random.Random(0).choices(SIZES, k=40),
    "never repeated": [3000, *random.Random(1).sample(range(100, 3000), 40)],
    "blocks": [size for size in sorted(SIZES) for _ in range(6)],
}


def verdict_of(path):
    return Judge(open_history(path).history).verdict()


def rewritten(tmp_path, name, change):
    path = tmp_path / name
    path.write_text(json.dumps(change(json.loads((SAMPLES / name).read_text()))))
    return path


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        ("ort-settles.json", "no-leak", "grew once, at run 2"),
        ("ort-growing-shapes.json", "no-leak", "at runs 3, 4, 5 and 6"),
        ("ort-leaks.json", "leak", "2 MiB a run"),
        ("profile-shrinkage.json", "no-leak", "grew once, at run 2"),
        ("profile-busy-server-leaks.json", "leak", "128 KiB a run"),
        ("profile-cuda-settles.json", "no-leak", "holds 15 MiB"),
        ("profile-cuda-graph.json", "no-leak", "Only 3 of the 26 runs have figures"),
    ],
)
def test_samples_give_their_verdicts_also_after_an_export(tmp_path, name, answer, words):
    verdict = verdict_of(SAMPLES / name)
    assert (verdict.verdict, verdict.runtime) == (answer, "ONNX Runtime")
    assert words in verdict.summary
    export_csv(open_history(SAMPLES / name).history, tmp_path / "exported.csv")
    assert verdict_of(tmp_path / "exported.csv") == verdict


@pytest.mark.parametrize("number", ["nan", "inf", "-inf"])
def test_a_number_that_json_lacks_is_no_matter_where_it_is_not_read(tmp_path, number):
    path = rewritten(tmp_path, "ort-leaks.json", lambda events: [{"x": float(number), **e} for e in events])
    assert verdict_of(path) == verdict_of(SAMPLES / "ort-leaks.json")


def test_a_profile_gives_a_timeline_and_its_largest_nodes():
    recording = open_history(SAMPLES / "ort-settles.json")
    assert (recording.history.column("arena_bytes") / MIB).tolist() == [0.5, 4.5, *[8.5] * 7]
    first = recording.history[1]
    assert (first.shapes, first.retained_bytes, first.wall_ms) == ("dense0:2048x256", MIB // 2, 13.664)
    assert {node.name: node.grew_bytes for node in recording.nodes} == {
        "dense0": 2 * MIB,
        "act0": 0,
        "dense1": 2 * MIB,
        "act1": 0,
    }


@pytest.mark.parametrize("batches", TRAFFIC.values(), ids=TRAFFIC)
@pytest.mark.parametrize(
    ("caller", "answer"),
    [({}, "no-leak"), ({"keep_last": 1}, "no-leak"), ({"keep_every": 1}, "leak")],
    ids=["drops outputs", "holds the last", "keeps all"],
)
def test_real_profiles(tmp_path, batches, caller, answer):
    path = record(tmp_path, batches, **caller)
    assert verdict_of(path).verdict == answer
    recording = open_history(path)
    assert [parse_spec(row.shapes) for row in recording.history][1:] == [
        {"dense0": (n, WIDTH)} for n in batches
    ]
    assert recording.nodes[0].output_bytes == 2 * max(batches) * WIDTH * 4


def test_keeping_only_some_outputs_is_a_leak_too(tmp_path):
    assert verdict_of(record(tmp_path, SIZES * 8, keep_every=3)).verdict == "leak"


def test_a_bounded_queue_of_outputs_is_no_leak(tmp_path):
    assert verdict_of(record(tmp_path, SIZES * 8, keep_last=6)).verdict == "no-leak"


def test_shapes_that_only_grow_are_undecided(tmp_path):
    verdict = verdict_of(record(tmp_path, [256, 512, 1024, 2048, 4096], keep_last=1))
    assert verdict.verdict == "undecided"
    assert "same shapes" in verdict.advice


def test_a_profile_without_memory_fields_says_so(tmp_path):
    def as_older_versions_write(events):
        return [
            {**e, "args": {k: v for k, v in e["args"].items() if not k.startswith("mem_")}} for e in events
        ]

    old = rewritten(tmp_path, "ort-leaks.json", as_older_versions_write)
    for path in (old, record(tmp_path, [4] * 12, enable_cpu_mem_arena=False)):
        recording = open_history(path)
        assert "mem_" in recording.notes[0]
        assert [row.arena_bytes for row in recording.history] == [None] * 12
        assert recording.nodes[0].output_bytes
        assert verdict_of(path).verdict == "undecided"


def test_a_truncated_profile_keeps_its_finished_runs(tmp_path):
    text = (SAMPLES / "ort-leaks.json").read_text()
    whole = list(open_history(SAMPLES / "ort-leaks.json").history)
    path = tmp_path / "ort-leaks.json"
    for length in range(4000, len(text) - 200, 1777):
        path.write_text(text[:length])
        finished = text[:length].count('"model_run","args" : {}}')
        recording = open_history(path)
        assert list(recording.history) == whole[: finished + 1]
        assert "truncated" in recording.notes[0]


def test_the_order_of_events_and_a_trace_viewer_s_wrapping_do_not_matter(tmp_path):
    path = rewritten(tmp_path, "ort-leaks.json", lambda events: {"traceEvents": events[::-1]})
    assert list(open_history(path).history) == list(open_history(SAMPLES / "ort-leaks.json").history)


def test_only_the_largest_arena_of_several_providers_is_followed(tmp_path):
    def with_a_small_arena(events):
        for event in events:
            if event["name"].startswith("dense0"):
                event["args"] |= {
                    "provider": "Other",
                    "mem_arena_held": "1024",
                    "mem_bytes_requested_in_use": "0",
                }
        return events

    path = rewritten(tmp_path, "ort-leaks.json", with_a_small_arena)
    assert "CPUExecutionProvider" in open_history(path).notes[0]
    assert verdict_of(path).verdict == "leak"


def test_a_profile_is_headed_by_the_gpu_provider_even_if_only_a_cpu_node_has_figures(tmp_path):
    def with_cpu_figures(events):
        for event in events:
            if event["args"].get("provider") == "CPUExecutionProvider":
                event["args"] |= {"mem_arena_held": "1048576", "mem_bytes_in_use": "256"}
        return events

    name = "profile-cuda-cpu-first.json"
    for path in (SAMPLES / name, rewritten(tmp_path, name, with_cpu_figures)):
        opened = open_history(path)
        assert opened.history[-1].adapter == "CUDAExecutionProvider"
        assert "5 of 6 nodes" in opened.notes[-1]
        assert verdict_of(path).verdict == "undecided"


def test_a_profile_that_hit_the_event_cap_says_so(tmp_path):
    def capped(events):
        return [*events[:-4], {"cat": "Session", "ph": "i", "name": "profile_truncated", "args": {}}]

    path = rewritten(tmp_path, "ort-leaks.json", capped)
    assert "limit of events" in open_history(path).notes[0]
    assert (open_history(path).history[-1].run, verdict_of(path).verdict) == (11, "leak")


def test_runs_without_figures_are_no_evidence(tmp_path):
    def with_later_nodes_lost(events):
        return [e for i, e in enumerate(events) if i < 45 or e["cat"] != "Node"]

    verdict = verdict_of(rewritten(tmp_path, "profile-shrinkage.json", with_later_nodes_lost))
    assert verdict.verdict == "undecided"
    assert "of the 24 runs have figures" in verdict.summary


def test_an_old_version_s_stray_comma_is_named():
    with pytest.raises(FileError, match="line 4: a list of shapes has a stray comma"):
        open_history(SAMPLES / "profile-stray-comma.json")


def test_overlapping_runs_keep_their_figures_and_count_their_callers(tmp_path):
    def on_threads(events):
        thread = 0
        for event in events:
            event["tid"] = thread
            if event["name"] == "model_run":
                event["dur"], thread = 10**9, thread + 1
        return events

    path = rewritten(tmp_path, "ort-leaks.json", on_threads)
    last = open_history(path).history[-1]
    assert (last.required_bytes, last.callers) == (28.5 * MIB, 12)
    assert verdict_of(path).verdict != "leak"  # each caller holds one output


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty.*end_profiling"),
        ("[]", "no finished run"),
        ('{"name": "package"}', "not an ONNX Runtime profile"),
        ('[{"name": "model_run", "ts": "soon", "dur": 1}]', "line 1: an event has no number for ts"),
        ('[\n{"a": oops},\n{"name": "model_run"}, {"name": "model_run"}]', "line 2: this is not valid JSON"),
        ("[" * 100_000, "no finished run"),
    ],
    ids=range(6),
)
def test_other_json_is_refused_with_the_cause(tmp_path, text, words):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(FileError, match=words):
        open_history(tmp_path / "other.json")
