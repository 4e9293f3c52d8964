"""Operators of old files, which onnxruntime still runs."""

import numpy as np
import pytest

from support.oracle import check, normal, single_node

IMAGE = normal(2, 3, 5, 6)


@pytest.mark.parametrize(
    ("name", "others", "options"),
    [
        ("Affine", [], {"alpha": 2.0, "beta": -1.0}),
        ("ImageScaler", [], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("ScaledTanh", [], {"alpha": 2.0, "beta": 0.3}),
        ("ParametricSoftplus", [], {"alpha": 2.0, "beta": 0.3}),
        ("Crop", [], {"border": [1, 2, 3, 0]}),
        ("Crop", [], {"border": [2, 1, 0, 0], "scale": [2, 3]}),
        ("DynamicSlice", [np.array([1]), np.array([-1]), np.array([3])], {}),
        ("Trilu", [], {"domain": "com.microsoft", "upper": 0}),
        ("GridSample", [normal(2, 3, 3, 2)], {"domain": "com.microsoft", "mode": "bilinear"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_agrees_with_onnxruntime(name, others, options):
    check(*single_node(name, [IMAGE, *others], opset=9, **options))
