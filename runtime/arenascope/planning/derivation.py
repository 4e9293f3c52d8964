"""Derives the schedule for new sizes from a trace of the planning of others."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from arenascope.cancellation import check_cancelled
from arenascope.ir.segment import Derivation
from arenascope.ir.step import Step
from arenascope.ir.symbolic import traced
from arenascope.ir.tensor import Storage
from arenascope.passes import Prepared
from arenascope.planning.run import Run
from arenascope.planning.schedule import Schedule
from arenascope.planning.scheduler import Lowered, lowerings, smallest_option
from arenascope.planning.target import Target
from arenascope.planning.verifier import PlanDefect

_Result = TypeVar("_Result")

_MOST_TRACES = 16
_MOST_FORMS = 16
_MOST_STEPS = 20_000  # beyond this a trace's function takes more memory than it is worth

Repeat = Callable[..., _Result | None]


class Traces(Generic[_Result]):
    """The traces of one computation. Each costs a few plain runs of it, and must earn that back."""

    def __init__(self, patience: int = 2) -> None:
        self._functions: list[Repeat[_Result]] = []
        self._credit = -patience  # a hit earns one, and so does a miss, which shows that there is demand
        self._price = 1
        self._lock = threading.Lock()

    def repeat(
        self, compute: Callable[..., _Result], inputs: Sequence[int]
    ) -> tuple[_Result, Repeat[_Result]] | None:
        """What `compute(*inputs)` gives, and the function that gave it. None leaves it to the caller."""
        for function in self._functions:
            if (result := attempt(function, *inputs)) is not None:
                self._price = max(1, self._price // 2)
                return result, function
        with self._lock:
            self._credit += 1
            if self._credit < self._price:
                return None
            self._credit, self._price = 0, self._price * 2
        made: Repeat[_Result] | None = attempt(traced, compute, inputs)
        if made is None or (result := attempt(made, *inputs)) is None:
            self._price *= 4
            return None
        self._functions = [made, *self._functions[: _MOST_TRACES - 1]]
        return result, made


def attempt(function: Callable[..., _Result], *arguments: object, **options: object) -> _Result | None:
    """Whatever is wrong, the plain computation finds it too, and says it better."""
    try:
        return function(*arguments, **options)
    except Exception:
        check_cancelled()
        return None


class Derivations:
    """For one graph. The schedules are those that planning anew would give."""

    def __init__(self) -> None:
        self._traces: dict[Hashable, Traces[list[Lowered]]] = {}

    def schedule(self, prepared: Prepared, run: Run, target: Target) -> Schedule | None:
        if target.make_fit or len(prepared.calls) > _MOST_STEPS:
            return None
        sizes, form = _abstracted(prepared, run)
        key = target, form, run.cache, run.held
        if key not in self._traces:
            self._traces = dict([*self._traces.items()][1 - _MOST_FORMS :]) | {key: Traces()}

        def lower(*numbers: int) -> list[Lowered]:
            shapes, bounds = (
                {name: tuple([numbers[at] if at >= 0 else ~at for at in places]) for name, places in part}
                for part in form
            )
            found = lowerings(prepared, Run(shapes, bounds=bounds, cache=run.cache, held=run.held), target)  # type: ignore[arg-type]
            return found if len(found[0].unplaced.steps) <= _MOST_STEPS else []

        options, function = self._traces.get(key, Traces()).repeat(lower, sizes) or ([], None)
        if not options or function is None:
            return None
        index, best = smallest_option(prepared, run, target, options)
        segment = best.segments[0]
        offsets = [segment.offsets[storage] for storage in storages_of(options[index])]
        derivation = Derivation(_Placing(function, index, len(sizes)), (*sizes, *offsets))
        return replace(best, segments=(replace(segment, derivation=derivation),))


def require_alike(derived: Schedule, planned: Schedule) -> None:
    one, other = derived.to_plan({}), planned.to_plan({})
    for aspect in ("required_bytes", "steps", "tensors", "output_shapes", "value_shapes", "data_dependent"):
        if getattr(one, aspect) != getattr(other, aspect):
            raise PlanDefect(f"a derived plan has other {aspect} than one made anew")


_Places = tuple[tuple[str, tuple[int, ...]], ...]


def _abstracted(prepared: Prepared, run: Run) -> tuple[list[int], tuple[_Places, _Places]]:
    """The numbers that may vary, and which of them each size and bound is. `~n` stands for a constant n."""
    numbers: dict[Hashable, int] = {}

    def place(number: int, label: Hashable) -> int:
        if 0 <= number <= 1 or (isinstance(label, int) and number >= 0):
            return ~number
        return numbers.setdefault((label, number), len(numbers))

    shapes = []
    for value in prepared.graph.inputs:
        shape = run.shapes[value.name]
        declared = value.shape or (None,) * len(shape)
        labels = [(value.name, axis) if dim is None else dim for axis, dim in enumerate(declared)]
        shapes.append((value.name, tuple(map(place, shape, labels))))
    bounds = [(name, (place(low, (name,)), place(high, (name,)))) for name, (low, high) in run.bounds.items()]
    return [number for _, number in numbers], (tuple(shapes), tuple(bounds))  # type: ignore[has-type,misc]


def storages_of(lowered: Lowered) -> list[Storage]:
    return [storage for lifetime in lowered.unplaced.lifetimes for storage in lifetime.storages]


@dataclass(frozen=True)
class _Placing:
    """A `StepsAt` whose numbers are the sizes, and then the offset of each storage."""

    function: Repeat[list[Lowered]]
    option: int
    size_count: int

    def __call__(self, *numbers: int) -> tuple[Sequence[Step], dict[Storage, int]] | None:
        if not (options := self.function(*numbers[: self.size_count])):
            return None
        lowered = options[self.option]
        offsets = dict(zip(storages_of(lowered), numbers[self.size_count :], strict=True))
        return lowered.unplaced.steps, offsets
