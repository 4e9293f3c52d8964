"""Laws for scratch: found from small runs, and checked at a shape far beyond them."""

import pytest

from arenascope_app.prediction.axes import Axes
from arenascope_app.prediction.laws import scratch_law

SMALL = [(3, 23), (2, 47), (5, 33), (4, 29), (2, 37), (3, 43)]
LARGE = 64, 4096


def extrapolated(size):
    axes = Axes([{"x": (batch, length, 384)} for batch, length in SMALL])
    law = scratch_law(tuple(size(*each) for each in SMALL), [tuple(zip(*SMALL, strict=True))], axes)
    return law.at(axes.sizes({"x": (*LARGE, 384)})), law.exact


@pytest.mark.parametrize(
    "size",
    [
        lambda batch, length: 65_536,
        lambda batch, length: 1536 * length,
        lambda batch, length: 48 * batch * length**2,
        lambda batch, length: 4608 * batch * length + 70_000,
        lambda batch, length: 48 * batch * length**2 + 4608 * batch * length,
        lambda batch, length: -(-(1540 * batch * length) // 256) * 256 + 64,
    ],
)
def test_a_sum_of_products_is_found(size):
    assert extrapolated(size) == (pytest.approx(size(*LARGE), rel=0.002), True)


def test_a_size_that_jumps_is_marked_as_doubtful():
    nbytes, exact = extrapolated(lambda batch, length: 4000 * batch * length * (1 + batch % 2))
    assert not exact
    assert 0.99 <= nbytes / (4000 * 64 * 4096) <= 2.01


def test_axes_that_part_at_a_large_shape_are_noticed():
    def shapes(length):
        return {"x": (length,), "window": (min(length, 512),)}

    axes = Axes([shapes(length) for _, length in SMALL])
    assert axes.sizes(shapes(500)) is not None
    assert axes.sizes(shapes(513)) is None
