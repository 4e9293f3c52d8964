"""Seeded random graphs: both modes agree with onnxruntime, and optimizing never needs more memory."""

import math
import random

import numpy as np
import pytest

import arenascope
from arenascope.ir.step import ALIGNMENT
from support.oracle import check, normal
from support.sketch import Sketch


def grow(g, rng, pool):
    """One more value from those in the pool, with its shape. Magnitudes stay near 1."""
    x, shape = rng.choice(pool[-3:] if rng.random() < 0.7 else pool)
    axis = rng.randrange(len(shape))
    weights = lambda *sizes: normal(*sizes, seed=rng.randrange(99))  # noqa: E731
    partner = rng.choice([name for name, other in pool if other == shape])
    match rng.choice(
        ["unary", "binary", "binary", "bias", "select", "view", "view", "product", "rows", "join"]
    ):
        case "unary":
            return getattr(g, rng.choice(["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf"]))(x), shape
        case "binary":
            return getattr(g, rng.choice(["Add", "Sub", "Mul", "Max"]))(x, partner), shape
        case "bias":
            other = rng.choice([0.7, weights(*[rng.choice([1, size]) for size in shape[axis:]])])
            return getattr(g, rng.choice(["Add", "Mul"]))(*rng.sample([x, other], 2)), shape
        case "select":
            return g.Where(weights(*shape[axis:]) > 0, x, rng.choice([partner, -1.0])), shape
        case "product":
            columns = rng.choice([shape[-1], 4, 12])
            return g.MatMul(x, weights(shape[-1], columns) / shape[-1] ** 0.5), (*shape[:-1], columns)
        case "rows" if rng.random() < 0.5:
            return g.Softmax(x, axis=axis), shape
        case "rows":
            return g.Sub(x, g.ReduceMean(x, axes=[axis])), shape
        case "join" if math.prod(shape) < 4000:
            return g.Concat(x, partner, axis=axis), (*shape[:axis], 2 * shape[axis], *shape[axis + 1 :])
    return view(g, rng, x, shape, axis)


