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
