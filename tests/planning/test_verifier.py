"""The verifier stands in for synchronization validation, so each kind of defect must trip it."""

from dataclasses import replace

import pytest

from arenascope.ir.dtype import DType
from arenascope.ir.segment import Segment
from arenascope.ir.tensor import Storage, Tensor
from arenascope.kernels.elementwise import Apply, Elementwise
from arenascope.kernels.operations import Domain
from arenascope.planning.verifier import PlanDefect, verify

X, T, Y = (Tensor(Storage(name, DType.float32, (4, 4)), (4, 4)) for name in "xty")


def step(out, *operands):
    return Elementwise(out=out, expression=Apply("add", operands), domain=Domain.FLOAT)


def at(x, t, y):
    return {X.storage: x, T.storage: t, Y.storage: y}


SOUND = Segment(
    steps=(step(T, X, 1), step(Y, T, X)),
    barriers=(False, True),
    offsets=at(0, 64, 128),
    feeds={"x": X.storage},
    carried=(),
    results=(Y,),
    required_bytes=192,
)


@pytest.mark.parametrize("offsets", [at(0, 64, 128), at(0, 64, 64), at(0, 64, 0)])
def test_sound_plans_pass_also_in_place(offsets):
    assert verify(replace(SOUND, offsets=offsets)) is None


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"barriers": (False, False)}, "races"),
        ({"offsets": at(0, 0, 128)}, "overwritten"),
        ({"offsets": at(0, 64, 132), "required_bytes": 256}, "misaligned"),
        ({"required_bytes": 128}, "leaves the arena"),
        ({"feeds": {}}, "unwritten"),
        ({"steps": (step(T, X, 1), step(Y, T.permute((1, 0)), X)), "offsets": at(0, 64, 64)}, "tramples"),
        ({"steps": (step(T, X, 1), step(Y, Tensor(T.storage, (4, 4), None, 1), X))}, "reaches outside"),
        ({"results": (Y, T), "offsets": at(0, 64, 64)}, "lost"),
    ],
)
def test_each_defect_is_found(changes, complaint):
    with pytest.raises(PlanDefect, match=complaint):
        verify(replace(SOUND, **changes))


def filled_from(*first_rows):
    """Two steps write two rows of T each, with no barrier between them."""
    parts = [
        step(Tensor(T.storage, (2, 4), None, 4 * row), Tensor(X.storage, (2, 4)), 1) for row in first_rows
    ]
    return replace(SOUND, steps=(*parts, step(Y, T, X)), barriers=(False, False, True))


def test_steps_may_write_one_storage_together_only_where_their_parts_are_apart():
    assert verify(filled_from(0, 2)) is None
    with pytest.raises(PlanDefect, match="races"):
        verify(filled_from(0, 1))


def test_a_storage_may_not_cross_a_block():
    with pytest.raises(PlanDefect, match="crosses"):
        verify(SOUND, block_bytes=96)
