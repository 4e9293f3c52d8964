"""Convolutions against onnxruntime, by the kernels for a CPU and by those for a GPU."""

from unittest import mock

import numpy as np
import pytest

import arenascope
from arenascope.kernels import tiling
from arenascope.kernels.convolution import convolve
from arenascope.kernels.epilogue import MAX_DEPTH
from arenascope.kernels.matrix_tiling import MATRIX_TILES, PatchTile
from arenascope.kernels.window import sliding_window
from support.kernel_paths import choosing_for, only_matrix_tile, run_primitive, sizes_of
from support.oracle import check, expected, make_model, node, normal, single_node

CONVOLUTIONS = {
    "3x3": ((2, 5, 9, 7), (11, 5, 3, 3), {"pads": [1, 1, 1, 1]}),
    "1x1": ((2, 12, 4, 6), (20, 12, 1, 1), {}),
    "1x1, strided": ((2, 6, 7, 7), (10, 6, 1, 1), {"strides": [2, 2]}),
    "depthwise": ((2, 6, 9, 8), (6, 1, 3, 3), {"group": 6, "pads": [1, 1, 1, 1]}),
    "depthwise, doubled": (
        (1, 3, 9, 9),
        (6, 1, 5, 5),
        {"group": 3, "strides": [2, 2], "auto_pad": "SAME_UPPER"},
    ),
    "depthwise, uneven rows": ((1, 2, 6, 6), (2, 1, 3, 3), {"group": 2, "pads": [1, 1, 1, 1]}),
    "depthwise, strided": ((2, 2, 9, 23), (2, 1, 5, 5), {"group": 2, "strides": [2, 2]}),
    "depthwise, dilated": ((1, 2, 30), (2, 1, 3), {"group": 2, "dilations": [2], "pads": [2, 2]}),
    "one filter, 2-D": ((2, 3, 7, 9), (1, 3, 3, 2), {"pads": [1, 0, 1, 1], "strides": [2, 1]}),
    "one filter": ((1, 3, 30), (1, 3, 7), {"pads": [3, 3]}),
    "grouped, dilated": (
        (1, 6, 9, 8),
        (18, 3, 2, 3),
        {"group": 2, "dilations": [3, 2], "pads": [0, 3, 2, 1]},
    ),
    "1-D": ((2, 40, 21), (3, 40, 5), {"pads": [4, 0], "strides": [2]}),
    "3-D": ((2, 2, 4, 5, 6), (9, 2, 2, 3, 2), {"pads": [1, 0, 1, 0, 2, 1], "strides": [1, 2, 1]}),
    "one output": ((1, 4, 3, 3), (10, 4, 3, 3), {}),
    "only padding": ((1, 2, 1, 1), (3, 2, 1, 1), {"pads": [1, 1, 0, 0], "strides": [2, 2]}),
}

TRANSPOSED = {
    "2x2": ((2, 5, 4, 3), (5, 9, 2, 2), {"strides": [2, 2]}),
    "1-D, overlapping": ((1, 6, 11), (6, 10, 8), {"strides": [4], "pads": [2, 2]}),
    "unit stride": ((1, 2, 4, 5), (2, 3, 3, 3), {"pads": [1, 0, 0, 2]}),
    "gaps": ((1, 2, 4), (2, 3, 2), {"strides": [3], "output_padding": [2]}),
    "dilated": ((1, 4, 5), (4, 3, 4), {"strides": [4], "dilations": [6], "pads": [3, 1], "group": 2}),
    "coprime": ((1, 2, 5), (2, 1, 5), {"strides": [3], "dilations": [2], "pads": [1, 4]}),
    "output shape": ((1, 2, 3, 3), (2, 2, 3, 3), {"strides": [2, 1], "output_shape": [6, 4]}),
    "3-D": ((1, 2, 2, 3, 2), (2, 2, 2, 2, 2), {"strides": [1, 1, 2], "auto_pad": "SAME_UPPER"}),
}


def check_convolution(x, w, attributes, dtype=np.float32):
    inputs = [normal(*x, dtype=dtype), normal(*w, seed=1, dtype=dtype), normal(w[0], dtype=dtype)]
    check(
        *single_node("Conv", inputs, constant=(1, 2), **attributes),
        atol=1e-4 if dtype is np.float32 else 2e-2,
    )


def check_transposed(x, w, attributes):
    inputs = [normal(*x), normal(*w, seed=1), normal(w[1] * attributes.get("group", 1))]
    check(*single_node("ConvTranspose", inputs, constant=(1, 2), **attributes))


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(case):
    check_convolution(*CONVOLUTIONS[case])


@pytest.mark.parametrize(
    "case",
    [case for case in CONVOLUTIONS if "depthwise" in case] + ["3x3", "1x1", "1-D", "3-D", "one filter, 2-D"],
)
def test_convolution_by_the_kernels_for_a_gpu(case):
    with choosing_for(tiling, software=False):
        check_convolution(*CONVOLUTIONS[case])


@pytest.mark.parametrize("case", TRANSPOSED)
def test_transposed_convolution(case):
    check_transposed(*TRANSPOSED[case])


def test_transposed_convolution_by_the_kernels_for_a_gpu():
    with choosing_for(tiling, software=False):
        check_transposed(*TRANSPOSED["1-D, overlapping"])


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_float16(case):
    check_convolution(*CONVOLUTIONS[case], dtype=np.float16)


