from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from arenascope.ir.step import ALIGNMENT
from arenascope.planning.placement import Interval, place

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
