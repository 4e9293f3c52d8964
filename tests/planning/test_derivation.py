"""A trace gives what the computation would, or nothing. The validation compares each derived plan too."""

import random
from dataclasses import dataclass

import numpy as np
import pytest

import arenascope
from arenascope.ir.symbolic import UntraceableError, preferences, replayed, traced
from arenascope.planning import lowering
from arenascope_resources import ATTENTION
from support.generating import TINY
from support.oracle import expected


@dataclass(frozen=True)
class Pair:
    left: object
    right: object


COMPUTATIONS = {
    "arithmetic": lambda a, b: (a * b - 3, -(a // 4), divmod(7 * b, 3), a**2 << 1, (a + 0.5) / 2),
    "decisions": lambda a, b: [max(a, b), a if a % 2 else -b, sorted((a, b, 5)), 3 in (a, b)],
    "objects": lambda a, b: {"pair": Pair(Pair(a, "x"), (b, None)), "fixed": Pair(1, 2)},
    "taken for an index": lambda a, b: ("abcdefghij"[a], len(range(b)), [0] * a),
    "hashed": lambda a, b: (a in {1, 2, 3}, len({a, b})),
    "through numpy": lambda a, b: (int(np.prod([a, 2])), int(np.zeros(b).size), int(np.int64(2) * a)),
    "formatted": lambda a, b: f"{a} {b!r}",
    "asked for its type": lambda a, b: (isinstance(a, int), isinstance(a * 0.5, float)),
    "replayed": lambda a, b: replayed(lambda n, pair: (int(np.arange(n).sum()), pair.left), a, Pair(b, 0)),
}


@pytest.mark.parametrize("name", COMPUTATIONS)
def test_a_trace_is_right_or_silent(name):
    compute, dice = COMPUTATIONS[name], random.Random(0)
    for _ in range(10):
        first = dice.randrange(10), dice.randrange(10)
        repeat = traced(compute, first)
        again = traced(repeat, first)
        assert repeat(*first) == compute(*first)
        for other in np.ndindex(10, 10):
            assert repeat(*other) in (None, compute(*other))
            assert again(*other) in (None, compute(*other))


def test_arithmetic_holds_for_all_sizes_and_a_decision_for_its_side():
    repeat = traced(lambda n: n * 2 if n > 4 else 0, [9])
    assert [repeat(n) for n in (4, 5, 10**30)] == [None, 10, 2 * 10**30]


@pytest.mark.parametrize(("steady", "wanted"), [(False, None), (True, 2)])
def test_only_a_steady_trace_keeps_a_preference(steady, wanted):
    def compute(n):
        with preferences():
            return n if n > 4 else -n

    assert traced(compute, [9], steady=steady)(2) == wanted


def test_a_closure_is_refused():
    with pytest.raises(UntraceableError):
        traced(lambda n: [lambda: n], [3])


@pytest.mark.parametrize(
    ("path", "dimension"),
    [
        (ATTENTION, "length"),
        (TINY["gpt2"], "sequence_length"),
        (TINY["t5"].with_name("encoder_model.onnx"), "encoder_sequence_length"),
    ],
    ids=["attention", "gpt2", "t5"],
)
def test_a_stream_of_new_lengths_is_not_planned_anew(path, dimension, monkeypatch):
    monkeypatch.setenv("ARENASCOPE_VALIDATION", "0")  # which plans each anew, to compare
    model, lengths = arenascope.load(path), random.Random(0).sample(range(20, 62), 40)
    fresh = {n: arenascope.load(path).plan({dimension: n}).tensors for n in lengths[::8]}
    lowered, lower = [], lowering.Lowering.run
    monkeypatch.setattr(lowering.Lowering, "run", lambda *given: lowered.append(1) or lower(*given))
    with arenascope.Session(model) as session:
        for length in lengths:
            feeds = model.make_inputs({dimension: length})
            got = next(iter(session.run(feeds).values()))
            np.testing.assert_allclose(
                got, next(iter(expected(path.read_bytes(), feeds).values())), atol=2e-3
            )
            assert fresh.get(length, session.last_plan.tensors) == session.last_plan.tensors
    assert len(lowered) < len(lengths) // 2
