"""Reductions and running totals beyond what the node cases reach: long, strided and of every type."""

import numpy as np
import pytest

import arenascope
from support.oracle import assert_same, check, normal, single_node
from support.tensors import integers, on_host_and_device, run, transposed


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5, 7), [1]),
        ((300, 49), [1]),
        ((3, 1000), [1]),
        ((2, 40_000), [1]),
        ((1000, 3), [0]),
        ((2, 128, 70), [1]),
        ((20_000, 40), [0]),
        ((6, 5, 40, 9), [0, 2]),
        ((300_001,), [0]),
        ((2,) * 11, [0, 2, 4, 6, 8, 10]),
    ],
)
def test_sums_rows_and_columns(shape, axes):
    x = integers(*shape).astype(np.float32)  # whole numbers, so that one element too few shows
    check(*single_node("ReduceSum", [x, axes], constant=[1], keepdims=0), rtol=0, atol=0)


def test_sixteen_million_ones():
    (total,) = run(*single_node("ReduceSum", [np.ones(16_000_000, np.float32)], keepdims=0))
    assert total == 16_000_000


@pytest.mark.parametrize(
    "name", ["Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
)
def test_each_reduction_in_stages_over_a_view(name):
    x = 1 + normal(3, 4, 5000) / 100
    check(*transposed(f"Reduce{name}", [x], opset=13, axes=[0, 2]))


@pytest.mark.parametrize("name", ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp"])
def test_host_and_device_agree_on_integers(name):
    on_host_and_device(f"Reduce{name}", [integers(4, 3, dtype=np.int32)], opset=11, axes=[1])


@pytest.mark.parametrize(
    ("name", "x", "wanted"),
    [
        ("ReduceSum", np.int64([2**53, 1, 2**40]), 2**53 + 1 + 2**40),
        ("ReduceMax", np.uint64([5, 2**63 + 1, 2**63]), 2**63 + 1),
        ("ReduceMin", np.int8([5, -128, 127]), -128),
        ("ReduceSum", np.float64([1, 1e-12, 1e-12]), 1 + 1e-12 + 1e-12),
        ("ReduceMean", np.full(50_000, 60_000, np.float16), 60_000),
        ("ReduceL2", np.full(4, 1000, np.float16), 2000),
        ("ReduceMax", np.float32([1, np.nan, 3]), np.nan),
        ("ReduceMax", np.float32([-np.inf, -np.inf]), -np.inf),
        ("ReduceLogSumExp", np.float32([-np.inf, 1000, -np.inf]), 1000),
        ("ReduceLogSumExp", np.float32([-np.inf, -np.inf]), -np.inf),
        ("ReduceProd", np.float32([]), 1),
        ("ReduceMin", np.int32([]), 2**31 - 1),
    ],
)
def test_extreme_values(name, x, wanted):
    (total,) = run(*single_node(name, [x], keepdims=0))
    np.testing.assert_array_equal(total, np.array(wanted, x.dtype), strict=True)


def test_without_axes_a_noop_still_squares():
    x = normal(2, 3)
    (y,) = run(*single_node("ReduceSumSquare", [x], noop_with_empty_axes=1))
    np.testing.assert_allclose(y, x * x, rtol=1e-6)


@pytest.mark.parametrize("name", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
def test_ties_are_broken_across_stages(name, last):
    for shape, axis in (((2, 40_000), 1), ((3000, 33), 0), ((4, 5), 1)):
        on_host_and_device(name, [integers(*shape).astype(np.float32)], axis=axis, select_last_index=last)


def test_an_empty_axis_has_no_maximum():
    with pytest.raises(arenascope.InputError, match="empty"):
        run(*single_node("ArgMax", [normal(2, 0)], axis=1))


def test_old_hardmax_flattens():
    check(*single_node("Hardmax", [normal(2, 3, 4)], opset=11, axis=1))


@pytest.mark.parametrize(("shape", "axis"), [((3, 5), 1), ((2, 257, 3), 1), ((70_000,), 0), ((0, 4), 1)])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 1)])
def test_running_sums(shape, axis, exclusive, reverse):
    inputs = [integers(*shape), np.int64(axis)]
    on_host_and_device("CumSum", inputs, exclusive=exclusive, reverse=reverse)


def test_running_product_and_log_sum_exp_of_long_views():
    x = 1 + normal(600, 3) / 100
    (product,) = run(*transposed("CumProd", [x, np.int64(0)], constant=[1], opset=26))
    (total,) = run(*transposed("LogCumSumExp", [x * 500], opset=29))
    wanted = {"product": np.cumprod(x, 0), "total": np.logaddexp.accumulate(x * 500, 0)}
    assert_same({"product": product, "total": total}, wanted, rtol=1e-5)
