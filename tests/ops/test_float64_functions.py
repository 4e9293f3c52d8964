"""The functions that shaders build from series in float64."""

import numpy as np
import pytest

from support.oracle import single_node
from support.tensors import run


@pytest.mark.parametrize("name", ["Exp", "Expm1", "Log", "Log1p", "Tanh"])
def test_full_precision_over_the_whole_range(name):
    sizes = np.concatenate(
        [np.geomspace(1e-300, 1e300, 601), np.linspace(0, 3, 301), [709, 710, np.inf, np.nan]]
    )
    x = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        wanted = getattr(np, name.lower())(x)
    np.testing.assert_allclose(*run(*single_node(name, [x], opset=29)), wanted, rtol=2e-15, atol=1e-305)


@pytest.mark.parametrize("name", ["Sin", "Cos"])
def test_waves_keep_their_precision_at_far_positions(name):
    x = np.concatenate([np.linspace(-7, 7, 301), np.geomspace(1e-9, 1e8, 300)])
    np.testing.assert_allclose(
        *run(*single_node(name, [x])), getattr(np, name.lower())(x), rtol=0, atol=1e-14
    )


def test_powers_of_any_sign():
    x, y = np.meshgrid([-2.5, -1, 0, 1, 0.3, 1e4], [-3, -0.5, 0, 2, 5, 0.25])
    with np.errstate(all="ignore"):
        wanted = x**y
    np.testing.assert_allclose(*run(*single_node("Pow", [x, y])), wanted, rtol=1e-13)


def test_rounding_of_ties_and_of_large_numbers():
    x = np.array([2.5, -3.5, -0.3, 2**25 + 0.25, 2**25 + 1.5, -(2**40) - 0.5, 2.0**60, np.inf, np.nan])
    np.testing.assert_array_equal(*run(*single_node("Round", [x])), np.rint(x))
