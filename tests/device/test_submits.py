"""A long dispatch is cut into submits that keep to the pace, whatever its grid."""

import math

import numpy as np
import pytest

from arenascope import Session, load
from arenascope.execution import batches, recording
from arenascope.ir import step
from arenascope.ir.step import MAX_GROUPS, Capabilities, spread
from arenascope.model import sizer_of
from arenascope.planning import Target
from support.oracle import check, normal, single_node
from support.session_models import parsed

GPU = Capabilities(shared_bytes=49_152, max_invocations=1024)
LONG = {
    "convolution": """g (float[2, 256, 1024, 1024] x, float[256, 256, 3, 3] w) => (float[2, 256, ?, ?] y) {
        y = Conv<pads = [1, 1, 1, 1]>(x, w)
    }""",
    "attention": """g (float[32, 32, 4096, 128] q, float[32, 32, 128, 4096] k) => (float[32, 32, ?, ?] y) {
        scores = MatMul(q, k)
        weights = Softmax(scores)
        y = MatMul(weights, q)
    }""",
    "few deep tiles": """g (float[4096, 16384] a, float[16384, 4096] b) => (float[?, ?] y) {
        y = MatMul(a, b)
    }""",
}


def numbers(parts):
    """What `group_index()` gives in each workgroup, by Vulkan's rules for a dispatch with a base."""
    found = []
    for sizes, base, _ in parts:
        assert max(start + size for start, size in zip(base, sizes, strict=True)) <= MAX_GROUPS
        x, y, z = np.indices(sizes).reshape(3, -1) + np.array(base)[:, None]
        found.append((z * sizes[1] + y) * sizes[0] + x)
    return np.sort(np.concatenate(found))


@pytest.mark.parametrize("count", [1, 2, 3, 7, 440])
@pytest.mark.parametrize("groups", [(1000, 1, 1), (7, 100, 1), (3, 5, 41), spread(65_536), spread(1_000_003)])
def test_the_parts_of_a_dispatch_number_each_workgroup_once(groups, count):
    parts = list(batches._parts(groups, 10**6 * count, batches.Pace(10**6, 1)))
    found, total = numbers(parts), math.prod(groups)
    assert np.array_equal(found, np.arange(len(found)))
    assert total <= len(found) < total + 2 * len(parts) + groups[1]
    assert max(math.prod(sizes) for sizes, _, _ in parts) <= max(total / count, 1)


@pytest.mark.parametrize("kind", ["discrete", "integrated"])
@pytest.mark.parametrize("name", LONG)
def test_no_submit_of_a_long_step_exceeds_the_pace(name, kind):
    sizer, pace = sizer_of(load(parsed(LONG[name])), Target()), batches.pace_of(kind)
    (segment,) = sizer.schedule(sizer.resolver.case(None)).segments

    def pack(step, _):
        return [batches.Packed(each.shader, (), each.groups, each.work, b"") for each in step.dispatches(GPU)]

    loads = [
        sum(
            math.prod(each.groups) / math.prod(each.packed.groups) * each.packed.work
            for each in batch.launches
        )
        for batch in batches.batches(segment, pack, pace, 16)
    ]
    assert sum(loads) > 2 * pace.work
    assert max(loads) <= pace.work
    assert len(loads) <= 1.1 * sum(loads) / pace.work + 1


def test_a_large_card_gets_a_step_whole_whose_halves_would_not_fill_it():
    pace = batches.pace_of("discrete")
    assert len(list(batches._parts((2048, 1, 1), pace.work * 3 // 2, pace))) == 1
    assert len(list(batches._parts((8192, 1, 1), pace.work * 3 // 2, pace))) == 2


@pytest.mark.parametrize(
    ("operator", "shapes", "attributes"),
    [
        ("MatMul", [(7, 70, 9), (7, 9, 130)], {}),
        ("Conv", [(3, 5, 41, 37), (6, 5, 3, 3)], {}),
        ("Attention", [(7, 5, 20, 8)] * 3, {"opset": 23}),
        ("Softmax", [(9001, 5)], {}),
        ("ReduceMax", [(9001, 5)], {"opset": 13, "axes": [1]}),
        ("MaxPool", [(3, 5, 41, 37)], {"kernel_shape": [2, 2]}),
        ("Add", [(9001,), (9001,)], {}),
    ],
)
def test_a_grid_of_several_rows_gives_the_same_in_parts(monkeypatch, spy, operator, shapes, attributes):
    monkeypatch.setattr(step, "MAX_GROUPS", 8)
    monkeypatch.setattr(recording, "pace_of", lambda _: batches.Pace(work=20_000, min_groups=1))
    inputs = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    check(*single_node(operator, inputs, **attributes))
    assert spy.calls["vkCmdDispatchBase"] > 3


def test_more_workgroups_than_one_row_holds(spy):
    x = np.arange(MAX_GROUPS * 256 + 1001, dtype=np.int32)
    with Session(parsed("g (int32[n] x) => (int32[n] y) { y = Neg(x) }")) as session:
        assert np.array_equal(session.run({"x": x})["y"], -x)
        work, pace = 16 * x.nbytes, batches.pace_of(session.adapter.kind)
    assert spy.calls["vkCmdDispatch"] + spy.calls["vkCmdDispatchBase"] >= work / pace.work
