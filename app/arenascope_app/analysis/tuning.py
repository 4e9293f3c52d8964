"""The settings under which ONNX Runtime holds least for some traffic, found and proved by running."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Event

from arenascope import InputError, Model, OutOfMemoryError, format_bytes
from arenascope_app.analysis import tuning_candidates as candidates
from arenascope_app.analysis.traffic import TrafficSample
from arenascope_app.analysis.tuning_candidates import Candidate
from arenascope_app.analysis.tuning_trials import Bench, Measured, Replayed, TuneProgress
from arenascope_app.monitor.runtime import AnyModel, Values
from arenascope_app.monitor.snapshot import ONNX_RUNTIME
from arenascope_app.monitor.spec import Shapes
from arenascope_app.monitor.target import Target
from arenascope_app.ort.errors import ChildLostError
from arenascope_app.ort.snippets import cpp_lines, python_lines

MAX_SLOWDOWN = 1.15
MOST_REQUESTS = 200
_MOST_PROOFS = 4
_TIE = 1.01  # within this, the simpler settings win
_LEAST_SAVING = 1 << 20


@dataclass(frozen=True, slots=True)
class Trial:
    """One row of the search."""

    title: str
    settings: str
    arena_bytes: int | None  # over the heaviest requests; None where it failed
    note: str = ""  # why it failed, or what its proof showed


@dataclass(frozen=True)
class Tuning:
    """Every figure is ONNX Runtime's, and measured. `after` is `before` where nothing better was found."""

    target: Target  # with the settings to use
    title: str  # those settings in words
    warm_up: Shapes | None  # to be run once before the traffic
    version: str
    before: Measured | None  # under the settings that were given; None if they ran out of memory
    after: Measured
    improved: bool
    repeated_arena_bytes: int | None  # `before`, once the heaviest requests have each come again
    requests: int
    requests_run: int
    trials: tuple[Trial, ...]
    python: str
    cpp: str
    notes: tuple[str, ...]

    @property
    def whose(self) -> str:
        traits = replace(self.target, options=()).traits  # the settings differ between before and after
        return ", ".join((f"{ONNX_RUNTIME} {self.version}", *traits, "measured"))

    @property
    def time_ratio(self) -> float | None:
        return self.after.ms / self.before.ms if self.before and self.before.ms else None

    @property
    def headline(self) -> str:
        total = format_bytes(self.after.total_bytes)
        if self.before is None:
            return f"The present settings run out of memory. With others, this traffic takes {total}."
        if not self.improved:
            return (
                f"Keep the present settings: this traffic takes {total}, and none that were tried do better."
            )
        return (
            f"{total} in place of {format_bytes(self.before.total_bytes)}, "
            f"at {self.time_ratio or 1:.2f} times the time."
        )


def tune(
    model: AnyModel,
    rows: Sequence[Shapes],
    target: Target,
    values: Values | None = None,
    *,
    max_slowdown: float = MAX_SLOWDOWN,
    most_requests: int = MOST_REQUESTS,
    memory_limit: int | None = None,
    progress: TuneProgress = lambda *_: None,
    cancel: Event | None = None,
) -> Tuning:
    """`rows` are the requests in their order, and `target` has the settings that are in use now."""
    if not rows:
        raise InputError("There are no requests to tune for.")
    target = replace(target, runtime=ONNX_RUNTIME, adapter=None)
    bench = Bench(model, values or {}, memory_limit, progress, cancel or Event())
    sample = TrafficSample.of(model, rows, bench.values, most_requests, bench.cancel)
    search = _Search(bench, sample, Candidate("the present settings", target), max_slowdown)
    if len(sample.requests) < len(rows):
        search.notes.append(
            f"{len(sample.requests):,} of the {len(rows):,} requests were run: the largest, and others "
            "at even distances. Over all of them the arena may hold more."
        )
    if isinstance(model, Model) and model.batch is not None:
        search.notes.append(
            "The file's batch is fixed, and was freed here. The lines need an export with a free one."
        )
    return search.answer(len(rows))


@dataclass(frozen=True, slots=True)
class _Proof:
    candidate: Candidate
    before: Measured | None
    after: Replayed


