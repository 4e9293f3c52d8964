"""Small models whose tensors grow in ways that can be worked out by hand."""

import numpy as np

from support.text_models import build, parse


def _ones(*shape):
    return np.ones(shape, np.float32)


def encoder(wide="wide"):
    """`wide` is [batch, length, 96] and `scores` [batch, length, length]. A table caps length at 300."""
    text = """g (float[batch, length, 4] x) => (float[batch, length, 4] y) {
        count = Shape<start=1, end=2>(x)
        positions = Slice(table, zero, count)
        placed = Add(x, positions)
        [widen] wide = MatMul(placed, up)
        [shrink] narrow = MatMul(wide, down)
        turned = Transpose<perm=[0, 2, 1]>(narrow)
        [score] scores = MatMul(narrow, turned)
        [mix] y = MatMul(scores, narrow) }"""
    model = parse(text, table=_ones(300, 4), zero=[0], up=_ones(4, 96), down=_ones(96, 4))
    widen, shrink = model.graph.node[3:5]
    widen.output[0] = shrink.input[0] = wide
    return model.SerializeToString()


def cache():
    return build(
        """g (float[batch, past, 8] old, float[batch, length, 8] new) => (float[batch, ?, 8] present) {
        present = Concat<axis=1>(old, new) }"""
    )


def patches():
    """Takes heights that are multiples of 32. `y` is [height / 32, 3]."""
    text = "g (float[height] x) => (float[?, 3] y) { cut = Reshape(x, rows)  y = MatMul(cut, w) }"
    return build(text, rows=[-1, 32], w=_ones(32, 3))


def sliced(*, end=2**40, step=1):
    """`y` has min(length, end) / step rows, rounded up: no polynomial."""
    text = """g (float[length, 4] x) => (float[?, 4] y) {
        kept = Slice(x, zero, end, zero, step)
        y = Neg(kept) }"""
    return build(text, zero=[0], end=[end], step=[step])


def needs_data():
    """Its plan stops at the node `find`."""
    """Even the rank of its result depends on the data, so it has no bound."""
    return build("g (float[length] x) => (y) { kept = Relu(x)  [find] at = NonZero(kept)  y = Squeeze(at) }")


def bounded():
    return build("g (float[length] x) => (int64[1, ?] y) { kept = Relu(x)  [find] y = NonZero(kept) }")


def unfused():
    """Attention that gives its weights as an output too."""
    text = """g (float[length, 8] q, float[8, length] k, float[length, 8] v) => (y, weights) {
        scores = MatMul(q, k)  [weigh] weights = Softmax(scores)  y = MatMul(weights, v) }"""
    return build(text)


def fixed():
    return build("g (float[2, 4] x) => (float[2, 3] y) { y = MatMul(x, w) }", w=_ones(4, 3))


def pyramid():
    """Halves an image five times and doubles it twice: it takes heights from 32k - 1 to 32k + 6."""
    pool = "MaxPool <kernel_shape = [2, 2], strides = [2, 2]>"
    text = f"""g (float[batch, 3, height, width] x) => (y) {{
        s2 = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w)
        s4 = {pool} (s2)  s8 = {pool} (s4)  s16 = {pool} (s8)  s32 = {pool} (s16)
        u16 = Resize (s32, "", two)  m16 = Add (u16, s16)
        u8 = Resize (m16, "", two)  y = Add (u8, s8) }}"""
    return build(text, w=_ones(16, 3, 3, 3), two=np.array([1, 1, 2, 2], np.float32))


def padded():
    """Pads its length to a multiple of 64, which takes a copy unless it is one."""
    text = """g (float[batch, length, 256] x) => (y) {
        count = Shape <start = 1, end = 2> (x)
        over = Mod (count, window)  short = Sub (window, over)  missing = Mod (short, window)
        pads = Concat <axis = 0> (before, missing, after)
        whole = Pad (x, pads)
        y = Softmax (whole) }"""
    return build(text, window=[64], before=[0, 0, 0, 0], after=[0])


def picture():
    """Needs 4 x (3 + 16) bytes a pixel."""
    text = (
        """g (float[batch_size, 3, height, width] x) => (float[batch_size, 16, ?, ?] y) { y = Conv(x, w) }"""
    )
    return build(text, w=_ones(16, 3, 1, 1))


def speaker():
    """Like a voice, it makes as many frames as its data says: here 1 KiB for each positive input."""
    text = """g (float[length] x) => (float[?, 256] y) {
        positive = Greater(x, nothing)
        each = Cast<to=7>(positive)
        frames = ReduceSum(each)
        shape = Concat<axis=0>(frames, width)
        first = Slice(x, zero, one)
        [speak] wide = Expand(first, shape)
        y = Neg(wide) }"""
    return build(text, nothing=np.float32(0), width=[256], zero=[0], one=[1])
