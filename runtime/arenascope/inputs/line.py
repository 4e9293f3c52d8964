"""The sizes of one dimension, with all others held."""

import threading

from arenascope.errors import CancelledError, InputError, ModelError
from arenascope.inputs.binding import Binding, Shapes, bind, unknown_name
from arenascope.inputs.feeds import Values
from arenascope.inputs.planner import Planner
from arenascope.inputs.validity import find_step
from arenascope.planning import Schedule


class Line:
    def __init__(
        self,
        planner: Planner,
        name: str,
        shapes: Shapes | None,
        optimize: bool,
        values: Values | None,
        cancel: threading.Event | None,
    ) -> None:
        self._planner, self._name, self._optimize, self._cancel = planner, name, optimize, cancel
        self._binding, self._given = planner.bind(shapes, values)
        signature = self._binding.signature
        if name in signature.derived:
            sources = " and ".join(signature.derived[name].names)
            raise InputError(f"{name} follows from {sources}: vary one of those.")
        if name not in signature.free:
            raise unknown_name(name, "dimension", signature.free)
        moving = {name, *(label for label, formula in signature.derived.items() if name in formula.names)}
        self._held = {label: size for label, size in self._binding.dimensions.items() if label not in moving}
        self._fixed_by = [
            each for each in self._given.arrays if moving & {*(signature.inputs[each].axes or ())}
        ]
        self.start = self._binding.dimensions[name]

    def require_movable(self) -> None:
        if self._fixed_by:
            raise InputError(
                f"The value given for {self._fixed_by[0]} fixes {self._name}. "
                "Leave that value out to vary it."
            )

    def require_valid_start(self) -> None:
        self._planner.schedule(self._binding, self._given, self._optimize)

    def schedule(self, size: int) -> tuple[Binding, Schedule]:
        """A refusal comes at once, in the operator's words."""
        self._checkpoint()
        binding = bind(self._binding.signature, {**self._held, self._name: size}, self._planner.defaults)
        return binding, self._planner.try_schedule(
            binding, self._given, self._optimize, checkpoint=self._checkpoint
        )

    def stride(self) -> int | None:
        self.require_valid_start()
        return None if self._fixed_by else find_step(self._takes, self.start)

    def _takes(self, size: int) -> bool:
        try:
            self.schedule(size)
        except (InputError, ModelError):
            return False
        return True

    def _checkpoint(self) -> None:
        if self._cancel is not None and self._cancel.is_set():
            raise CancelledError("The search was cancelled.")
