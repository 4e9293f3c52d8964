"""A length beyond a table of positions is refused by the plan, also where the positions come from data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import arenascope
from arenascope.kernels.bounds import FOLLOWED, result_bounds
from arenascope.kernels.operations import OPERATIONS
from support import oracle
from support.oracle import normal
from support.text_models import build

ROWS = 40

# Each way to number the tokens, and the longest sequence that it leaves room for.
NUMBERINGS = {
    "tokens that are no padding, as in RoBERTa": (
        "int64[batch, length] input_ids",
        """words = Gather(vocabulary, input_ids)
        padding = Equal(input_ids, one) real = Not(padding) mask = Cast <to = 6> (real)
        counts = CumSum(mask, one) kept = Mul(counts, mask) wide = Cast <to = 7> (kept)
        positions = Add(wide, one) places = Gather(table, positions) y = Add(words, places)""",
        ROWS - 2,
    ),
    "a running sum of the mask": (
        "int64[batch, length] attention_mask",
        """counts = CumSum(attention_mask, one) shifted = Sub(counts, one)
        hidden = Equal(attention_mask, zero) positions = Where(hidden, one, shifted)
        y = Gather(table, positions)""",
        ROWS,
    ),
    "positions into a computed table, as in GPT-J": (
        "int64[batch, length] position_ids",
        "waves = Sin(table) twice = Tile(position_ids, repeats) y = Gather(waves, twice)",
        ROWS,
    ),
}


def numbered(name):
    inputs, nodes, longest = NUMBERINGS[name]
    constants = {"zero": np.int64(0), "one": np.int64(1), "repeats": np.int64([1, 2])}
    text = f"g ({inputs}) => (y) {{ {nodes} }}"
    return build(text, table=normal(ROWS, 4), vocabulary=normal(12, 4), **constants), longest


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", NUMBERINGS)
def test_the_plan_ends_where_onnxruntime_does(name, optimize):
    source, longest = numbered(name)
    model = arenascope.load(source)
    oracle.check(source, model.make_inputs({"batch": 3, "length": longest}), optimize=optimize)
    with pytest.raises(Exception, match="out of data bounds"):
        oracle.expected(source, model.make_inputs({"length": longest + 1}))
    for length in (longest + 1, 10**7):
        with pytest.raises(arenascope.InputError, match=f"length can be at most {longest}:"):
            model.plan({"batch": 1000, "length": length}, optimize=optimize)
    fit = model.fit(2**30, "length", optimize=optimize)
    assert (fit.largest, fit.limited_by) == (longest, "model")


def test_windows_that_an_exporter_spelled_as_a_grid_of_indices():
    text = """g (float[length] x) => (y) {
        starts = Unsqueeze(steps, one) places = Add(starts, steps) y = Gather(x, places)
    }"""
    source = build(text, steps=np.arange(100), one=np.int64([1]))
    model = arenascope.load(source)
    oracle.check(source, model.make_inputs())
    with pytest.raises(arenascope.InputError, match="length must be at least 199:"):
        model.plan({"length": 198})


def test_a_longer_sequence_runs_if_the_users_own_is_padded():
    source, longest = numbered(next(iter(NUMBERINGS)))
    values = {"input_ids": np.int64([[5] * longest + [1] * 9])}
    assert not arenascope.load(source).plan(values=values).partial
    oracle.check(source, values)


@settings(derandomize=True, database=None, max_examples=400, deadline=None)
@given(st.sampled_from(sorted(FOLLOWED)), st.booleans(), st.data())
def test_bounds_are_those_of_the_result(operation, crossed, data):
    count = {"not": 1, "where": 3}.get(operation, 2)
    operands = []
    for position in range(count):
        flag = operation in ("and", "or", "not") or (operation, position) == ("where", 0)
        element = st.integers(0, 1) if flag else st.integers(-4, 4)
        operands.append(
            np.array(data.draw(st.lists(element, min_size=1, max_size=1) | st.tuples(*[element] * 3)))
        )
    result = OPERATIONS[operation].evaluate(*(np.ix_(*operands) if crossed else operands))
    bounds = result_bounds(operation, [(int(x.min()), int(x.max())) for x in operands], crossed=crossed)
    assert bounds in (None, (result.min(), result.max()))
