"""The largest shape inside a budget: the one answer that the window and the command line show."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from arenascope import InputError, format_bytes
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.made_to_fit import remedies_text
from arenascope_app.analysis.needs import UPPER_BOUND, MustMeasureError, Need, Origin
from arenascope_app.analysis.space import CONTEXT, ShapeSpace

MAX_TABLE_ROWS = 1000


@dataclass(frozen=True)
class FitAnswer:
    """Values are those of the first varied dimension."""

    origin: Origin
    budget: Budget
    varied: tuple[str, ...]  # all that grew: those asked for, then those that must agree with them
    held: Mapping[str, int]
    limited_by: str
    reason: str
    largest: Need | None = None
    safe: Need | None = None  # every valid shape up to this one fits
    following: Mapping[str, int] | None = None  # the next valid shape after `largest`, which does not fit
    notes: tuple[str, ...] = ()
    mixed_bytes: int | None = None  # what smaller shapes in the same session may add; see `with_mixed`
    on_adapter: "FitAnswer | None" = None  # where this one is about another card than that in use
    aside: str = ""  # what the adapter, or else the budget, would allow alone
    unsliced: "FitAnswer | None" = None  # where this one is made to fit

    @property
    def dimension(self) -> str:
        return self.varied[0]

    @property
    def leading(self) -> Need | None:
        """The shape to put into production."""
        return self.safe or self.largest

    @property
    def is_steady(self) -> bool:
        """Whether everything below the largest shape fits too."""
        return self.value(self.safe) == self.value(self.largest)

    def value(self, need: Need | None) -> int | None:
        return None if need is None else need.dimensions[self.dimension]

    def sizes(self, dimensions: Mapping[str, int]) -> str:
        """The varied part of a shape, such as `height=1080, width=1920`."""
        return ", ".join(f"{name}={dimensions[name]}" for name in self.varied)

    def sizes_text(self, need: Need | None) -> str | None:
        """Such as `1080 x 1920`."""
        return " x ".join(str(need.dimensions[name]) for name in self.varied) if need else None

    @property
    def unsliced_text(self) -> str:
        if (plain := self.unsliced) is None:
            return ""
        return f"Left whole, {plain.sizes(plain.leading.dimensions) if plain.leading else 'nothing'} fits."

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes, and what a prediction holds for."""
        need, remarks = self.leading, list(self.notes)
        if need and need.plan and (remedies := remedies_text(need.plan)):
            remarks.append(remedies)
        remarks += filter(None, [need.generation_text if need else "", self.unsliced_text])
        if need and need.prediction:
            remarks.append(need.trust)
            if need.prediction.high_bytes > need.total_bytes:
                remarks.append("The top of that range is what was kept within the budget.")
        if need and self.mixed_bytes:
            total = need.total_bytes + self.mixed_bytes + self.budget.reserved
            excess = total - self.budget.nbytes
            verdict = f"{format_bytes(excess)} over the budget" if excess > 0 else "still within the budget"
            remarks.append(
                f"Mixed shapes below it may add {format_bytes(self.mixed_bytes)}, which is {verdict}."
            )
        elif need and self.mixed_bytes == 0:
            remarks.append("Mixed shapes below it added nothing in the orders that were tried.")
        return tuple(remarks)


def require_distinct(varied: Sequence[str]) -> None:
    if len(set(varied)) < len(varied):
        raise InputError(f"Name each dimension to vary once, not {' and '.join(varied)}.")


