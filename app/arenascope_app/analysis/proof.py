"""The one proof of a fit: its shapes run within the budget, and the next one does not."""

from dataclasses import dataclass

from arenascope import OutOfMemoryError, format_bytes
from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.trials import Bench, Trial
from arenascope_app.monitor.process_memory import free_host_bytes
from arenascope_app.ort.settings import CPU, short_name


@dataclass(frozen=True)
class Proof:
    answer: FitAnswer
    trials: tuple[Trial, ...]  # of the safe shape and the largest, up to the first that did not hold
    beyond: Trial | None = None  # of the next shape

    @property
    def last(self) -> Trial:
        return self.trials[-1]

    @property
    def adapter(self) -> str:
        found = self.answer.origin.target.found_adapter
        return self.last.snapshot.adapter if self.last.snapshot else found.name if found else ""

    @property
    def holds(self) -> bool:
        return _is_within(self.last, self.answer)

    @property
    def next_refused(self) -> bool | None:
        if self.beyond is None:
            return None
        return self.beyond.ran_out if self.beyond.need is None else not _is_within(self.beyond, self.answer)

    @property
    def text(self) -> str:
        answer, last = self.answer, self.last
        if last.failure is not None:
            return f"Not proved. {last.failure.text}"
        assert last.need is not None
        ran = " and ".join(
            f"{answer.sizes(trial.dimensions)} ran in {format_bytes(trial.need.total_bytes)}"
            for trial in self.trials
            if trial.need
        )
        whose = f"({last.need.origin.text})"
        if not self.holds:
            return f"Not proved. {ran}, which is more than {format_bytes(answer.budget.room)} {whose}."
        if self.beyond is not None and self.next_refused:
            ran += f", and {answer.sizes(self.beyond.dimensions)} did not fit"
        return f"Proved on {short_name(self.adapter)}: {ran} {whose}."

    @property
    def warning(self) -> str:
        if self.beyond is None or self.next_refused:
            return ""
        return f"{self.answer.sizes(self.beyond.dimensions)} was not refused for lack of memory."


def prove(answer: FitAnswer, bench: Bench) -> Proof:
    assert answer.largest is not None
    if bench.target.provider == CPU and (free := free_host_bytes()) < answer.largest.total_bytes:
        raise OutOfMemoryError(
            f"The proof would take {format_bytes(answer.largest.total_bytes)}, and this computer has "
            f"{format_bytes(free)} free. Prove it where it will run.",
            shortage="host",
        )
    # Where the data decides, these inputs may well fit at a larger shape, and that disproves nothing.
    is_exact = not answer.largest.upper_bound and answer.origin.basis != "measured"
    # First, so that the session is left with the answer's own run.
    beyond = bench.run(answer.following, answer.budget.room) if answer.following and is_exact else None
    trials = []
    for need in [answer.safe] * (not answer.is_steady) + [answer.largest]:
        if need is not None:
            trials.append(bench.run(need.dimensions, answer.budget.room))
            if not _is_within(trials[-1], answer):
                return Proof(answer, tuple(trials))
    return Proof(answer, tuple(trials), beyond)


def _is_within(trial: Trial, answer: FitAnswer) -> bool:
    return trial.need is not None and trial.need.total_bytes <= answer.budget.room
