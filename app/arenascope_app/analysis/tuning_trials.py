"""Runs requests under a candidate's settings, each trial in a fresh child."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from threading import Event

from arenascope import InputError
from arenascope_app.analysis.traffic import spread
from arenascope_app.analysis.tuning_candidates import Candidate
from arenascope_app.monitor.onnx_runtime import open_client, why_no_counters
from arenascope_app.monitor.runtime import AnyModel, Values
from arenascope_app.monitor.spec import Shapes, format_spec
from arenascope_app.ort.client import Counters, OrtClient
from arenascope_app.ort.errors import UnavailableError

_TIMED_REQUESTS = 8
_LEAST_ROUNDS, _DOUBTFUL_ROUNDS, _MOST_ROUNDS = 3, 7, 50
_LEAST_TIMING_SECONDS = 1.0

TuneProgress = Callable[[str, int, int], None]  # what is being done, and its runs: done, and in all


@dataclass(frozen=True, slots=True)
class Measured:
    """The most that a session held over some requests."""

    constant_bytes: int
    arena_bytes: int
    fixed_bytes: int
    loaded_arena_bytes: int  # the part of the arena that the weights use
    peak_in_use_bytes: int
    host_bytes: int  # resident, between runs
    ms: float  # for a request, on average

    @property
    def total_bytes(self) -> int:
        return self.constant_bytes + self.arena_bytes + self.fixed_bytes

    @property
    def held_bytes(self) -> int:
        """What the arena holds for runs, above the weights in it."""
        return self.arena_bytes - self.loaded_arena_bytes


@dataclass(frozen=True, slots=True)
class Replayed:
    measured: Measured
    heaviest: Shapes  # the request that set the peak
    version: str
    repeated_arena_bytes: int  # once the requests in `then` have run as well
    repeated_ms: float | None  # the mean of their fastest runs


@dataclass(frozen=True)
class Bench:
    model: AnyModel
    values: Values
    memory_limit: int | None
    progress: TuneProgress
    cancel: Event

    def replay(
        self, candidate: Candidate, requests: Sequence[Shapes], doing: str, then: Sequence[Shapes] = ()
    ) -> Replayed:
        total = len(requests) + len(then)
        self.progress(doing, 0, total)
        with self._open(candidate) as client:
            loaded = _counters(client)
            self._warm_up(client, candidate)
            # Shrinking apart from the run frees the same regions, and lets the peak be read first.
            shrinks, client.settings = bool(client.settings.run), replace(client.settings, run={})
            held, fixed, host, times = [], [0], [0], []
            peak, heaviest, fastest = 0, requests[0], dict[str, float]()
            for index, shapes in enumerate((*requests, *then)):
                ms, counters, usage = self._run(client, shapes), _counters(client), client.usage()
                held.append(counters.held)
                if index < len(requests):
                    times.append(ms)
                    host.append(usage.host_bytes or 0)
                    fixed.append((usage.gpu_bytes or 0) - counters.held)
                    if counters.peak_in_use > peak:
                        peak, heaviest = counters.peak_in_use, shapes
                else:
                    spec = format_spec(shapes)
                    fastest[spec] = min(ms, fastest.get(spec, ms))
                if shrinks:
                    client.trim()
                self.progress(doing, index + 1, total)
            arena = max(held[: len(requests)])
            measured = Measured(
                client.constant_bytes, arena, max(fixed), loaded.in_use, peak, max(host), fmean(times)
            )
            return Replayed(
                measured, heaviest, client.version, max(held), fmean(fastest.values()) if then else None
            )

    def race(
        self, before: Candidate, after: Candidate, requests: Sequence[Shapes], bound: float
    ) -> tuple[float, float]:
        """Each one's time for a request: the mean of every request's fastest run.

        The two take turns at each request, so that whatever else the machine does falls on both.
        """
        timed = spread(requests, _TIMED_REQUESTS)
        fastest = [[float("inf")] * len(timed) for _ in range(2)]
        with self._open(before) as first, self._open(after) as second:
            self._warm_up(second, after)
            started = time.monotonic()
            for rounds in range(1, _MOST_ROUNDS + 1):
                for index, shapes in enumerate(timed):
                    for side in (0, 1) if (rounds + index) % 2 else (1, 0):
                        ms = self._run((first, second)[side], shapes)
                        fastest[side][index] = min(fastest[side][index], ms)
                    self.progress(f"Timing, round {rounds}", index + 1, len(timed))
                needed = _LEAST_ROUNDS if sum(fastest[1]) <= bound * sum(fastest[0]) else _DOUBTFUL_ROUNDS
                if rounds >= needed and time.monotonic() - started >= _LEAST_TIMING_SECONDS:
                    break
        return fmean(fastest[0]), fmean(fastest[1])

    def _open(self, candidate: Candidate) -> OrtClient:
        client = open_client(candidate.target, candidate.model or self.model, self.cancel)
        client.memory_limit = self.memory_limit
        return client

    def _warm_up(self, client: OrtClient, candidate: Candidate) -> None:
        if candidate.warm_up:
            client.run({each.name: each.array() for each in candidate.warm_up}, cancel=self.cancel)

    def _run(self, client: OrtClient, shapes: Shapes) -> float:
        try:
            return client.run(self.model.make_inputs(shapes, values=self.values), cancel=self.cancel).ms
        except InputError as error:
            raise InputError(f"At {format_spec(shapes) or 'the default shapes'}: {error}") from None


def _counters(client: OrtClient) -> Counters:
    if client.counters is None:
        raise UnavailableError(
            f"{why_no_counters(client)}, so there is nothing to search by. That takes the CPU or CUDA "
            "provider of ONNX Runtime 1.23 or later, with its arena on."
        )
    return client.counters