def view(g, rng, x, shape, axis):
    match rng.choice(["transpose", "slice", "merge", "split"]):
        case "slice" if shape[axis] > 1:
            start, end, step = rng.choice([(1, 99, 1), (0, 99, 2), (0, shape[axis] // 2, 1), (-1, -99, -1)])
            size = len(range(shape[axis])[start:end:step])
            return g.Slice(x, [start], [end], [axis], [step]), (*shape[:axis], size, *shape[axis + 1 :])
        case "merge" if len(shape) > 2 and axis:
            merged = (*shape[: axis - 1], shape[axis - 1] * shape[axis], *shape[axis + 1 :])
            return g.Reshape(x, merged), merged
        case "split" if shape[axis] % 2 == 0 and len(shape) < 5:
            parted = (*shape[:axis], 2, shape[axis] // 2, *shape[axis + 1 :])
            return g.Reshape(x, parted), parted
    order = rng.sample(range(len(shape)), len(shape))
    return g.Transpose(x, perm=order), tuple(shape[axis] for axis in order)


def random_model(seed):
    rng = random.Random(seed)
    shape = rng.choice([(4, 8, 8), (2, 6, 12), (16, 16), (3, 5, 7)])
    feeds = {"a": normal(*shape), "b": normal(*shape, seed=1)}
    g, pool = Sketch(), [("a", shape), ("b", shape)]
    for _ in range(rng.randrange(8, 24)):
        pool.append(grow(g, rng, pool))
    outputs = dict.fromkeys([pool[-1][0], rng.choice(pool[2:])[0]])
    return g.model(feeds, *outputs), feeds


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("seed", range(16))
def test_results_agree_with_onnxruntime(seed, optimize):
    model, feeds = random_model(seed)
    plan = check(model, feeds, optimize=optimize, atol=1e-4)
    assert plan.required_bytes == arenascope.load(model).plan(optimize=optimize).required_bytes


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16, 400))
def test_many_more_agree(seed):
    check(*random_model(seed), atol=1e-4)


EXTREMES = (0.0, 1e-20, -1e20, 3e38, -3e38, math.inf, -math.inf, math.nan)


class Patterns:
    """Spells out what the rewrites look for, with constants that may add axes or be extreme."""

    def __init__(self, rng, extreme):
        self.g, self.rng, self.extreme = Sketch(), rng, extreme
        self.rank = 3  # of the latest value

    def number(self, value):
        rank = self.rng.choice([0, 0, 0, 1, self.rank, min(self.rank + 1, 6)])
        self.rank = max(self.rank, rank)
        return np.full((1,) * rank, value, np.float32)

    def any_number(self):
        wild = self.rng.random() < self.extreme
        return self.number(self.rng.choice(EXTREMES if wild else (0.25, -0.7, 2.0)))

    def row(self):
        row = normal(6, seed=self.rng.randrange(99))
        row[self.rng.randrange(6)] = self.any_number().item()
        return row

    def norm(self, x):
        g, axes = self.g, [self.rng.choice([-1, self.rank - 1, self.rank - 2])]
        x = g.Sub(x, g.ReduceMean(x, axes=axes)) if self.rng.random() < 0.5 else x
        variance = g.ReduceMean(g.Pow(x, self.number(2)), axes=axes)
        return g.Mul(g.Div(x, g.Sqrt(g.Add(variance, self.number(1e-2)))), self.row())

    def activation(self, x):
        g = self.g
        if self.rng.random() < 0.5:
            return g.Mul(x, g.Sigmoid(g.Mul(g.Mul(x, self.any_number()), self.any_number())))
        gate = g.Add(g.Erf(g.Div(x, self.number(math.sqrt(2)))), self.number(1))
        return g.Mul(g.Mul(x, gate), self.number(0.5))

    def product(self, x):
        y = self.g.MatMul(x, normal(6, 6) / 3)
        for _ in range(self.rng.randrange(1, 4)):
            operand = self.rng.choice([self.any_number, self.any_number, self.row])()
            y = getattr(self.g, self.rng.choice(["Mul", "Div", "Add"]))(y, operand)
        return y

    def attention(self, x):
        g, keep = self.g, normal(6, 6, seed=self.rng.randrange(99)) > -0.5
        changes = (
            lambda scores: g.Mul(scores, self.any_number()),
            lambda scores: g.Mul(scores, self.row()),
            lambda scores: g.Add(scores, self.row()),
            lambda scores: g.Where(keep, scores, self.any_number()),
            lambda scores: g.Where(keep, scores, -math.inf),
        )
        scores = g.MatMul(g.Mul(x, self.any_number()), "keys")
        for change in self.rng.choices(changes, k=self.rng.randrange(4)):
            scores = change(scores)
        weights = g.Softmax(scores, axis=-1)
        return g.MatMul(
            g.Where(g.IsNaN(weights), 0.0, weights) if self.rng.random() < 0.6 else weights, "values"
        )

    def chain(self, x):
        other = getattr(self.g, self.rng.choice(["Add", "Mul"]))(x, self.any_number())
        return getattr(self.g, self.rng.choice(["Sub", "Div", "Max"]))(other, self.rng.choice([x, other]))


def check_patterns(seed):
    """Odd seeds have one pattern and extreme values. Through several, those would magnify any rounding."""
    rng = random.Random(seed)
    patterns = Patterns(rng, extreme=0.4 * (seed % 2))
    feeds = {"x": normal(2, 6, 6), "keys": normal(6, 6, seed=1), "values": normal(6, 6, seed=2)}
    if seed % 2:
        feeds["x"][0, :3, 0] = rng.sample([math.inf, -math.inf, math.nan, 0.0, 1e-20], 3)
    y = "x"
    for name in rng.choices(
        ["norm", "activation", "product", "attention", "attention", "chain"], k=2 - seed % 2
    ):
        y = getattr(patterns, name)(y)
    check(patterns.g.model(feeds, y), feeds, atol=1e-4)


@pytest.mark.parametrize("seed", range(24))
def test_patterns_with_added_axes_and_extreme_values_agree(seed):
    check_patterns(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24, 400))
def test_many_more_patterns_agree(seed):
    check_patterns(seed)


def test_optimizing_never_raises_the_peak():
    for seed in range(150):
        model = arenascope.load(random_model(seed)[0])
        fused, written = model.plan(), model.plan(optimize=False)
        assert max(fused.live_bytes) <= max(written.live_bytes) + ALIGNMENT, seed
        assert sum(fused.breakdown(fused.peak_step).values()) == fused.arena_bytes
        assert all(fused.breakdown(step)["gaps"] >= 0 for step in range(len(fused.steps))), seed
