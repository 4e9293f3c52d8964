"""A fit found by running, for sizes that depend on the data and for whatever cannot be predicted."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from arenascope import InputError, SessionError, format_bytes
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.fitting import FitAnswer, require_distinct
from arenascope_app.analysis.needs import Need, Origin
from arenascope_app.analysis.space import ShapeSpace, Steps
from arenascope_app.analysis.trials import Bench, Trial
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.process_memory import free_host_bytes

INPUTS = 5
"""Sets of generated inputs that the answer must hold for."""

_HOST_SHARE = 3  # a run may take a third of what is free: its inputs and outputs need room too
_LARGEST_SIZE = 2**31 - 1


def measure_fit(
    space: ShapeSpace,
    budget: Budget,
    varied: Sequence[str],
    *,
    bench: Bench,
    progress: Callable[[str], object] = lambda sizes: None,
) -> FitAnswer:
    """Starts at the default size and at most doubles it, always under a memory limit."""
    require_distinct(varied)
    path = _Path(space, varied)
    search = _Search(path, budget.room, bench, progress)
    low, high = search.run()
    failed = search.failed.get(high) if high is not None else None
    limited_by, reason = _why(path, failed, budget)
    needs = [] if low is None else list(search.passed[low].values())
    largest = max(needs, key=lambda need: (need.total_bytes, need.required_bytes), default=None)
    return FitAnswer(
        largest.origin if largest else Origin(bench.target, "measured"),
        budget,
        tuple(varied),
        path.held,
        limited_by,
        reason if needs else f"Nothing fits: {reason}",
        largest,
        largest,
        failed.dimensions if failed and limited_by != "model" else None,
        (_method(needs, search.count),) if needs else (),
    )


class _Path:
    """Numbers the shapes of the search: the first dimension in its steps, and the others in their ratio."""

    def __init__(self, space: ShapeSpace, varied: Sequence[str]) -> None:
        self.held = space.held(varied)
        small = replace(space, shapes=self.held)
        self._steps: dict[str, Steps] = {}
        for name in varied:
            if (steps := small.steps(name)) is None:
                raise InputError(f"The model takes only {name}={small.base[name]}. Vary another dimension.")
            self._steps[name] = steps
        self.first = self._steps[varied[0]]
        is_ratio = all(name in space.given and space.size(name) for name in varied)
        ratio = [space.size(name) if is_ratio else 1 for name in varied]
        self._ratios = {name: Fraction(part, ratio[0]) for name, part in zip(varied, ratio, strict=True)}

    def sizes(self, index: int) -> dict[str, int]:
        sizes = {}
        for name, steps in self._steps.items():
            nearest = round((self.first.at(index) * self._ratios[name] - steps.anchor) / steps.stride)
            sizes[name] = steps.at(max(nearest, steps.index_at_least(1)))
        return sizes

    def text(self, dimensions: Mapping[str, int]) -> str:
        return ", ".join(f"{name}={dimensions[name]}" for name in self._steps)


class _Search:
    """Finds the boundary with one set of inputs, and spends the other sets on that size alone."""

    def __init__(self, path: _Path, room: int, bench: Bench, progress: Callable[[str], object]) -> None:
        self._path, self._room, self._bench, self._progress = path, room, bench, progress
        self._floor = path.first.index_at_least(1)
        self._seeds = [0]  # and each that has failed since: it is likely to again
        self._on_host = True  # until a run has shown a card with memory of its own
        self.passed: defaultdict[int, dict[int, Need]] = defaultdict(dict)  # by index and seed
        self.failed: dict[int, Trial] = {}
        self.count = 0

    def run(self) -> tuple[int | None, int | None]:
        """The last index that fits with every set of inputs, and the first that does not."""
        while True:
            high = min(self.failed, default=None)
            below = sorted(index for index in self.passed if high is None or index < high)
            if (index := self._next(below, high)) is not None:
                self._try(index, self._seeds)
            elif below and len(self.passed[below[-1]]) < INPUTS:
                self._try(below[-1], [*self._seeds, *range(INPUTS)])
            else:
                return (below[-1] if below else None), high

    def _next(self, below: list[int], high: int | None) -> int | None:
        steps = self._path.first
        if not below:
            if high is None:
                return max(0, self._floor)
            return (self._floor + high - 1) // 2 if high > self._floor else None
        low, crossing = below[-1], self._crossing(below)
        if high is None:
            double = max(steps.index_at_most(2 * steps.at(low)), low + 1)
            # A little past the crossing, so that the next run settles the range.
            index = double if crossing is None else min(double, max(crossing, low) + 1 + (double - low) // 16)
            return index if steps.at(index) <= _LARGEST_SIZE else None
        if high - low == 1:
            return None
        is_of_use = crossing is not None and low <= crossing < high and self.count % 3
        return max(crossing or 0, low + 1) if is_of_use else (low + high) // 2

    def _crossing(self, below: list[int]) -> int | None:
        """Where the line through the last size that fits and one of about half that meets the budget."""
        last = below[-1]
        first = min(below, key=lambda index: abs(2 * self._path.first.at(index) - self._path.first.at(last)))
        before, after = (max(need.total_bytes for need in self.passed[at].values()) for at in (first, last))
        return last + (self._room - after) * (last - first) // (after - before) if after > before else None

    def _try(self, index: int, seeds: Sequence[int]) -> None:
        sizes = self._path.sizes(index)
        for seed in seeds:
            if seed in self.passed.get(index, ()):
                continue
            self._progress(self._path.text(sizes))
            self.count += 1
            trial = self._bench.run({**self._path.held, **sizes}, self._limit(), seed)
            self._on_host &= not trial.is_on_card
            if trial.need is not None and trial.need.total_bytes <= self._room:
                self.passed[index][seed] = trial.need
                continue
            self._fail(index, trial)
            self._seeds = list(dict.fromkeys([seed, *self._seeds]))
            return

    def _fail(self, index: int, trial: Trial) -> None:
        failure = trial.failure
        if failure is not None and failure.kind != "memory":
            if failure.kind not in ("input", "model"):
                error = SessionError if failure.exit_code == Exit.DEVICE else InputError
                raise error(f"At {self._path.text(trial.dimensions)}: {failure.message}")
            if not any(each < index for each in self.passed):
                if not self.failed:
                    raise InputError(failure.message)
                self._floor = index + 1  # too small for the model
                self.passed.pop(index, None)
                return
        self.failed[index] = trial

    def _limit(self) -> int:
        if not self._on_host:
            return self._room
        held = max((need.total_bytes for by in self.passed.values() for need in by.values()), default=0)
        return min(self._room, max(held, free_host_bytes() // _HOST_SHARE))


def _why(path: _Path, failed: Trial | None, budget: Budget) -> tuple[str, str]:
    if failed is None:
        return "model", f"No size up to {_LARGEST_SIZE:,} ran out of memory."
    sizes, room = path.text(failed.dimensions), format_bytes(budget.room)
    if failed.failure is None:
        assert failed.need is not None
        return "budget", f"{sizes} took {failed.need.text}, more than the budget of {room}."
    if not failed.ran_out:
        return "model", f"The model refuses {sizes}. {failed.failure.message}"
    if failed.limit < budget.room:
        return "device", (
            f"{sizes} needs more than {format_bytes(failed.limit)}, and a search takes no more of this "
            "computer's memory. The budget itself may allow more."
        )
    if failed.failure.limit_bytes != budget.room:
        return "device", failed.failure.message
    return "budget", f"{sizes} needs more than the budget of {room}."


def _method(needs: Sequence[Need], count: int) -> str:
    least, most = (format_bytes(pick(need.required_bytes for need in needs)) for pick in (min, max))
    spread = f"each used {most}" if least == most else f"they used {least} to {most}"
    return (
        f"Found in {count} runs, and checked with {len(needs)} sets of generated inputs: {spread}. "
        "Your own data may need more, so leave headroom."
    )
