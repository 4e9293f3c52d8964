"""On random graphs, a fit is what planning every size in turn gives."""

import random
from dataclasses import replace

import pytest

import arenascope
from support.sized_graphs import CHANNELS, sized_graph

MIB = 1 << 20
ADAPTER = arenascope.Adapter(0, "Card", "discrete", "1.3", "", "", (), 1 << 40, 1 << 40, 32768, 32, False, ())


def scan(model, adapter, end):
    """The total bytes and the largest tensor at each size that the model takes."""
    needs = {}
    for size in range(1, end):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(arenascope.sizing.sizer.Sizer, "explain", lambda _, error, __: error)  # for speed
            try:
                plan = model.plan({"n": size}, adapter=adapter)
            except (arenascope.InputError, arenascope.ModelError):
                continue
        needs[size] = plan.total_bytes, max(tensor.nbytes for tensor in plan.tensors)
    return needs


def compare(seed, most_mib=6):
    rng = random.Random(seed)
    adapter = replace(ADAPTER, max_allocation_bytes=rng.choice([1, 2, 3, 1024]) * MIB)
    model = arenascope.load(sized_graph(seed))
    needs = scan(
        model, adapter, most_mib * MIB // (4 * CHANNELS) + 2
    )  # from there the input alone is too much
    for budget in rng.sample(range(2 * MIB, most_mib * MIB + 1, MIB), 2) if needs else ():
        fits = {
            n: total <= budget and most <= adapter.max_allocation_bytes for n, (total, most) in needs.items()
        }
        largest = max((size for size in fits if fits[size]), default=None)
        first_over = min((size for size in fits if not fits[size]), default=1 << 62)
        safe = max((size for size in fits if size < first_over), default=None)
        fit = model.fit(budget, "n", adapter=adapter)
        assert (fit.largest, fit.safe_up_to) == (largest, safe), (seed, budget)
        if following := min((size for size in fits if size > (largest or 0)), default=None):
            assert fit.next_value == following, (seed, budget)
    return len(needs)


@pytest.mark.parametrize("first_seed", range(0, 24, 4))
def test_a_fit_equals_a_full_scan(first_seed, monkeypatch):
    monkeypatch.setenv("ARENASCOPE_VALIDATION", "0")
    assert sum(compare(seed) for seed in range(first_seed, first_seed + 4)) > 0
