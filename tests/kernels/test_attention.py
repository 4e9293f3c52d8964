"""The attention primitive against its definition in numpy, by the kernels for a CPU and for a GPU."""

from typing import NamedTuple

import numpy as np
import pytest

import arenascope
from arenascope.kernels import attention as kernel
from arenascope.kernels.attention import attention
from support.kernel_paths import capabilities, choosing_for, run_primitive
from support.oracle import normal

LOWEST = float(np.finfo(np.float32).min)


def defined(q, k, v, *, scale, biases=(), keep=None, key_lengths=None, **options):
    scores = scale * (q.astype(float) @ k.swapaxes(-1, -2))
    if cap := options.get("softcap"):
        scores = cap * np.tanh(scores / cap)
    if keep is not None:
        scores = np.where(keep == options.get("keep_when", True), scores, options.get("fill", -np.inf))
    scores = np.maximum(scores + sum(biases), options.get("floor", -np.inf))
    queries, keys = np.indices(scores.shape[-2:])
    offset, seen = options.get("causal_offset"), np.ones(scores.shape, bool)
    if key_lengths is not None:
        lengths = key_lengths[..., None, None]
        seen &= keys < lengths
        v = np.where(lengths > keys[:1].T, v, 0)
        offset = None if offset is None else lengths - scores.shape[-2]
    if offset is not None:
        seen &= (keys <= queries + offset) & (keys > queries + offset - options.get("window", np.inf))
    scores = np.where(seen, scores, -np.inf)
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        sinks = options.get("sinks", np.array(-np.inf))[..., None, None]
        weights /= weights.sum(-1, keepdims=True) + np.exp(sinks - scores.max(-1, keepdims=True))
    return (np.nan_to_num(weights) if options.get("zero_empty_rows") else weights) @ v


def check(q, k, v, *, biases=(), tolerance=2e-5, **options):
    options = {"scale": q.shape[-1] ** -0.5, **options}
    arrays = {name: value for name, value in options.items() if isinstance(value, np.ndarray)}

    def subject(b, q, k, v, *rest):
        tensors = dict(zip(arrays, rest, strict=False))
        return attention(b, q, k, v, biases=rest[len(arrays) :], **options | tensors)

    got, plan = run_primitive(subject, q, k, v, *arrays.values(), *biases)
    tolerance = 1e-3 if q.dtype == np.float16 else tolerance
    np.testing.assert_allclose(
        got, defined(q, k, v, biases=biases, **options), rtol=tolerance, atol=tolerance
    )
    return plan


