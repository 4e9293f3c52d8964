import json
from itertools import pairwise

import pytest

import arenascope
from arenascope_app.analysis.trace import chrome_trace
from support import growing_models


@pytest.fixture
def plan():
    return arenascope.load(growing_models.encoder()).plan({"batch": 2, "length": 200})


def test_steps_lie_end_to_end_under_their_live_bytes(plan):
    times = [0.1 * index for index in range(len(plan.steps))]
    events = json.loads(chrome_trace(plan, times, title="模型"))["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["dur"] for event in slices] == pytest.approx([1000 * ms for ms in times])
    assert all(b["ts"] == pytest.approx(a["ts"] + a["dur"]) for a, b in pairwise(slices))
    assert "score" in {event["name"] for event in slices}
    counted = [event["args"]["live_bytes"] for event in events if event["ph"] == "C"]
    assert counted == [*plan.live_bytes, 0]
    assert events[0]["args"]["name"] == "模型"


def test_times_of_another_plan_are_refused(plan):
    with pytest.raises(ValueError, match="1 times"):
        chrome_trace(plan, [1.0])
