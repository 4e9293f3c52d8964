"""The shapes that a run passes through as some of its dimensions grow and the others are held."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from arenascope.errors import InputError, ModelError
from arenascope.inputs.binding import unknown_name
from arenascope.inputs.resolver import Case
from arenascope.planning import Schedule
from arenascope.sizing.sizer import Sizer
from arenascope.sizing.validity import find_step


class Growth:
    """A size is that of the first of `names`. The others are `ratios` times it, or equal to it."""

    def __init__(
        self, sizer: Sizer, case: Case, names: Sequence[str], ratios: Mapping[str, Fraction] | None = None
    ) -> None:
        self.sizer, self.case, self.names = sizer, case, tuple(names)
        self.ratios = {name: (ratios or {}).get(name, Fraction(1)) for name in names}
        signature = case.binding.signature
        for name in names:
            if name in signature.derived:
                sources = " and ".join(signature.derived[name].names)
                raise InputError(f"{name} follows from {sources}: vary one of those.")
            if name not in signature.free:
                raise unknown_name(name, "dimension", signature.free)
        following = (label for label, formula in signature.derived.items() if {*names} & {*formula.names})
        moving = {*names, *following}
        self.held = {label: size for label, size in case.binding.dimensions.items() if label not in moving}
        self.fixed_by = [
            each for each in case.given.arrays if moving & {*(signature.inputs[each].axes or ())}
        ]
        self.start = case.binding.dimensions[names[0]]

    def sizes(self, size: int) -> dict[str, int]:
        return {name: round(size * ratio) for name, ratio in self.ratios.items()}

    def schedule(self, size: int) -> tuple[Case, Schedule]:
        """A refusal comes at once, in the operator's words."""
        case = self.sizer.resolver.resized(self.case, self.held | self.sizes(size))
        return case, self.sizer.try_schedule(case)

    def takes(self, size: int) -> bool:
        try:
            self.schedule(size)
        except (InputError, ModelError):
            return False
        return True

    def stride(self) -> int | None:
        self.sizer.schedule(self.case)  # says which dimension is at fault, if the start is refused
        return None if self.fixed_by else find_step(self.takes, self.start)