def heads(queries, keys, size, value_size=None, *, batch=(2,), dtype=np.float32):
    shapes = [(queries, size), (keys, size), (keys, value_size or size)]
    return [normal(*batch, *shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]


class Path(NamedTuple):
    few: bool  # whether the test is to have at most three queries
    dtype: type
    software: bool

    def heads(self, *sizes, **options):
        return heads(*sizes, **options, dtype=self.dtype)


PATHS = {
    "few queries": Path(True, np.float32, True),
    "few queries, GPU": Path(True, np.float16, False),
    "CPU": Path(False, np.float32, True),
    "GPU": Path(False, np.float32, False),
    "float16": Path(False, np.float16, False),  # on cooperative matrices, where the adapter has them
}


@pytest.fixture(params=PATHS)
def path(request):
    with choosing_for(kernel, software=PATHS[request.param].software):
        yield PATHS[request.param]


def test_padding_mask_over_several_tiles(path):
    queries = 2 if path.few else 70
    mask = np.where(np.arange(300) < np.array([[[290]], [[41]]]), 0, LOWEST).astype(np.float32)
    check(*path.heads(queries, 300, 32), biases=[mask])


def test_sinks_take_their_share(path):
    check(
        *path.heads(2 if path.few else 20, 70, 16, batch=(2, 3)),
        sinks=np.float32([-3, 4, 150]),
        causal_offset=30,
    )


@pytest.mark.parametrize(("size", "value_size"), [(5, 7), (260, 132)])
def test_head_sizes(path, size, value_size):
    queries = 1 if path.few else 9
    check(*path.heads(queries, 37, size, value_size))


@pytest.mark.parametrize("options", [{}, {"window": 9}])
def test_causal_with_a_past(path, options):
    queries = 3 if path.few else 45
    check(*path.heads(queries, 50 + queries, 8), causal_offset=50, **options)


@pytest.mark.parametrize("keys", [39, 40])
def test_every_change_to_the_scores_in_its_order(path, keys):
    queries = 2 if path.few else 6
    keep = normal(queries, keys) > 0
    biases = [normal(2, queries, keys), normal(keys)]
    options = {"softcap": 1.5, "keep": keep, "keep_when": False, "fill": -0.5, "floor": -1.0}
    check(*path.heads(queries, keys, 8), biases=biases, **options)


@pytest.mark.parametrize("options", [{}, {"zero_empty_rows": True}, {"fill": LOWEST}])
def test_rows_with_nothing_to_see(path, options):
    queries = 2 if path.few else 6
    keep = np.ones((queries, 40), bool)
    keep[0], keep[1, :36] = False, False
    check(*path.heads(queries, 40, 8), keep=keep, **options)


def test_key_lengths_hide_the_rest_of_a_cache(path):
    queries = 1 if path.few else 6
    q, k, v = path.heads(queries, 50, 8)
    k[0, 9:], v[0, 9:] = np.nan, np.nan
    check(q, k, v, key_lengths=np.array([9, 50], np.int32), causal_offset=0)
    with pytest.raises(arenascope.InputError, match="51"):
        check(q, k, v, key_lengths=np.array([9, 51], np.int32), causal_offset=0)


def test_grouped_heads_in_strided_views():
    q, k, v = normal(2, 9, 2, 3, 8), normal(2, 2, 1, 8, 11), normal(2, 11, 2, 1, 8)

    def subject(b, q, k, v):
        out = b.empty(q.shape, q.dtype)
        views = q.move_axis(1, 3), k.move_axis(3, 4), v.move_axis(1, 3)
        attention(b, *views, scale=0.3, out=out.move_axis(1, 3))
        return out

    want = defined(np.moveaxis(q, 1, 3), k.swapaxes(3, 4), np.moveaxis(v, 1, 3), scale=0.3)
    np.testing.assert_allclose(run_primitive(subject, q, k, v)[0], np.moveaxis(want, 3, 1), atol=2e-5)


def test_biases_in_float16(path):
    check(*path.heads(1 if path.few else 6, 40, 8), biases=[normal(40, dtype=np.float16)])


def test_more_keys_than_one_launch_takes(path):
    queries = 1 if path.few else 4
    q, k, v = path.heads(queries, 66_000, 4, batch=())
    k[-1], v[-1] = 4 * q[0], 5  # the peak moves in the last launch
    check(q, k, v, tolerance=1e-4)


@pytest.mark.parametrize("batch", [2, 140])
def test_the_large_tiles_of_a_gpu(batch, shared_bytes):
    with choosing_for(kernel, software=False, shared_bytes=shared_bytes):
        check(*heads(70, 150, 32, batch=(batch,)), biases=[normal(70, 150)], causal_offset=80)


@pytest.mark.parametrize("few_registers", [False, True])
@pytest.mark.parametrize(("size", "value_size"), [(32, 32), (64, 64), (128, 128), (70, 197)])
def test_the_tiles_for_each_size_of_head(size, value_size, few_registers, shared_bytes):
    with choosing_for(kernel, software=False, few_registers=few_registers, shared_bytes=shared_bytes):
        check(*heads(70, 150, size, value_size), biases=[normal(70, 150)], causal_offset=80)


@pytest.mark.parametrize(("size", "value_size"), [(32, 32), (64, 64), (80, 80), (128, 128), (70, 197)])
def test_the_cooperative_tile_for_each_size_of_head(size, value_size, shared_bytes):
    if not capabilities().matrix_side:
        pytest.skip("the adapter has no cooperative matrices")
    with choosing_for(kernel, software=False, shared_bytes=shared_bytes) as shaders:
        check(*heads(70, 150, size, value_size, dtype=np.float16), biases=[normal(70, 150)], causal_offset=80)
    assert shaders == {"attention_cooperative"}


def test_float16_keeps_the_digits_of_many_small_weights():
    """Each is 1e-7 of the largest, which float16 would round to 1.2e-7."""
    q, k, v = np.ones((4, 8)), np.zeros((30_000, 8)), np.full((30_000, 8), 300)
    k[0], v[0] = 2, 0
    check(*[x.astype(np.float16) for x in (q, k, v)], scale=1.0)


@pytest.mark.parametrize(("size", "options"), [(64, {}), (130, {"window": 700}), (8, {"window": 5})])
def test_few_queries_with_many_keys_are_split_among_workgroups(size, options):
    """The second conversation is so short that most of them get no key."""
    lengths, sinks = np.array([1003, 7], np.int32), np.float32([4, -1])
    with choosing_for(kernel, software=False):
        check(*heads(2, 1010, size), key_lengths=lengths, causal_offset=0, sinks=sinks, **options)


def test_the_scores_take_no_memory():
    q, k, v = heads(256, 256, 8)
    assert check(q, k, v).required_bytes <= 4 * q.nbytes
