"""Seeded random graphs in which the data decides sizes, and data that moves those from none to all."""

import random

import numpy as np

from support.oracle import normal
from support.sketch import Sketch

WIDTH = 4
_END = 2**63 - 1


class _Rows:
    """Every value is a matrix of `WIDTH` columns, whose rows the data decides."""

    def __init__(self, rng):
        self.g, self.rng = Sketch(), rng

    def count(self, x):
        return self.g.Slice(self.g.Shape(x), [0], [1])

    def column(self, x):
        return self.g.Gather(x, self.rng.randrange(WIDTH), axis=1)

    def select(self, x):
        g = self.g
        match self.rng.choice(["compress", "nonzero", "unique", "suppress"]):
            case "compress":
                return g.Compress(x, g.Greater(self.column(x), 0.0), axis=0)
            case "nonzero":
                return g.GatherND(x, g.Transpose(g.NonZero(g.Greater(self.column(x), 0.0))))
            case "unique":
                return g.Unique(g.Relu(x), axis=0, sorted=self.rng.randrange(2))
        boxes, scores = g.Unsqueeze(x, [0]), g.Unsqueeze(self.column(x), [0, 1])
        kept = g.NonMaxSuppression(boxes, scores, [self.rng.choice([3, 40])], [0.9], [0.0])
        return g.Gather(x, g.Gather(kept, 2, axis=1))

    def follow(self, x, other):
        g, rng = self.g, self.rng
        weights = normal(WIDTH, 24) / 2
        return rng.choice(
            [
                lambda: self.select(x),
                lambda: g.Add(g.Tanh(x), normal(WIDTH)),
                lambda: g.MatMul(g.Relu(g.MatMul(x, weights)), weights.T.copy()),
                lambda: g.Concat(x, other, axis=0),
                lambda: g.Sub(x, g.ReduceSum(other, [0])),
                lambda: g.Softmax(x, axis=rng.randrange(2)),
                lambda: g.Slice(x, *rng.choice([([1], [-1]), ([-3], [_END]), ([0], [5])])),
                lambda: g.Slice("x", [0], self.count(x)),
                lambda: g.Reshape(g.Transpose(x), [-1, WIDTH]),
                lambda: g.Reshape(g.Unsqueeze(x, [1]), g.Concat(self.count(x), [WIDTH], axis=0)),
                lambda: g.Gather(x, g.TopK(self.column(x), g.Min(self.count(x), [7]), outputs=2)[1]),
                lambda: g.Expand(g.ReduceSum(other, [0]), g.Shape(x)),
                lambda: g.Tile(x, [2, 1]),
                lambda: g.Mul(x, g.Cast(g.Sub([100], self.count(other)), to=1)),
                lambda: g.Add(x, g.Unsqueeze(g.Cast(g.Range(0, g.Squeeze(self.count(x)), 1), to=1), [1])),
                lambda: g.Add(g.ConstantOfShape(g.Shape(x)), normal(WIDTH)),
            ]
        )()


def counting_model(seed, rows):
    """A model whose input `x` has so many rows."""
    rng = random.Random(seed)
    made = _Rows(rng)
    start = rng.choice([lambda: "x", lambda: made.g.Mul("x", 2.0), lambda: made.g.Tile("x", [3, 1])])()
    pool = [start, made.select(start)]
    for _ in range(rng.randrange(6)):
        pool.append(made.follow(rng.choice(pool[-2:]), rng.choice(pool)))
    outputs = dict.fromkeys([pool[-1], rng.choice(pool[1:]), made.count(pool[1])])
    return made.g.model({"x": normal(rows, WIDTH)}, *outputs)


def feeds_keeping(rows, kept):
    """So many rows are positive, and the others negative."""
    return {
        "x": abs(normal(rows, WIDTH)) * np.where(np.arange(rows) < kept, 1, -1).astype(np.float32)[:, None]
    }
