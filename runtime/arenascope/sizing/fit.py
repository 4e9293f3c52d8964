"""The largest size that stays inside a memory budget, and the words that go with it."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain, count

from arenascope.errors import InputError
from arenascope.inputs.binding import listed
from arenascope.inputs.defaults import COMMON_SIZES
from arenascope.inputs.resolver import Case
from arenascope.inputs.signature import sizes_text
from arenascope.plan import Plan
from arenascope.sizing.budget import Budget, Limit
from arenascope.sizing.growth import Growth
from arenascope.sizing.links import linked_to
from arenascope.sizing.search import Search
from arenascope.sizing.sizer import Sizer
from arenascope.units import MIB, format_bytes

_MAX_EXACT_RATE = 64  # 16:9 and 64:27 are kept exactly; 1000:563 is kept to the nearest whole size
_SMALLEST_COMMON_BLOCK = 2048 * MIB


@dataclass(frozen=True)
class Fit:
    """`largest` fits, and no larger size that the model takes does; `next_value` is the first of those.

    Every size up to `safe_up_to` fits too, which is less than `largest` where memory does not rise steadily.
    Each is None where there is no such size, and so is its plan. Sizes are those of `dimension`, the first of
    those that were `varied`.
    """

    dimension: str
    largest: int | None
    limited_by: Limit
    next_value: int | None
    reason: str
    plan: Plan | None
    safe_up_to: int | None = None
    safe_plan: Plan | None = field(default=None, repr=False)
    varied: tuple[str, ...] = ()
    next_dimensions: Mapping[str, int] | None = field(default=None, hash=False)
    notes: tuple[str, ...] = ()  # what a reader must be told beside the answer


def find_fit(sizer: Sizer, case: Case, budget: Budget, vary: Sequence[str], in_ratio: bool = False) -> Fit:
    """The dimensions in `vary` grow equally or, with `in_ratio`, in the ratio that they have in `case`."""
    if not vary or len(set(vary)) < len(vary):
        raise InputError("Name the dimension to vary, or several different ones that grow together.")
    sizer.growth(case, dict.fromkeys(vary, 1))  # refuses a name that is no free dimension
    rates = _rates(case.binding.dimensions, vary) if in_ratio else dict.fromkeys(vary, Fraction(1))
    notes = []
    for name in vary:
        if linked := linked_to(sizer, case, name, rates):
            rates |= dict.fromkeys(linked, rates[name])
            verb = "grows" if len(linked) == 1 else "grow"
            notes.append(f"{listed(linked)} {verb} with {name}, since the model takes them for one axis.")
    growth = sizer.growth(case, rates)
    if growth.fixed_by:
        raise InputError(
            f"The value given for {growth.fixed_by[0]} fixes {' or '.join(vary)}. "
            "Leave that value out to vary it."
        )
    if sizer.target.make_fit:  # its plans take ten times as long, so they are made only where they tell
        search = Search(sizer.within(None).growth(case, rates), budget, sizer.within(0).growth(case, rates))
    else:
        search = Search(growth, budget)
    asked = case.binding.dimensions[vary[0]], sizer.resolver.defaults().sizes.get(vary[0], 1)
    start, default = (round(size / rates[vary[0]]) for size in asked)
    search.survey.takes(start)
    good = search.survey.first_taken(filter(None, chain((default, start), COMMON_SIZES, count(1))))
    if good is None:
        sizer.schedule(growth.case(start or 1))  # another dimension is at fault, and this says which
    search.run(good or 1)
    if sizer.target.make_fit:
        search.settle_by(growth)
    fit = _answer(search, growth, vary)
    notes += [*_unsteadiness(search, growth, vary), *_caveats(search, vary[0])]
    if fit.plan and search.largest and not (budget.adapter or budget.cost):
        notes += _block_warning(sizer, growth.case(search.largest), fit.plan, budget.room)
    return replace(fit, varied=tuple(rates), notes=tuple(notes))


def _rates(sizes: Mapping[str, int], vary: Sequence[str]) -> dict[str, Fraction]:
    if zero := next((name for name in vary if not sizes[name]), None):
        raise InputError(
            f"{zero}=0 gives no ratio. Give each varied dimension a size above 0, or none of them."
        )
    largest = max(sizes[name] for name in vary)
    unit = math.gcd(*(sizes[name] for name in vary))
    unit = unit if largest // unit <= _MAX_EXACT_RATE else largest
    return {name: Fraction(sizes[name], unit) for name in vary}


def _answer(search: Search, growth: Growth, vary: Sequence[str]) -> Fit:
    def value(size: int | None) -> int | None:
        return None if size is None else growth.sizes(size)[vary[0]]

    def plan(size: int | None) -> Plan | None:
        if size is None:
            return None
        case, schedule = growth.schedule(size)
        return schedule.to_plan(case.binding.dimensions)

    largest, following = search.largest, search.next_value
    limit: Limit = "model"
    if following is not None:
        verdict = search.verdicts[following]
        limit, shape = verdict.limit or "budget", _text(growth, following, vary)
        reason = (
            f"{shape} {verdict.why}." if largest else f"Nothing fits: {shape}, the smallest, {verdict.why}."
        )
    elif search.is_endless:
        same = f"it is the same at {value(min(search.verdicts))} as at {value(largest)}"
        reason = f"The memory does not depend on {vary[0]}: {same}."
    else:
        beyond = min((size for size in search.survey.refused if size > (largest or 0)), default=None)
        why = "" if beyond is None else search.survey.refused[beyond].why
        reason = f"The model takes no {vary[0]} above {value(largest)}. {why}".strip()
    return Fit(
        vary[0],
        value(largest),
        limit,
        value(following),
        reason,
        plan(largest),
        value(search.safe_up_to),
        plan(search.safe_up_to),
        next_dimensions=None if following is None else growth.case(following).binding.dimensions,
    )


def _text(growth: Growth, size: int, names: Collection[str]) -> str:
    return sizes_text({name: each for name, each in growth.sizes(size).items() if name in names})


def _unsteadiness(search: Search, growth: Growth, vary: Sequence[str]) -> Iterator[str]:
    over, largest = search.first_over, search.largest
    if over and largest and over < largest:
        yield (
            f"Memory does not rise steadily: {_text(growth, largest, vary)} fits, but "
            f"{_text(growth, over, vary)} {search.verdicts[over].why}."
        )


def _caveats(search: Search, name: str) -> Iterator[str]:
    if search.has_doubts_left:
        planned = len(search.survey.taken) + len(search.survey.refused)
        yield (
            f"{planned:,} values of {name} were planned, which is "
            "not all that could matter here. Plan the sizes that you will use, or leave some headroom."
        )


def _block_warning(sizer: Sizer, case: Case, plan: Plan, room: int) -> Iterator[str]:
    """Without an adapter the arena is taken to be of one piece, which a large one seldom is."""
    if max(plan.arena_bytes, plan.waiting_bytes) <= _SMALLEST_COMMON_BLOCK:
        return
    target = replace(sizer.target, block_bytes=_SMALLEST_COMMON_BLOCK)
    split = sizer.planner.plan(sizer.resolver.run(case), target)
    total = split.to_plan(plan.dimensions).total_bytes
    if split.largest_bytes > _SMALLEST_COMMON_BLOCK:
        outcome = f"cannot hold its largest tensor, of {format_bytes(split.largest_bytes)}"
    elif total > room:
        outcome = f"needs {format_bytes(total)} for it"
    else:
        return
    yield (
        f"This is for an arena of one piece. A device that allocates at most "
        f"{format_bytes(_SMALLEST_COMMON_BLOCK)} at once {outcome}: name the adapter to get its own answer."
    )
