"""Defaults and contents that a plan at batch 1, or one that stops at a read-back, does not reveal."""

import numpy as np
import pytest

import arenascope
from support.oracle import expected, normal
from support.text_models import build


def defaults(model):
    return {each.name: each.default for each in model.dimensions}


@pytest.mark.parametrize(("name", "batch"), [("state", "?"), ("carry", "?"), ("state", "1")])
def test_the_batch_of_a_state_defaults_to_one(name, batch):
    text = f"""g (float[{batch}, ?] x, float[2, ?, 8] {name}) => (y) {{
        wide = Unsqueeze(x, one)
        features = Conv(wide, w)
        mean = ReduceMean <axes = [2], keepdims = 0> (features)
        last = Gather({name}, zero)
        y = Add(mean, last)
    }}"""
    model = arenascope.load(build(text, w=normal(8, 1, 100), one=[1], zero=0))
    assert defaults(model)[f"{name}_dim1"] == 1
    assert model.plan().output_shapes == {"y": (1, 8)}


@pytest.mark.parametrize(("name", "source"), [("wave_lens", "wave"), ("n", "wave"), ("wave_lens", "sine")])
def test_a_length_that_serves_as_an_index_is_the_length(name, source):
    text = f"""g (float[batch, samples] wave, int64[batch] {name}) => (y) {{
        sine = Sin(wave)
        column = Unsqueeze({name}, one)
        last = Sub(column, one)
        y = GatherElements <axis = 1> ({source}, last)
    }}"""
    feeds = arenascope.load(build(text, one=[1])).make_inputs({"batch": 2, "samples": 700})
    assert feeds[name].tolist() == [700, 700]


@pytest.mark.parametrize(
    "select",
    ["some = Compress <axis = 3> (maps, keep)", "at = NonZero(keep) some = Gather <axis = 3> (maps, at)"],
)
def test_sizes_that_must_agree_behind_a_count_of_the_data_do(select):
    text = f"""g (float[1, ?, 8, 8] maps, float[?] mix, float[8] score) => (y) {{
        keep = Greater(score, zero)
        {select}
        rows = Reshape(some, flat)
        y = MatMul(mix, rows)
    }}"""
    model = arenascope.load(file := build(text, zero=np.float32(0), flat=[0, 0, -1]))
    assert len(set(defaults(model).values())) == 1
    assert expected(file, model.make_inputs())["y"].size
