"""Runs that leave their state on the device, against ONNX Runtime with the state passed by hand."""

import numpy as np
import pytest

import arenascope
from support import oracle
from support.generating import TINY
from support.oracle import normal
from support.text_models import build

MIB = 1 << 20

# The state is read again after its successor has been made, and a second one takes its place.
STREAMING = """
stream (float[B, 4] x, float[B, 4] state, float[B, 4] h)
=> (float[B, 4] y, float[B, 4] stateN, float[B, 4] hn) {
    mixed = MatMul(state, w)
    stateN = Add(mixed, x)
    hn = Identity(state)
    both = Add(state, h)
    y = Mul(both, stateN)
}"""
GROWING = """
grow (float[1, N, 3] x, float[1, T, 3] memo) => (float[1, 1, 3] y, float[1, U, 3] longer) {
    other = Concat<axis = 1>(memo, x, x)
    twice = Add(x, x)
    longer = Concat<axis = 1>(memo, twice)
    a = ReduceSum(other, one)
    b = ReduceSum(longer, one)
    y = Mul(a, b)
}"""
WINDOW = """
slide (float[1, 3] x, float[4, 3] old_context) => (float[5, 3] y, float[4, 3] new_context) {
    y = Concat<axis = 0>(old_context, x)
    new_context = Slice(y, one, five)
}"""
CONSTANTS = {"w": normal(4, 4), "one": np.array([1]), "five": np.array([5])}


def expected(data, feeds):
    return list(oracle.expected(data, feeds).values())


def follow(data, model, session, steps, states):
    """Runs both, and compares all that comes back."""
    names = [output.name for output in model.base.outputs]
    for at, feeds in enumerate(steps):
        outputs = session.run(feeds | states if at == 0 else feeds)
        wanted = dict(zip(names, expected(data, feeds | states), strict=True))
        states = {state: wanted.pop(output) for state, output in model.state.items()}
        assert outputs.keys() == wanted.keys()
        for name, value in wanted.items():
            np.testing.assert_allclose(outputs[name], value, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("text", "given", "x", "states"),
    [
        (STREAMING, None, (2, 4), {"state": (2, 4), "h": (2, 4)}),
        (GROWING, {"memo": "longer"}, (1, 2, 3), {"memo": (1, 3, 3)}),
        (WINDOW, None, (1, 3), {"old_context": (4, 3)}),
    ],
    ids=["streaming", "growing", "window"],
)
def test_states_go_on(text, given, x, states, optimize):
    data = build(text, **CONSTANTS)
    model = arenascope.load(data).keeping_state(given, 80)
    assert model.state.keys() == states.keys()
    with arenascope.Session(model, optimize=optimize) as session:
        steps = [{"x": normal(*x, seed=seed)} for seed in range(5)]
        for seed in (7, 8):  # states among the feeds begin anew
            follow(data, model, session, steps, {n: normal(*shape, seed=seed) for n, shape in states.items()})
        info, plan = session.info(), model.plan({"x": x, **states}, optimize=optimize)
    assert (info.cache_bytes, info.arena_bytes) == (plan.cache_bytes, plan.arena_bytes)


@pytest.mark.parametrize("name", ["llama", "genai"])
def test_a_decoder_with_masks_of_the_callers_own(name):
    model = arenascope.load(TINY[name]).keeping_state(capacity=12)
    steps, past = [], 0
    for count in (5, 1, 1):
        sizes = {"batch_size": 2, "sequence_length": count, "past_sequence_length": past}
        steps.append(model.make_inputs(sizes, past))
        if name == "genai":  # one conversation is shorter, with padding on its right
            steps[-1]["attention_mask"][1, -2:] = 0
        past += count
    states = {state: steps[0][state] for state in model.state}
    steps = [{n: x for n, x in feeds.items() if n not in states} for feeds in steps]
    with arenascope.Session(model) as session:
        if name == "genai":  # ONNX Runtime leaves the padded positions' logits undefined
            session.run(steps[0])
            given = dict(
                zip(model.state, expected(TINY[name].read_bytes(), steps[0] | states)[1:], strict=True)
            )
            got = session.run(steps[1])["logits"]
            np.testing.assert_allclose(got, expected(TINY[name].read_bytes(), steps[1] | given)[0], atol=2e-3)
        else:
            follow(TINY[name].read_bytes(), model, session, steps, states)
        assert session.info().cache_bytes == 2 * 12 * 512


def test_a_state_starts_as_zeros_after_trim_and_a_new_conversation():
    data, x = build(STREAMING, **CONSTANTS), {"x": normal(2, 4)}
    first = expected(data, x | dict.fromkeys(("state", "h"), np.zeros((2, 4), np.float32)))[0]
    with arenascope.Session(arenascope.load(data).keeping_state()) as session:
        for begin in (lambda: None, session.new_conversation, session.trim):
            begin()
            assert session.info().cache_bytes == 0
            np.testing.assert_array_equal(session.run(x)["y"], first)
            assert session.run(x)["y"].any()


def test_a_full_cache_is_refused_and_loses_nothing():
    data = build(GROWING, **CONSTANTS)
    model = arenascope.load(data).keeping_state({"memo": "longer"}, 70)
    start, x = normal(1, 60, 3), normal(1, 8, 3)
    with arenascope.Session(model) as session:
        session.run({"x": x, "memo": start})
        with pytest.raises(arenascope.InputError, match="76 positions, and the cache has room for 70"):
            session.run({"x": x})
        wanted = expected(data, {"x": x[:, :2], "memo": np.concatenate([start, 2 * x], 1)})[0]
        np.testing.assert_allclose(session.run({"x": x[:, :2]})["y"], wanted, rtol=1e-4)


def test_a_state_outlasts_the_arenas_growth():
    text = """
    g (float[N] x, float[1] state) => (float[1] y, float[1] state_out) {
        y = Identity(state)
        top = ReduceMax(x)
        state_out = Add(state, top)
    }"""
    with arenascope.Session(arenascope.load(build(text)).keeping_state()) as session:
        seen = [session.run({"x": np.full(size, 2, np.float32)})["y"].item() for size in (1, 600_000, 1)]
        assert (seen, session.info().arena_bytes) == ([0, 2, 4], 4 * MIB)


@pytest.mark.parametrize(
    ("state", "capacity", "message"),
    [
        (None, None, "No state was found"),
        ({"memo": "longer"}, None, "grows with each run"),
        ({"memmo": "longer"}, 9, "Did you mean memo"),
        ({"memo": "longer", "x": "longer"}, 9, "several inputs"),
        ({"memo": "longer"}, 0, "capacity must be"),
    ],
)
def test_pairs_that_cannot_be_kept(state, capacity, message):
    with pytest.raises(arenascope.InputError, match=message):
        arenascope.load(build(GROWING, **CONSTANTS)).keeping_state(state, capacity)


@pytest.mark.parametrize("name", TINY)
def test_every_cache_of_an_export_is_paired(name):
    model = arenascope.load(TINY[name])
    presents = [output.name for output in model.outputs if output.name.startswith("present")]
    assert dict(model.state) == {each.replace("present", "past_key_values"): each for each in presents}
