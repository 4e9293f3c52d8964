"""What to run in place of a shape that does not fit."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from arenascope.cancellation import time_limit
from arenascope.errors import InputError, ModelError
from arenascope.inputs.feeds import Values
from arenascope.inputs.signature import sizes_text
from arenascope.ir.segment import Segment
from arenascope.limits import SEARCH_SECONDS
from arenascope.plan import Plan
from arenascope.planning.lifetimes import find_lifetimes, live_bytes
from arenascope.sizing.budget import Budget
from arenascope.sizing.fit import Fit, find_fit
from arenascope.sizing.sizer import Sizer


class Hint(NamedTuple):
    dimensions: Mapping[str, int]
    sentence: str


def find_hint(
    sizer: Sizer, refused: Mapping[str, int], values: Values, budget: Budget, last_run: Plan | None
) -> Hint | None:
    """A planned shape or, where none is found in time or the data decides, the one that ran last."""
    with time_limit(SEARCH_SECONDS):
        if hint := _planned(sizer, refused, values, budget):
            return hint
    if last_run and last_run.dimensions and last_run.total_bytes <= budget.room:
        data = ", with other data" if last_run.dimensions == refused else ""
        return Hint(last_run.dimensions, f"{sizes_text(last_run.dimensions)} has run within this{data}.")
    return None


def made_to_fit(sizer: Sizer, dimensions: Mapping[str, int], values: Values) -> Plan | None:
    """The plan within the budget of `sizer`, if one is found in time that holds for the caller's data."""
    with time_limit(SEARCH_SECONDS), suppress(InputError, ModelError):
        case = sizer.resolver.case(dimensions, values)
        schedule = sizer.try_schedule(case)
        budget, block = sizer.target.budget_bytes or 0, sizer.target.block_bytes
        certain = not schedule.partial_from and schedule.values_read.keys() <= values.keys()
        if certain and schedule.total_bytes <= budget and (not block or schedule.largest_bytes <= block):
            return schedule.to_plan(case.binding.dimensions)
    return None


def peak_node(segment: Segment) -> str:
    """Where the most is alive on the device, in words."""
    steps, results = segment.steps, {result.storage for result in segment.results}
    lifetimes = find_lifetimes(
        steps, [*segment.feeds.values(), *segment.carried, *segment.cached], results, in_place=True
    )
    live = live_bytes(lifetimes, len(steps))[1:]
    named = [at for at, step in enumerate(steps) if step.nodes]
    return f"node {steps[max(named, key=live.__getitem__)].nodes[0]}" if named else "the inputs"


def _planned(sizer: Sizer, refused: Mapping[str, int], values: Values, budget: Budget) -> Hint | None:
    """Lowers the first dimension, usually the batch, and the next only if its smallest is still too much."""
    lowered: dict[str, int] = {}
    for name, size in refused.items():
        if size <= 1 or name in lowered:
            continue
        try:
            fit = find_fit(sizer, sizer.resolver.case({**refused, **lowered}, values), budget, [name])
        except InputError:
            continue  # a given value fixes this dimension, or the data decides
        if fit.plan is None:
            lowered |= {each: (fit.next_dimensions or refused)[each] for each in fit.varied}
        elif (fit.safe_up_to or 0) < size:
            return _of_fit(fit, lowered)
    return None


def _of_fit(fit: Fit, lowered: Mapping[str, int]) -> Hint:
    plan = fit.safe_plan or fit.plan
    assert plan is not None
    shape = sizes_text({**lowered, **{name: plan.dimensions[name] for name in fit.varied}})
    if fit.safe_up_to == fit.largest:
        return Hint(plan.dimensions, f"{shape} fits.")
    if fit.safe_up_to is None:
        return Hint(plan.dimensions, f"{shape} fits, though some smaller sizes do not.")
    return Hint(plan.dimensions, f"{shape} fits, as does every smaller size and some up to {fit.largest}.")
