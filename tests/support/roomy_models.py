"""Models that need tens of MiB at small cost in time, for making them fit."""

import numpy as np

from support.oracle import normal
from support.text_models import build

MIB = 1 << 20
WIDE = 2048


def widening():
    """Each row passes through `WIDE` floats, and rows stay apart."""
    text = """g (float[rows, 8] x) => (float[rows, 8] y) {
        wide = MatMul(x, up)  [bend] bent = Tanh(wide)  y = MatMul(bent, down) }"""
    return build(text, up=normal(8, WIDE), down=normal(WIDE, 8) / WIDE)


def entangled():
    """Every element of its wide tensor depends on every other."""
    text = """g (float[rows, 8] x) => (float[rows, 8] y) {
        wide = MatMul(x, up)  flat = Reshape(wide, line)  [mix] mixed = Softmax(flat)
        back = Reshape(mixed, table)  y = MatMul(back, down) }"""
    shapes = {"line": np.array([-1]), "table": np.array([-1, WIDE])}
    return build(text, up=normal(8, WIDE), down=normal(WIDE, 8), **shapes)


def heavy():
    """A table of 8 MiB, and four matrices of 1 MiB."""
    text = """g (int64[tokens] ids) => (float[tokens, 512] y) {
        a = Gather(table, ids)  b = MatMul(a, w0)  c = MatMul(b, w1)
        d = MatMul(c, w2)  y = MatMul(d, w3) }"""
    matrices = {f"w{at}": normal(512, 512, seed=at) / np.float32(512**0.5) for at in range(4)}
    return build(text, table=normal(4096, 512), **matrices)
