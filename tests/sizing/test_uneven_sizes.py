"""Models that take only some sizes, or whose memory does not rise steadily."""

from dataclasses import replace

import numpy as np
import pytest

import arenascope
from arenascope import InputError
from arenascope.sizing import search
from arenascope.units import GIB, MIB
from support import growing_models
from support.session_models import fan
from support.text_models import build

CARD = arenascope.Adapter(0, "Card", "discrete", "1.3", "", "", (), 80 * GIB, 2 * GIB, 32768, 32, False, ())


def test_sizes_that_are_valid_in_windows():
    model = arenascope.load(growing_models.pyramid())
    fit = model.fit(GIB, "height", {"width": 640})
    assert (fit.largest, fit.safe_up_to, fit.next_value, fit.limited_by) == (59_846, 59_846, 59_871, "budget")
    assert not fit.notes


@pytest.mark.parametrize("height", [223, 224, 227, 230])
def test_the_stride_leads_from_window_to_window(height):
    assert arenascope.load(growing_models.pyramid()).stride("height", {"height": height}) == 32


def test_a_size_between_two_windows_is_pointed_to_both():
    with pytest.raises(InputError, match=r"1 below to 6 above a multiple of 32, such as 1062 or 1087"):
        arenascope.load(growing_models.pyramid()).plan({"height": 1080})


@pytest.mark.parametrize(("mib", "largest", "safe"), [(8, 128, 64), (4, 64, None), (1000, 16_000, 8_000)])
def test_a_size_that_needs_no_padding_fits_where_smaller_ones_do_not(mib, largest, safe):
    fit = arenascope.load(growing_models.padded()).fit(mib * MIB, "length", {"batch": 64})
    assert (fit.largest, fit.safe_up_to) == (largest, safe)
    assert (fit.safe_plan and fit.safe_plan.dimensions["length"]) == safe
    assert f"length={largest} fits, but length={(safe or 0) + 1} needs" in fit.notes[0]


def squares():
    text = """g (float[tokens, 65536] x) => (y) {
        count = Shape <end = 1> (x)  real = Cast <to = 1> (count)  root = Sqrt (real)
        side = Cast <to = 7> (root)  grid = Concat <axis = 0> (side, side, width)
        image = Reshape (x, grid)  y = Neg (image) }"""
    return arenascope.load(build(text, width=[65536]))


def test_sizes_that_follow_no_cycle():
    fit = squares().fit(50 * MIB, "tokens")
    assert (fit.largest, fit.next_value, fit.limited_by) == (196, 225, "budget")


def test_a_search_that_was_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(search, "_MAX_WORK", 200)
    fit = arenascope.load(growing_models.padded()).fit(100 * MIB, "length", {"batch": 64})
    assert "not all that could matter" in fit.notes[-1]


def test_an_arena_of_several_blocks():
    model, shapes = fan(6), {"columns": 1024}
    fit = model.fit(7 * GIB, "rows", shapes, adapter=CARD)
    # Above 1 GiB no two of the six share a block of 2 GiB, and five whole blocks are too much.
    assert fit.largest == GIB // 4096
    assert model.plan(fit.next_dimensions, adapter=CARD).total_bytes > 10 * GIB

    unbroken = model.fit(7 * GIB, "rows", shapes)
    assert unbroken.largest > fit.largest
    assert "at most 2 GiB at once needs 11.2 GiB" in unbroken.notes[0]
    assert model.fit(7 * GIB, "rows", shapes, adapter=replace(CARD, max_allocation_bytes=8 * GIB)).notes == ()


@pytest.mark.parametrize("budget", [3000, 5000, 20_000])
def test_a_cost_that_moves_in_jumps_both_ways(budget):
    def cost_at(rows):
        return (1 << (rows - 1).bit_length()) * (12 if 150 < rows < 200 else 8) + rows

    fits = [rows for rows in range(1, budget) if cost_at(rows) <= budget]
    safe = next(rows for rows in fits if cost_at(rows + 1) > budget)
    model = arenascope.load(build("g (float[rows, 8] x) => (y) { y = Add(x, w) }", w=np.ones(8, np.float32)))
    fit = model.fit(budget, "rows", cost=lambda plan: cost_at(plan.dimensions["rows"]))
    assert (fit.largest, fit.safe_up_to) == (fits[-1], safe)
