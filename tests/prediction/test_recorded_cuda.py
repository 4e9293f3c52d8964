"""The CUDA provider's arena, from requests and counters that were recorded on an H200 with version 1.32."""

import json
from pathlib import Path
from types import SimpleNamespace

from arenascope_app.prediction.arena import ArenaRules
from arenascope_app.prediction.records import Node, Request, Result, Trace, TracedRun
from arenascope_app.prediction.replay import Habits, Replay, patterned_slots
from arenascope_app.prediction.script import Sample, Script

RECORDED = json.loads((Path(__file__).parents[1] / "data/cuda-lstm-allocations.json").read_text())


def traced(run):
    nodes = (
        Node("", operator, (), tuple(Result(bits, tuple(shape)) for bits, shape in outputs))
        for operator, outputs in run["nodes"]
    )
    return TracedRun(tuple(nodes), tuple(Request(*each) for each in run["requests"]))


def test_the_requests_of_a_large_run_give_the_real_counters():
    trace = Trace(
        tuple(Request(*each) for each in RECORDED["loading"]), tuple(map(traced, RECORDED["small"]))
    )
    plan = SimpleNamespace(value_shapes={}, input_shapes={}, required_bytes=0)
    run = Script([Sample(plan, traced(RECORDED["large"]))], patterned_slots(*trace.runs)).at(plan)
    replay, most = Replay(Habits.of(ArenaRules(), trace)), 0
    for counters in RECORDED["counters"]:
        figures = replay.run(run)
        most = max(most, figures.most_in_use_bytes)
        assert [figures.held_bytes, most] == counters
