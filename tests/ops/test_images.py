"""Pooling, padding, resizing and sampling."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import arenascope
from support.oracle import check, normal, primitives, single_node
from support.tensors import integers, on_host_and_device, run, transposed

WINDOWS = [
    ((2, 3, 17, 20), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((2, 3, 17, 20), {"kernel_shape": [3, 4], "strides": [2, 3], "pads": [0, 2, 1, 0], "ceil_mode": 1}),
    ((1, 2, 9, 10), {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    ((1, 2, 400), {"kernel_shape": [5], "dilations": [3], "pads": [4, 2]}),
    ((1, 2, 5, 6, 7), {"kernel_shape": [2, 3, 2], "strides": [1, 2, 3]}),
    ((1, 2, 7, 7), {"kernel_shape": [7, 7]}),
    ((1, 1, 270, 300), {"kernel_shape": [260, 260], "strides": [9, 20], "pads": [3, 0, 0, 2]}),
    ((0, 2, 4, 4), {"kernel_shape": [2, 2]}),
]


@pytest.mark.parametrize(("shape", "window"), WINDOWS)
@pytest.mark.parametrize(
    ("name", "options"), [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
)
def test_pools(name, options, shape, window):
    check(*transposed(name, [normal(*shape) - 1], **window, **options))


@pytest.mark.parametrize("order", [0, 1])
def test_positions_of_maxima(order):
    x = integers(2, 3, 6, 7, 5).astype(np.float16)
    check(
        *transposed(
            "MaxPool", [x], outputs=2, kernel_shape=[2, 3, 2], pads=[1, 0, 0, 0, 1, 1], storage_order=order
        )
    )


def test_pooling_over_four_axes():
    x = normal(1, 2, 4, 4, 4, 6)
    (y,) = run(*single_node("MaxPool", [x], kernel_shape=[2] * 4, strides=[2] * 4))
    np.testing.assert_array_equal(y, x.reshape(1, 2, 2, 2, 2, 2, 2, 2, 3, 2).max((3, 5, 7, 9)))


def test_a_window_larger_than_the_input_is_refused():
    with pytest.raises(arenascope.InputError, match="window of 5"):
        run(*single_node("MaxPool", [normal(1, 1, 3, 9)], kernel_shape=[5, 5]))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    inputs = [normal(3, 30, 40), np.int64([0, 4, 7, 2, 0, 29]), np.float32(1.5)]
    check(*transposed("Pad", inputs, constant=[1, 2], mode=mode))
    on_host_and_device("Pad", [integers(4), np.int64([2, 3]), np.int64(-(2**40))], mode=mode)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_pad_wider_than_the_tensor(mode):
    x = normal(3)
    (y,) = run(*single_node("Pad", [x, np.int64([8, 7])], constant=[1], mode=mode))
    np.testing.assert_array_equal(y, np.pad(x, (8, 7), mode))


def test_old_and_empty_pads():
    check(*single_node("Pad", [normal(2, 5)], opset=10, pads=[1, -1, 0, 2], value=3.0))
    check(*single_node("Pad", [normal(2, 0), np.int64([0, 1, 0, 2])], constant=[1]))


TRANSFORMS = ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"]
TARGETS = [
    [None, np.float32([1, 1, 0.6, 2.5])],
    [None, None, np.int64([1, 2, 15, 7])],
    [None, None, np.int64([1, 2, 1, 42])],
]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
def test_nearest_ties_fall_as_in_onnxruntime(transform, rounding):
    # onnxruntime computes that one transform in float64, where 0.6 gives no tie.
    shrink = 0.65 if transform == "half_pixel_symmetric" else 0.6
    for target in [[None, np.float32([1, 1, shrink, 2.5])], TARGETS[1], [None, np.float32([1, 1, 2, 3])]]:
        inputs = [normal(1, 2, 10, 14), *target]
        options = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
        check(*single_node("Resize", inputs, constant=range(1, len(inputs)), **options))


@pytest.mark.parametrize(("mode", "antialias"), list(itertools.product(["linear", "cubic"], [0, 1])))
@pytest.mark.parametrize(("transform", "target"), list(zip(TRANSFORMS, TARGETS * 2, strict=False)))
def test_interpolation(mode, antialias, transform, target):
    inputs = [normal(1, 2, 10, 14), *target]
    options = {"mode": mode, "antialias": antialias, "coordinate_transformation_mode": transform}
    check(*transposed("Resize", inputs, constant=range(1, len(inputs)), **options))


def test_a_tie_survives_an_inexact_scale():
    inputs = [normal(22), None, np.float32([0.3])]
    check(*single_node("Resize", inputs, constant=[2], nearest_mode="round_prefer_ceil"))


def test_resizing_more_than_three_axes():
    model, feeds = single_node(
        "Resize", [normal(2, 3, 4, 5), None, None, np.int64([3, 5, 3, 7])], constant=[3], mode="linear"
    )
    np.testing.assert_allclose(run(model, feeds), ReferenceEvaluator(model).run(None, feeds), atol=1e-5)


def test_resized_bytes_are_rounded_and_clamped():
    x = np.uint8([[[[0, 0, 255, 255], [255, 0, 7, 90]]]])
    model, feeds = single_node("Resize", [x, None, np.float32([1, 1, 1, 2])], constant=[2], mode="cubic")
    np.testing.assert_array_equal(run(model, feeds), ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_resizing(mode):
    x = normal(1, 2, 10, 7)
    check(*single_node("Upsample", [x], opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5]))
    check(*single_node("Upsample", [x, np.float32([1, 1, 2, 3])], opset=9, mode=mode))
    check(*single_node("Resize", [x, np.float32([1, 1, 0.7, 1.7])], opset=10, mode=mode))


def test_doubling_is_a_plain_copy():
    model, feeds = single_node("Resize", [normal(1, 2, 3, 4), None, np.float32([1, 1, 2, 2])], constant=[2])
    assert primitives(check(model, feeds)) == ["elementwise"]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample_far_outside(mode, padding, align):
    inputs = [normal(2, 3, 5, 8), normal(2, 9, 10, 2) * 2]
    check(*transposed("GridSample", inputs, mode=mode, padding_mode=padding, align_corners=align), atol=1e-4)


def test_points_that_are_not_finite_stay_inside_the_image():
    grid = np.float32([[[[np.nan, 0], [np.inf, 0], [0, -1e30]]]])
    (y,) = run(*single_node("GridSample", [normal(1, 1, 4, 4), grid]))
    assert not y.any()


BOXES = np.float32([[0, 0, 42, 28], [5.5, 3.25, 20, 30], [-8, -8, 90, 70], [12, 12, 12, 12], [30, 20, 10, 6]])


@pytest.mark.parametrize(("opset", "mode", "ratio"), [(10, "avg", 0), (16, "avg", 2), (10, "max", 0)])
def test_roi_align(opset, mode, ratio):
    inputs = [normal(2, 3, 20, 25), BOXES, np.int64([1, 0, 1, 1, 0])]
    options = {"output_height": 7, "output_width": 3, "sampling_ratio": ratio, "spatial_scale": 0.5}
    check(*transposed("RoiAlign", inputs, opset=opset, mode=mode, **options))


def test_max_roi_pool():
    rois = np.concatenate([np.float32([[1], [0], [1], [1], [0]]), BOXES], 1)
    check(*transposed("MaxRoiPool", [normal(2, 3, 20, 25), rois], pooled_shape=[4, 3], spatial_scale=0.5))


@pytest.mark.parametrize(
    ("box", "owner", "message"),
    [([0, 0, 2, 2], 2, "image 2"), ([0, 0, 1e9, 1e9], 0, "so large"), ([0, 0, np.nan, 1], 0, "not finite")],
)
def test_a_bad_box_is_reported(box, owner, message):
    with pytest.raises(arenascope.InputError, match=message):
        run(*single_node("RoiAlign", [normal(2, 1, 4, 4), np.float32([box]), np.int64([owner])]))


def test_deformable_convolution_with_groups():
    inputs = [
        normal(2, 4, 7, 6),
        normal(6, 2, 3, 2),
        normal(2, 24, 4, 4),
        normal(6),
        abs(normal(2, 12, 4, 4)),
    ]
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 0]}
    model, feeds = single_node("DeformConv", inputs, group=2, offset_group=2, **window)
    check(model, feeds, atol=1e-4)
