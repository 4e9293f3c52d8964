"""The shapes that a run passes through as some of its dimensions grow and the others are held."""

from collections.abc import Callable, Mapping
from fractions import Fraction

from arenascope.errors import InputError
from arenascope.inputs.binding import unknown_name
from arenascope.inputs.resolver import Case, Resolver
from arenascope.planning import Schedule


class Growth:
    """At size `n`, each dimension in `rates` is `n` times its rate."""

    def __init__(
        self,
        resolver: Resolver,
        plan: Callable[[Case], Schedule],
        case: Case,
        rates: Mapping[str, Fraction | int],
    ) -> None:
        self._resolver, self._plan, self._case, self._rates = resolver, plan, case, rates
        signature = case.binding.signature
        for name in rates:
            if name in signature.derived:
                sources = " and ".join(signature.derived[name].names)
                raise InputError(f"{name} follows from {sources}: vary one of those.")
            if name not in signature.free:
                raise unknown_name(name, "dimension", signature.free)
        following = (label for label, formula in signature.derived.items() if rates.keys() & formula.names)
        moving = {*rates, *following}
        self._held = {label: size for label, size in case.binding.dimensions.items() if label not in moving}
        self.fixed_by = [
            each for each in case.given.arrays if moving & {*(signature.inputs[each].axes or ())}
        ]

    def sizes(self, size: int) -> dict[str, int]:
        """Of the dimensions that grow."""
        return {name: max(round(size * rate), min(size, 1)) for name, rate in self._rates.items()}

    def case(self, size: int) -> Case:
        return self._resolver.resized(self._case, self._held | self.sizes(size))

    def schedule(self, size: int) -> tuple[Case, Schedule]:
        case = self.case(size)
        return case, self._plan(case)
