"""Planning's work follows the size of the graph, and no stretch of it goes without a look at the cancel."""

import gc
import threading

import pytest

import arenascope
from arenascope import cancellation
from arenascope.planning import placement
from support.large_graphs import FAMILIES, layers
from support.work import WorkCounter


class Watched(threading.Event):
    """Notes the most work between two looks at it."""

    def __init__(self, counter):
        super().__init__()
        self._counter, self._last, self.longest = counter, 0, 0

    def is_set(self):
        self.longest = max(self.longest, self._counter.lines - self._last)
        self._last = self._counter.lines
        return False


def work_and_longest_stretch(model):
    with WorkCounter() as counter, cancellation.cancellable(watched := Watched(counter)):
        assert arenascope.load(model).plan().tensors
    watched.is_set()
    return counter.lines, watched.longest


@pytest.mark.parametrize("family", FAMILIES)
def test_ten_times_the_graph_is_ten_times_the_work_and_all_can_be_cancelled(family, monkeypatch):
    monkeypatch.setattr(placement, "_RETRIED_INTERVALS", 0)  # a fixed cost, which would hide any growth
    monkeypatch.setattr(cancellation, "_ITEMS_PER_CHECK", 8)
    monkeypatch.setattr(cancellation, "_ITEMS_PER_SORT", 32)
    arenascope.load(family(12)).plan()
    (small, _), (large, longest) = (work_and_longest_stretch(family(count)) for count in (36, 360))
    assert large <= 12 * small
    assert longest <= large / 100


def test_full_collections_wait_for_a_plan_and_no_longer():
    before, during = gc.get_threshold(), set()

    class Looking(threading.Event):
        def is_set(self):
            during.add(gc.get_threshold())
            return True

    with pytest.raises(arenascope.CancelledError):
        arenascope.load(layers(8)).plan(cancel=Looking())
    assert all(young == before[0] and full > 1000 * before[2] for young, _, full in during) and during
    assert gc.get_threshold() == before


def test_a_long_sort_gives_the_order_of_a_plain_one(monkeypatch):
    monkeypatch.setattr(cancellation, "_ITEMS_PER_SORT", 7)
    assert cancellation.checked_sort(range(100), lambda n: n * 37 % 10) == sorted(
        range(100), key=lambda n: n * 37 % 10
    )
