"""A fit is checked against planning every size in turn."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arenascope
from arenascope import Adapter, CancelledError, InputError
from arenascope.planning import planner
from arenascope.sizing import search
from support import growing_models
from support.oracle import normal
from support.text_models import build

MIB = 1 << 20
ROWS = build("g (float[batch, 256] x) => (y) { y = MatMul(x, w) }", w=normal(256, 256))
SQUARE = build("g (float[n, 1] x) => (y) { t = Transpose(x) y = Add(x, t) }")
ADAPTER = Adapter(0, "Card", "discrete", "1.3", "", "", (), 64 * MIB, 1024 * MIB, 32768, 32, False, ())


def total(model, **shapes):
    """None for sizes that the model does not take."""
    try:
        return model.plan(shapes).total_bytes
    except InputError:
        return None


@pytest.mark.parametrize("budget", [2 * MIB, 5 * MIB + 17, 2 << 30, 1 << 40])
@pytest.mark.parametrize(("source", "name"), [(ROWS, "batch"), (SQUARE, "n")], ids=["linear", "square"])
def test_the_largest_fits_and_the_next_does_not_in_few_plans(source, name, budget, monkeypatch):
    monkeypatch.setattr(search, "_SPARE_WORK", 0)
    model, plans, schedule = arenascope.load(source), [], planner.schedule
    with monkeypatch.context() as patch:
        patch.setattr(planner, "schedule", lambda *a, **k: plans.append(1) or schedule(*a, **k))
        fit = model.fit(budget, name)

    assert (fit.limited_by, fit.next_value) == ("budget", fit.largest + 1)
    assert fit.plan.total_bytes == total(model, **{name: fit.largest}) <= budget
    assert total(model, **{name: fit.next_value}) > budget
    assert 0 < len(plans) <= 25


def test_sizes_that_are_valid_only_in_steps():
    model = arenascope.load(growing_models.patches())
    fit = model.fit(3 * MIB, "height")
    assert (fit.largest % 32, fit.next_value, fit.limited_by) == (0, fit.largest + 32, "budget")
    assert total(model, height=fit.largest) <= 3 * MIB < total(model, height=fit.next_value)


@pytest.mark.parametrize("budget", range(2, 9))
@pytest.mark.parametrize(("kernel", "stride"), [(1, 2), (8, 8)], ids=["below multiples", "above multiples"])
def test_sizes_that_are_valid_in_clusters(kernel, stride, budget):
    """The first pooling rounds up or down, and its result must be even."""
    text = f"""g (float[1, 4096, n] x) => (y) {{
        a = MaxPool <kernel_shape = [{kernel}], strides = [{stride}]> (x)
        b = MaxPool <kernel_shape = [1], strides = [2]> (a)
        c = Concat <axis = 2> (b, b)
        y = Concat <axis = 1> (a, c)
    }}"""
    model = arenascope.load(build(text))
    fit = model.fit(budget * MIB, "n")
    following = next(size for size in range(fit.largest + 1, 1000) if total(model, n=size))
    assert total(model, n=fit.largest) <= budget * MIB < total(model, n=following)
    assert fit.next_value == following


def test_the_model_binds():
    fit = arenascope.load(growing_models.encoder()).fit(1 << 30, "length", {"batch": 2})
    assert (fit.largest, fit.limited_by, fit.next_value) == (300, "model", None)
    assert fit.plan.dimensions == {"batch": 2, "length": 300}


@pytest.mark.parametrize(("inputs", "shape"), [("float[2, n] x", (7,)), ("float[n, 1] x", (7, 1))])
def test_a_size_that_the_graph_fixes(inputs, shape):
    model = arenascope.load(build(f"g ({inputs}) => (y) {{ y = Add(x, w) }}", w=normal(*shape)))
    fit = model.fit(1 << 30, "n")
    assert (fit.largest, fit.limited_by) == (7, "model")


def test_the_device_binds_by_its_memory_or_its_largest_allocation():
    model = arenascope.load(ROWS)
    fit = model.fit(1 << 40, "batch", adapter=ADAPTER)
    assert (fit.largest, fit.limited_by) == (model.fit(64 * MIB, "batch").largest, "device")

    fit = model.fit(1 << 40, "batch", adapter=dataclasses.replace(ADAPTER, max_allocation_bytes=MIB))
    assert (fit.largest, fit.limited_by) == (MIB // (256 * 4), "device")


def test_the_heap_of_a_software_adapter_does_not_bind():
    software = dataclasses.replace(ADAPTER, kind="software")
    assert arenascope.load(ROWS).fit(128 * MIB, "batch", adapter=software).limited_by == "budget"


def test_threads_that_share_a_new_model_agree():
    model = arenascope.load(growing_models.encoder())
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(lambda _: model.fit(8 * MIB, "batch").largest, range(8)))
    assert found == {arenascope.load(growing_models.encoder()).fit(8 * MIB, "batch").largest}


def test_nothing_fits():
    fit = arenascope.load(growing_models.patches()).fit(1000, "height")
    assert (fit.largest, fit.limited_by, fit.next_value, fit.plan) == (None, "budget", 32, None)
    assert "Nothing fits" in fit.reason


def test_only_sizes_below_the_default_fit():
    model = arenascope.load(
        build("g (float[n] x) => (y) { y = Add(x, w) }", w=np.zeros((50_000, 1), np.float32))
    )
    fit = model.fit(2 * MIB, "n")
    assert fit.largest < model.dimensions[0].default
    assert total(model, n=fit.largest) <= 2 * MIB < total(model, n=fit.largest + 1)


def test_memory_that_does_not_depend_on_the_dimension():
    fit = arenascope.load(build("g (float[n, 0] x) => (y) { y = Neg(x) }")).fit(MIB, "n")
    assert (fit.limited_by, fit.next_value) == ("model", None)
    assert "does not depend on n" in fit.reason


def test_a_partial_plan_is_no_total():
    with pytest.raises(InputError, match="from node find on"):
        arenascope.load(growing_models.needs_data()).fit(1 << 30, "length")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vary": "width"}, "no dimension 'width'"),
        ({"shapes": {"length": 301}}, "length can be at most 300"),
        ({"values": {"x": np.zeros((1, 2, 4), np.float32)}}, "fixes batch"),
        ({"budget_bytes": -1}, "budget"),
    ],
)
def test_questions_without_an_answer(arguments, message):
    with pytest.raises(InputError, match=message):
        arenascope.load(growing_models.encoder()).fit(
            **{"budget_bytes": 1 << 30, "vary": "batch"} | arguments
        )


def test_cancel():
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(CancelledError):
        arenascope.load(ROWS).fit(1 << 30, "batch", cancel=cancel)


@pytest.mark.parametrize(
    ("source", "name", "values", "stride"),
    [
        (growing_models.patches, "height", None, 32),
        (growing_models.sliced, "length", None, 1),
        (growing_models.sliced, "length", {"x": normal(5, 4)}, None),
    ],
)
def test_the_stride_in_which_a_dimension_moves(source, name, values, stride):
    assert arenascope.load(source()).stride(name, values=values) == stride
