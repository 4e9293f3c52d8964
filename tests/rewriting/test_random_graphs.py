"""A file that was sliced at one size gives onnxruntime's outputs of the original at others too."""

import random

import onnx
import pytest

import arenascope
from support.oracle import assert_same, expected, normal
from support.sliceable import random_model

SEEDS = range(45)


def sliced(data, shape, share):
    return arenascope.load(data).rewrite({"x": shape}).sliced(share)


def other_shapes(shape, seed):
    rng = random.Random(seed)
    fixed = 1 if len(shape) == 4 else 2
    for low, high in ((1, 1), (0.5, 1), (1, 2.5), (0.2, 3)):
        sizes = [
            max(round(size * rng.uniform(low, high)), 1 if at == 0 else 16) for at, size in enumerate(shape)
        ]
        yield (*sizes[:fixed], shape[fixed], *sizes[fixed + 1 :])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_outputs_are_the_same_at_every_size(seed, tmp_path):
    data, shape = random_model(seed)
    for share in (0.6, 0.15):
        (path,) = sliced(data, shape, share).save(tmp_path / "sliced.onnx")
        onnx.checker.check_model(path, full_check=True)
        model = arenascope.load(path)
        for each in other_shapes(shape, seed):
            feeds = {"x": normal(*each)}
            wanted = expected(data, feeds)
            assert_same(expected(path.read_bytes(), feeds), wanted, rtol=1e-3, atol=1e-4)
            assert model.plan({"x": each}).output_shapes == {name: x.shape for name, x in wanted.items()}


def test_the_graphs_are_cut_along_each_axis():
    changes = [change for seed in SEEDS[:18] for change in sliced(*random_model(seed), 0.15).changes]
    assert {change[-1] for change in changes} == set("0123")
