"""One model on one target: plans a caller's sizes, and words refusals in the caller's terms."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from fractions import Fraction
from functools import partial

from arenascope.cancellation import time_limit
from arenascope.errors import Error, InputError, ModelError
from arenascope.inputs.binding import Binding
from arenascope.inputs.feeds import GivenValues
from arenascope.inputs.resolver import Case, Resolver
from arenascope.inputs.signature import sizes_text
from arenascope.ir.weight import Weight
from arenascope.limits import SEARCH_SECONDS
from arenascope.planning import Planner, Schedule, Target
from arenascope.sizing.diagnosis import broken_rules
from arenascope.sizing.growth import Growth
from arenascope.sizing.survey import Survey

_VERDICTS_KEPT = 4096


class Sizer:
    """What `Model`, the search for a fit and a session share. Safe to call from several threads."""

    def __init__(self, resolver: Resolver, planner: Planner, target: Target) -> None:
        self.resolver = resolver
        self.planner = planner
        self.target = target
        self._no_values = GivenValues(resolver.signature, None)
        self._verdicts: dict[tuple[tuple[str, int], ...], bool] = {}
        self._periods: dict[str, int] = {}

    def within(self, budget_bytes: int | None) -> "Sizer":
        """One that makes each run fit the budget or, with None, leaves it as it is."""
        if budget_bytes == self.target.budget_bytes:
            return self
        other = copy(self)  # it takes the same sizes, so what is known of them is shared
        other.target = replace(self.target, budget_bytes=budget_bytes, streamed=frozenset())
        return other

    def weights(self) -> tuple[Weight, ...]:
        return self.planner.prepared(self.target).weights

    def try_schedule(self, case: Case) -> Schedule:
        """As far as is possible without running. A refusal comes at once, in the operator's words."""
        return self.planner.plan(self.resolver.run(case), self.target)

    def schedule(self, case: Case) -> Schedule:
        """Like `try_schedule`, but a refusal names the dimension at fault."""
        try:
            return self.try_schedule(case)
        except InputError as error:
            raise self.explain(error, case) from None
        except ModelError as error:
            # A node that is sound at the default sizes has met sizes that it cannot take.
            bare = case._replace(given=self._no_values)
            if case.binding.dimensions and self.accepts(bare, self.resolver.defaults().sizes):
                raise self.explain(error, case) from None
            raise

    def growth(self, case: Case, rates: Mapping[str, Fraction | int]) -> Growth:
        return Growth(self.resolver, self.try_schedule, case, rates)

    def stride(self, case: Case, name: str) -> int | None:
        growth = self.growth(case, {name: 1})
        self.schedule(case)  # says which dimension is at fault, if the start is refused
        return None if growth.fixed_by else Survey(growth).stride(case.binding.dimensions[name])

    def explain(self, error: Error, case: Case) -> InputError:
        """`error`, which planning `case` raised, with the dimension that is at fault and its rule."""
        binding = case.binding
        free = {name: binding.dimensions[name] for name in binding.signature.free}
        if not free:
            return InputError(str(error))
        defaults = self.resolver.defaults().sizes
        rules = []
        with time_limit(SEARCH_SECONDS):
            if (departures := binding.departures()) and self.accepts(case, free):
                rules = [_departure(binding, label, size) for label, size in departures.items()]
            # Where the sizes are fine without it, the caller's data is at fault.
            elif not (case.given.arrays and self.accepts(case._replace(given=self._no_values), free)):
                rules = broken_rules(
                    lambda sizes: self.accepts(case, sizes), free, defaults, partial(self._period, case)
                )
        sizes = sizes_text(binding.dimensions)
        if rules:
            return InputError(f"{' and '.join(rules)}: with {sizes}, {error}")
        return InputError(f"With {sizes}, {error}")

    def accepts(self, case: Case, sizes: Mapping[str, int]) -> bool:
        # Sweeps and heat maps meet the same refusal many times over.
        key = tuple(sizes.items())
        if not case.given and (verdict := self._verdicts.get(key)) is not None:
            return verdict
        try:
            binding = self.resolver.case(sizes).binding
            self.within(None).try_schedule(Case(binding, case.given.of_shapes(binding.shapes)))
            verdict = True
        except (InputError, ModelError):
            verdict = False
        if not case.given:
            if len(self._verdicts) >= _VERDICTS_KEPT:
                self._verdicts.clear()
            self._verdicts[key] = verdict
        return verdict

    def _period(self, case: Case, name: str, sizes: Mapping[str, int]) -> int:
        """Of one dimension, around sizes that the model takes."""
        if name not in self._periods:
            survey = Survey(self.growth(self.resolver.resized(case, sizes), {name: 1}))
            survey.explore(sizes[name])
            self._periods[name] = survey.period
        return self._periods[name]


def _departure(binding: Binding, label: str, declared: int | None) -> str:
    (first, axis), *_ = binding.signature.places(label)
    given = binding.dimensions[label]
    return f"Input {first.name} must have {declared} in axis {axis} ({label}), not {given}"
