"""Memory against time: one run, made to fit ever smaller budgets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from arenascope import Plan
from arenascope_app.analysis.made_to_fit import floor_text
from arenascope_app.analysis.needs import MustMeasureError
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.analysis.trials import Bench
from arenascope_app.monitor.target import Target

_ARENA_SHARES = (0.7, 0.5, 0.35, 0.2, 0.1)  # beside all the weights
_SHARES = (0.7, 0.5, 0.35, 0.25, 0.15, 0.08)  # of the total
_WORTH_LISTING = 0.95  # of the point before
_MOST_SLOWDOWN_MEASURED = 10
_TIMED_RUNS = 3


@dataclass(frozen=True)
class Deal:
    budget_bytes: int
    total_bytes: int
    streamed_bytes: int
    waiting_bytes: int
    most_slices: int  # of any one stretch
    predicted_ratio: float  # of its time to that of the whole run
    ms: float | None = None


@dataclass(frozen=True)
class TradeOff:
    target: Target
    dimensions: Mapping[str, int]
    deals: tuple[Deal, ...]  # the whole run first, then by falling memory
    floor: str = ""  # known once it is complete
    adapter: str = ""  # on which the times were measured

    def measured_ratio(self, deal: Deal) -> float | None:
        whole = self.deals[0].ms
        return deal.ms / whole if deal.ms and whole else None

    @property
    def whose(self) -> str:
        measured = f"; measured on {self.adapter}" if self.adapter else ""
        return f"{self.target.title}: memory planned, time roughly predicted for a large GPU{measured}"


def trade_off(space: ShapeSpace) -> Iterator[TradeOff]:
    """Ever longer curves, for a target with `make_fit`. The last one ends at the floor."""
    whole = space.whole.plan()
    if whole.partial:
        raise MustMeasureError(f"From node {whole.partial_from} on, the memory depends on the data.")

    def deal(plan: Plan, budget: int) -> Deal:
        slices, ratio = max((each.count for each in plan.slices), default=0), plan.time_against(whole)
        return Deal(budget, plan.total_bytes, plan.streamed_bytes, plan.waiting_bytes, slices, ratio)

    yield (curve := TradeOff(space.target, whole.dimensions, (deal(whole, whole.total_bytes),)))
    floor = replace(space, room=0).plan()
    budgets = {whole.constant_bytes + int(whole.arena_bytes * share) for share in _ARENA_SHARES}
    budgets |= {int(whole.total_bytes * share) for share in _SHARES}
    for budget in [
        *sorted((each for each in budgets if each > floor.total_bytes), reverse=True),
        floor.total_bytes,
    ]:
        if budget < curve.deals[-1].total_bytes * _WORTH_LISTING:
            found = deal(replace(space, room=budget).plan(), budget)
            better = (each for each in curve.deals[1:] if each.predicted_ratio < found.predicted_ratio)
            yield (curve := replace(curve, deals=(curve.deals[0], *better, found)))
    yield replace(curve, floor=floor_text(floor))


def timed(curve: TradeOff, bench: Bench) -> TradeOff:
    """Leaves out what this device cannot run as it was planned, and what would take very long."""
    deals, adapter = [], ""
    for deal in curve.deals:
        if deal.predicted_ratio <= _MOST_SLOWDOWN_MEASURED:
            trial = bench.run(curve.dimensions, deal.budget_bytes, timed_runs=_TIMED_RUNS)
            if trial.failure and not trial.ran_out:
                raise MustMeasureError(trial.failure.text)
            if trial.snapshot and trial.need and trial.need.total_bytes == deal.total_bytes:
                deal, adapter = replace(deal, ms=trial.ms), trial.snapshot.adapter
        deals.append(deal)
    return replace(curve, deals=tuple(deals), adapter=adapter)
