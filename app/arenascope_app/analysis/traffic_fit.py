"""How much of a list of requests fits a budget."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from arenascope import InputError, OutOfMemoryError, Plan, format_bytes
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.needs import UPPER_BOUND, MustMeasureError, Need, Origin
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.monitor.spec import Shapes, format_spec, parse_spec

_PERCENTILES = (50, 90, 99, 100)
_PLANS_KEPT = 256

Progress = Callable[[int, int], object]  # done, and in all


@dataclass(frozen=True)
class Outcome:
    """Of the requests of one shape. They have no `total_bytes` where they fail in any budget."""

    shapes: str
    count: int
    total_bytes: int | None
    refusal: str = ""


@dataclass(frozen=True)
class TrafficFit:
    origin: Origin
    budget: Budget
    requests: int
    misfits: tuple[Outcome, ...]  # the refused ones, then the largest
    takes: Mapping[int, int | None]  # for some percentages, the least room in which so many requests fit
    upper_bound: bool = False
    in_order: bool = False  # a request's need depends on those before it

    @property
    def fitting(self) -> int:
        return self.requests - sum(each.count for each in self.misfits)

    @property
    def refused(self) -> int:
        return sum(each.count for each in self.misfits if each.total_bytes is None)

    @property
    def share(self) -> float:
        return self.fitting / self.requests

    @property
    def share_text(self) -> str:
        """Rounded down, so that 100% is every request."""
        return f"{1000 * self.fitting // self.requests / 10:g}%"

    @property
    def notes(self) -> tuple[str, ...]:
        takes = [
            f"{format_bytes(room)} for {share}%" for share, room in self.takes.items() if room is not None
        ]
        notes = [f"It takes {', '.join(takes)}."] * bool(takes)
        if self.refused:
            notes.append(f"{self.refused:,} cannot run in any budget. {self.misfits[0].refusal}")
        if self.in_order:
            restart = ", and a new one after each that goes over" * (
                self.fitting + self.refused < self.requests
            )
            notes.append(f"The requests come in the file's order to one session{restart}.")
        return (*notes, *[UPPER_BOUND] * self.upper_bound)


def fit_traffic(
    space: ShapeSpace, budget: Budget, rows: Sequence[Shapes], progress: Progress = lambda *_: None
) -> TrafficFit:
    """What a row leaves out is taken from the space. Each shape counts: a smaller one can need more."""
    specs = [format_spec(shapes) for shapes in rows]
    return (_in_order if space.estimator.remembers else _each_alone)(space, budget, specs, progress)


def most_in_order(space: ShapeSpace, rows: Sequence[Shapes], progress: Progress) -> Need:
    """The most that one session takes for these requests, with the shape that first made it so."""
    played = _play(space, [format_spec(shapes) for shapes in rows], None, progress)
    return max(map(_need_or_raise, played), key=lambda need: need.total_bytes)


def _need_or_raise(outcome: Need | InputError | OutOfMemoryError) -> Need:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _each_alone(space: ShapeSpace, budget: Budget, specs: Sequence[str], progress: Progress) -> TrafficFit:
    counts, outcomes, upper_bound = Counter(specs), [], False
    for (spec, count), found in zip(counts.items(), _play(space, list(counts), None, progress), strict=True):
        outcomes.append(_outcome(spec, count, found))
        upper_bound |= isinstance(found, Need) and found.upper_bound
    outcomes.sort(key=_severity)
    takes: dict[int, int | None] = {}
    seen = 0
    for outcome in outcomes:
        seen += outcome.count
        reached = [share for share in _PERCENTILES if share not in takes and 100 * seen >= share * len(specs)]
        takes |= dict.fromkeys(reached, outcome.total_bytes)
    misfits = tuple(each for each in reversed(outcomes) if _is_over(each, budget))
    if space.target.make_fit:  # each plan aims at the budget, so it does not tell the least room
        takes = {}
    return TrafficFit(space.origin, budget, len(specs), misfits, takes, upper_bound)


def _in_order(space: ShapeSpace, budget: Budget, specs: Sequence[str], progress: Progress) -> TrafficFit:
    def outcomes(limit: int | None) -> list[Outcome]:
        played = zip(specs, _play(space, specs, limit, progress), strict=True)
        return [_outcome(spec, 1, found) for spec, found in played]

    played = outcomes(None)
    whole = max(played, key=_severity).total_bytes
    if any((each.total_bytes or 0) > budget.room for each in played):
        played = outcomes(budget.room)
    over = sorted((each for each in played if _is_over(each, budget)), key=_severity)
    counts, worst = Counter(each.shapes for each in over), {each.shapes: each for each in over}
    misfits = sorted((replace(each, count=counts[spec]) for spec, each in worst.items()), key=_severity)
    return TrafficFit(space.origin, budget, len(specs), tuple(misfits[::-1]), {100: whole}, in_order=True)


def _play(
    space: ShapeSpace, specs: Sequence[str], limit: int | None, progress: Progress
) -> Iterator[Need | InputError | OutOfMemoryError]:
    """As under a memory limit, a request that goes over it ends the session."""

    @lru_cache(_PLANS_KEPT)
    def planned(spec: str) -> Plan | InputError:
        try:
            return space.at(parse_spec(spec)).plan()
        except InputError as error:
            return error

    session = space.estimator.session()
    for done, spec in enumerate(specs):
        space.check_cancelled()
        progress(done, len(specs))
        if isinstance(plan := planned(spec), InputError):
            yield plan
            continue
        try:
            need = session(plan)
        except OutOfMemoryError as error:  # at a limit in the runtime's own settings
            session = space.estimator.session()
            yield error
            continue
        if need.partial:
            raise MustMeasureError(f"At {spec} the memory depends on the data, so no plan covers the run.")
        if limit is not None and need.total_bytes > limit:
            session = space.estimator.session()
        yield need


def _outcome(spec: str, count: int, found: Need | Exception) -> Outcome:
    if isinstance(found, Need):
        return Outcome(spec, count, found.total_bytes)
    return Outcome(spec, count, None, str(found))


def _severity(outcome: Outcome) -> tuple[bool, int]:
    return outcome.total_bytes is None, outcome.total_bytes or 0


def _is_over(outcome: Outcome, budget: Budget) -> bool:
    return outcome.total_bytes is None or outcome.total_bytes > budget.room
