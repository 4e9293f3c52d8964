import random
from itertools import combinations, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arenascope.ir.step import ALIGNMENT
from arenascope.planning import placement
from arenascope.planning.occupancy import Interval
from arenascope.planning.placement import place
from arenascope.planning.skyline import stack_up

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
intervals = st.lists(
    st.builds(
        lambda nbytes, first, length: Interval(nbytes, first, first + length),
        st.integers(0, 5000),
        st.integers(-1, 60),
        st.integers(0, 40),
    ),
    max_size=40,
)


def assert_apart(items, offsets):
    for (one, at), (other, other_at) in combinations(zip(items, offsets, strict=True), 2):
        together = one.first <= other.last and other.first <= one.last
        assert not (together and max(at, other_at) < min(at + one.nbytes, other_at + other.nbytes))


@seeded
@given(intervals)
def test_intervals_alive_together_never_overlap(items):
    offsets, top = place(items)
    assert_apart(items, offsets)
    assert all(at % ALIGNMENT == 0 for at in offsets)
    assert top == max((at + item.nbytes for at, item in zip(offsets, items, strict=True)), default=0)
    peak = max(
        sum(i.nbytes + ALIGNMENT for i in items if i.first <= step <= i.last) for step in range(-1, 101)
    )
    assert top <= 1.5 * peak


@seeded
@given(intervals, st.sampled_from([5120, 8192]))
def test_nothing_crosses_a_block(items, block):
    offsets, _ = place(items, block)
    assert_apart(items, offsets)
    assert all(at % block + item.nbytes <= block for at, item in zip(offsets, items, strict=True))


@seeded
@given(intervals)
def test_blocks_change_nothing_until_the_arena_must_split(items):
    offsets, top = place(items)
    assert place(items, top + -top % ALIGNMENT or ALIGNMENT) == (offsets, top)


@seeded
@given(intervals)
def test_pinned_intervals_stay_where_they_are(items):
    items = [Interval(100, -1, 30, pinned=640), Interval(900, -1, 5, pinned=4096), *items]
    offsets, _ = place(items)
    assert offsets[:2] == [640, 4096]
    assert_apart(items, offsets)


def test_a_chain_takes_two_buffers():
    _, top = place([Interval(1024, step, step + 1) for step in range(1000)])
    assert top == 2048


def test_the_live_peak_is_reached_where_no_fixed_order_does():
    sizes_and_lives = [(5, 3, 3), (1, 3, 5), (4, 2, 4), (3, 4, 4), (2, 2, 2), (3, 4, 6)]
    items = [Interval(size << 16, first, last) for size, first, last in sizes_and_lives]
    offsets, top = place(items, floor=11 << 16)
    assert_apart(items, offsets)
    assert top == 11 << 16


def mixed_skips(count, seed=0):
    rng = random.Random(seed)
    lasts = [rng.choice([first + 1, rng.randint(first, count)]) for first in range(count)]
    return [Interval(64 * rng.randint(1, 64), first, last) for first, last in enumerate(lasts)]


def live_peak(items):
    return max(sum(i.nbytes for i in items if i.first <= one.first <= i.last) for one in items)


@seeded
@given(intervals.filter(bool), st.sampled_from([None, 5120]), st.booleans())
def test_stacking_from_the_bottom_keeps_every_rule(items, block, backwards):
    items = [Interval(900, -1, 5, pinned=4096), *items]
    offsets = stack_up(items, block, backwards=backwards)
    assert offsets[0] == 4096
    assert_apart(items, offsets)
    assert all(at % ALIGNMENT == 0 for at in offsets)
    assert not block or all(at % block + i.nbytes <= block for at, i in zip(offsets, items, strict=True))


def test_a_crowd_is_still_placed_near_its_peak(monkeypatch):
    monkeypatch.setattr(placement, "_RANGES_PER_INTERVAL", 1)
    items = mixed_skips(600)
    offsets, top = place(items, floor=live_peak(items))
    assert_apart(items, offsets)
    assert top <= 1.12 * live_peak(items)


def test_others_use_the_bytes_of_an_idle_interval():
    items = [Interval(1024, 0, 9, idle=((3, 6),)), Interval(1024, 3, 6), Interval(64, 6, 7)]
    assert place(items, floor=1088) == ([0, 0, 1024], 1088)


@pytest.mark.parametrize("seed", range(6))
def test_tensors_that_are_all_alive_fill_blocks_as_well_as_any_order_does(seed):
    rng = random.Random(seed)
    sizes = [6400 * rng.randint(20, 70) for _ in range(6)]
    block = 640_000

    def end_to_end(order):
        top = 0
        for size in order:
            top += size + (-top % block if top % block + size > block else 0)
        return top

    _, top = place([Interval(size, 0, 1) for size in sizes], block, sum(sizes))
    assert top <= 1.005 * min(map(end_to_end, permutations(sizes)))