PATCHED = {
    "3x3": ((3, 24, 7, 36), (20, 24, 3, 3), {"pads": [1, 1, 1, 1]}),
    "odd rows": ((5, 8, 7, 7), (3, 8, 3, 3), {"pads": [1, 1, 1, 1]}),
    "unpadded": ((2, 16, 6, 20), (9, 16, 3, 2), {}),
    "uneven padding": ((3, 8, 5, 10), (9, 8, 3, 3), {"pads": [0, 2, 3, 1]}),
    "more padding above": ((3, 8, 5, 10), (9, 8, 3, 3), {"pads": [4, 3, 0, 0]}),
    "strided": ((3, 8, 9, 38), (9, 8, 3, 3), {"pads": [1, 1, 1, 1], "strides": [2, 2]}),
    "rows left over": ((3, 8, 12, 9), (9, 8, 2, 3), {"strides": [3, 1]}),
    "grouped, dilated": (
        (2, 16, 9, 8),
        (18, 8, 2, 3),
        {"group": 2, "dilations": [3, 2], "pads": [0, 3, 2, 1]},
    ),
    "5x5": ((1, 8, 6, 6), (9, 8, 5, 5), {"pads": [2, 2, 2, 2]}),
    "1-D": ((2, 40, 300), (9, 40, 3), {"pads": [1, 1]}),
    "1-D, strided": ((2, 8, 301), (9, 8, 5), {"pads": [4, 0], "strides": [2]}),
}
PATCH_TILES = [tile for tile in MATRIX_TILES if isinstance(tile, PatchTile)]


@pytest.mark.parametrize("case", PATCHED)
def test_patches_on_cooperative_matrices(case, shared_bytes):
    with only_matrix_tile(min(PATCH_TILES, key=lambda tile: (tile.columns, tile.rows)), shared_bytes):
        check_convolution(*PATCHED[case], dtype=np.float16)


@pytest.mark.parametrize("tile", PATCH_TILES, ids=sizes_of)
def test_every_cooperative_tile_of_patches(tile, shared_bytes):
    with only_matrix_tile(tile, shared_bytes):
        check_convolution((2, 24, 11, 36), (tile.rows + 3, 24, 3, 3), {"pads": [1] * 4}, dtype=np.float16)


def test_fused_convolution_of_onnx_runtime():
    inputs = [normal(1, 3, 5, 5), normal(4, 3, 3, 3), normal(4), normal(1, 4, 3, 3)]
    options = {"activation": "Clip", "activation_params": [-1.0, 2.0]}
    check(*single_node("FusedConv", inputs, domain="com.microsoft", **options))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_image_with_its_channels_last(dtype):
    x, w = normal(2, 6, 5, 24, dtype=dtype), normal(12, 24, 3, 3, dtype=dtype)
    nodes = [
        node("Transpose", ["x"], ["t"], perm=[0, 3, 1, 2]),
        node("Conv", ["t", "w"], ["y"], pads=[1] * 4),
    ]
    check(
        make_model(nodes, {"x": x}, constants={"w": w}), {"x": x}, atol=1e-4 if dtype == "float32" else 2e-2
    )


@pytest.mark.parametrize(
    "case", ["depthwise", "depthwise, uneven rows", "depthwise, strided", "one filter, 2-D"]
)
def test_several_runs_of_a_sliding_window_in_one_invocation(case):
    with mock.patch.object(tiling, "choose_tiling", lambda problem, _: tiling.sliding(problem, 4, 4)):
        check_convolution(*CONVOLUTIONS[case])


def test_a_depthwise_convolution_of_an_image_with_its_channels_last():
    x, w = normal(2, 6, 5, 16), normal(16, 1, 3, 3)
    nodes = [
        node("Transpose", ["x"], ["t"], perm=[0, 3, 1, 2]),
        node("Conv", ["t", "w"], ["y"], pads=[1] * 4, group=16),
    ]
    with choosing_for(tiling, software=False):
        check(make_model(nodes, {"x": x}, constants={"w": w}), {"x": x}, atol=1e-4)


def test_padding_reads_nothing_around_the_image():
    framed = np.full((1, 2, 7, 7), np.nan, np.float32)
    framed[..., 1:-1, 1:-1] = normal(1, 2, 5, 5)
    w = normal(3, 2, 3, 3)

    def inner(b, framed, w):
        x = framed.narrow(2, 1, 5).narrow(3, 1, 5)
        return convolve(b, x, w, None, sliding_window((5, 5), (3, 3), pads=[1] * 4), 1)

    want = expected(*single_node("Conv", [np.nan_to_num(framed), w]))["out0"]
    np.testing.assert_allclose(run_primitive(inner, framed, w)[0], want, atol=1e-5)


def test_a_sum_longer_than_one_launch():
    channels = MAX_DEPTH // 2
    x, w = (np.sign(normal(1, channels, length)) for length in (4, 3))
    check(*single_node("Conv", [x, w, np.ones(1, np.float32)], pads=[1, 1]), rtol=0, atol=0)


def test_nothing_is_unfolded_in_memory():
    data, _ = single_node("Conv", [normal(1, 3, 8, 8), normal(4, 3, 3, 3)], constant=(1,))
    plan = arenascope.load(data).plan()
    assert plan.required_bytes <= 4 * (3 * 8 * 8 + 4 * 6 * 6) + 64


@pytest.mark.parametrize(
    ("x", "w", "attributes", "message"),
    [
        ((1, 4, 5, 5), (2, 3, 3, 3), {}, "4 channels, and its weights take 3"),
        ((1, 4, 5, 5), (3, 2, 3, 3), {"group": 2}, "cannot be divided into 2 groups"),
        ((1, 1, 2, 2, 2, 2), (1, 1, 1, 1, 1, 1), {}, "4 spatial axes"),
    ],
)
def test_refusals(x, w, attributes, message):
    data, _ = single_node("Conv", [normal(*x), normal(*w)], **attributes)
    with pytest.raises(arenascope.Error, match=message):
        arenascope.load(data).plan()