class _Search:
    """Screens each candidate on the heaviest requests, then proves the best on the whole sample."""

    def __init__(self, bench: Bench, sample: TrafficSample, present: Candidate, max_slowdown: float) -> None:
        self._bench, self._sample = bench, sample
        self._present, self._max_slowdown = present, max_slowdown
        self._trials: dict[Candidate, Trial] = {}
        self._heaviest = sample.heavy[-1]
        self._baseline: Replayed | None = None
        self._shortage: OutOfMemoryError | None = None
        self.notes: list[str] = []

    def answer(self, requests: int) -> Tuning:
        try:
            self._baseline = self._bench.replay(
                self._present, self._sample.requests, "Measuring the present settings", self._sample.heavy
            )
        except OutOfMemoryError as error:
            self._shortage = error
            self.notes.append(f"With the present settings: {error}")
        self._screen_all()
        proof = self._best_proof()
        if proof is None:
            if self._baseline is None:
                assert self._shortage is not None
                raise OutOfMemoryError(
                    f"{self._shortage} No other settings helped.", shortage=self._shortage.shortage
                )
            proof = _Proof(self._present, self._baseline.measured, self._baseline)
        chosen = proof.candidate
        settings = chosen.settings
        model, values = self._bench.model, self._bench.values
        path = str(model.path)
        return Tuning(
            target=chosen.target,
            title=chosen.title,
            warm_up=model.resolve(self._heaviest, values=values) if chosen.warm_up else None,
            version=proof.after.version,
            before=proof.before,
            after=proof.after.measured,
            improved=chosen is not self._present,
            repeated_arena_bytes=self._baseline.repeated_arena_bytes if self._baseline else None,
            requests=requests,
            requests_run=len(self._sample.requests),
            trials=tuple(self._trials.values()),
            python=python_lines(path, settings, chosen.warm_up),
            cpp=cpp_lines(path, settings, chosen.warm_up),
            notes=tuple(self.notes),
        )

    def _screen_all(self) -> None:
        """In the order of preference among equals: what is simplest to deploy comes first."""
        base = self._present.target
        plain = self._screen(candidates.plain(base))
        scout = candidates.scout(base)
        scouted = self._screen(scout) or plain or self._baseline
        if scouted is not None:
            self._heaviest = scouted.heaviest
            need = scouted.measured.peak_in_use_bytes - scouted.measured.loaded_arena_bytes
            for candidate in candidates.one_region(base, need, scouted.measured.held_bytes):
                found = self._screen(candidate)
                region = int(dict(candidate.target.options)[candidates.FIRST_REGION])
                if found and found.measured.held_bytes <= region:
                    break  # it was enough
        warm_up = candidates.warm_up_at(self._bench.model, self._heaviest, self._bench.values)
        for candidate in candidates.exact_regions(base, warm_up):
            self._screen(candidate)
        self._trials[scout] = self._trials.pop(scout)  # its figure depends most on the order of requests

    def _screen(self, candidate: Candidate) -> Replayed | None:
        found, note = None, ""
        try:
            found = self._bench.replay(candidate, self._sample.heavy, f"Trying {candidate.title}")
        except (OutOfMemoryError, ChildLostError, InputError) as error:
            note = str(error)
        arena = found.measured.arena_bytes if found else None
        self._trials[candidate] = Trial(candidate.title, candidate.target.settings, arena, note)
        return found

    def _best_proof(self) -> _Proof | None:
        screened = {
            each: trial.arena_bytes for each, trial in self._trials.items() if trial.arena_bytes is not None
        }
        best, to_beat = None, float("inf")
        if self._baseline is not None:
            once, repeated = self._baseline.measured.arena_bytes, self._baseline.repeated_arena_bytes
            to_beat = min(once, repeated / _TIE, repeated - _LEAST_SAVING)
        for _ in range(_MOST_PROOFS):
            bar = min(min(screened.values(), default=0) * _TIE, to_beat)
            candidate = next((each for each, arena in screened.items() if arena <= bar), None)
            if candidate is None:
                break
            del screened[candidate]
            if proof := self._prove(candidate, to_beat):
                best, to_beat = proof, proof.after.measured.arena_bytes / _TIE
        return best

    def _prove(self, candidate: Candidate, to_beat: float) -> _Proof | None:
        def note(words: str) -> None:
            self._trials[candidate] = replace(self._trials[candidate], note=words)

        try:
            after = self._bench.replay(candidate, self._sample.requests, f"Proving {candidate.title}")
        except (OutOfMemoryError, ChildLostError, InputError) as error:
            note(str(error))
            return None
        held = f"{format_bytes(after.measured.arena_bytes)} over the traffic"
        note(held)
        if after.measured.arena_bytes > to_beat:
            return None
        if self._baseline is None:
            return _Proof(candidate, None, after)
        before = self._baseline.measured
        times = before.ms, after.measured.ms  # these stand where two sessions do not fit at once
        with suppress(OutOfMemoryError, ChildLostError):  # the system may kill one of the two
            times = self._bench.race(self._present, candidate, self._sample.requests, self._max_slowdown)
        note(f"{held}, at {times[1] / times[0]:.2f} times the time")
        if times[1] > times[0] * self._max_slowdown:
            return None
        return _Proof(
            candidate,
            replace(before, ms=times[0]),
            replace(after, measured=replace(after.measured, ms=times[1])),
        )