def find_fit(space: ShapeSpace, budget: Budget, varied: Sequence[str]) -> FitAnswer:
    """Several dimensions grow in the ratio that the space's shapes give them, or else equally."""
    require_distinct(varied)
    origin = space.origin  # first: a runtime that cannot be predicted says so in its own words
    usual = replace(space, shapes=space.held(varied))
    if set(varied) <= set(space.base) and (plan := usual.whole.try_plan({})) and plan.partial:
        raise MustMeasureError(
            f"No fit can be planned: from node {plan.partial_from} on, the memory depends on the data."
        )
    fit = space.fit(budget.room, varied)
    largest, safe = (space.need_of(plan) if plan else None for plan in (fit.plan, fit.safe_plan))
    return FitAnswer(
        origin,
        budget,
        fit.varied,
        space.held(fit.varied),
        fit.limited_by,
        fit.reason,
        largest,
        safe,
        fit.next_dimensions,
        (*fit.notes, *[UPPER_BOUND] * bool(largest and largest.upper_bound)),
        unsliced=find_fit(space.whole, budget, varied) if space.target.make_fit else None,
    )


def with_mixed(space: ShapeSpace, answer: FitAnswer) -> FitAnswer:
    """Apart from `find_fit`, since it replays hundreds of runs."""
    if answer.leading is None or space.cost or answer.origin.basis == "measured":
        return answer
    return replace(answer, mixed_bytes=space.estimator.mixed_bytes(answer.leading))


@dataclass(frozen=True)
class FitTable:
    """A fit at each value of a second dimension."""

    across: str
    values: tuple[int, ...]
    rows: tuple[FitAnswer, ...] = ()  # so far

    @property
    def complete(self) -> bool:
        return len(self.rows) == len(self.values)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(dict.fromkeys(note for row in self.rows for note in row.notes))
        if self.rows and (scope := self.rows[0].origin.scope):
            notes.append(
                f"It holds for {scope.conditions}. Each row is for one shape: mixed shapes in one session "
                "can take several times as much, so check your traffic too."
            )
        return tuple(notes)

    def tokens(self, row: FitAnswer) -> int | None:
        """The product of the two dimensions at the row's safe shape."""
        value = row.value(row.safe)
        return None if value is None else value * row.held[self.across]

    @property
    def token_budget(self) -> int | None:
        """The product up to which every row that has a safe shape fits."""
        generates = any(row.safe and row.safe.split for row in self.rows)
        if generates and CONTEXT not in (self.across, self.rows[0].dimension):
            return None  # neither the prompt nor the new tokens are all that the cache holds
        if any(len({row.safe.dimensions[name] for name in row.varied}) > 1 for row in self.rows if row.safe):
            return None
        return min(filter(None, map(self.tokens, self.rows)), default=None)

    @property
    def token_text(self) -> str:
        if self.token_budget is None:
            return ""
        covered = "these values" if all(row.safe for row in self.rows) else "the values that have a limit"
        return (
            f"Token budget: {self.rows[0].dimension} x {self.across} up to {self.token_budget:,} "
            f"fits at {covered}."
        )


Finder = Callable[[ShapeSpace, Budget, Sequence[str]], FitAnswer]


def fit_table(
    space: ShapeSpace,
    budget: Budget,
    varied: Sequence[str],
    across: str,
    values: Sequence[int],
    find: Finder = find_fit,
) -> Iterator[FitTable]:
    """Ever longer tables. A value that the model refuses is a row in which nothing fits."""
    if across in varied:
        raise InputError(f"{across} cannot both grow and be the table's other dimension. Choose another.")
    table = FitTable(across, tuple(sorted(set(values))))
    if len(table.values) > MAX_TABLE_ROWS:
        raise InputError(
            f"A table has at most {MAX_TABLE_ROWS:,} rows, not {len(table.values):,}. Take larger steps."
        )
    refusals = []
    for value in table.values:
        around = space.around({across: value})
        try:
            row = find(around, budget, varied)
        except MustMeasureError:
            raise
        except InputError as error:
            origin = table.rows[0].origin if table.rows else space.origin
            refusals.append(error)
            if len(refusals) == len(table.values):
                raise refusals[0] from None
            row = FitAnswer(origin, budget, tuple(varied), around.held(varied), "model", str(error))
        if across in row.varied:
            raise InputError(f"{across} must agree with {row.dimension}, so they give no table.")
        table = replace(table, rows=(*table.rows, row))
        yield table
