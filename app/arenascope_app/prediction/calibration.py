"""Learns a model's allocations from small runs, and checks what it has learnt against them."""

from collections.abc import Iterable, Sequence

from arenascope import Plan, format_bytes
from arenascope_app.prediction.arena import MIB, ArenaFullError, ArenaRules
from arenascope_app.prediction.errors import RefusedRunError, UnpredictableError
from arenascope_app.prediction.records import Probe, Slot
from arenascope_app.prediction.replay import Habits, Replay, patterned_slots
from arenascope_app.prediction.script import Run, Sample, Script, require_no_loop
from arenascope_app.prediction.shapes import Regime, ShapeFinder, regime_of

_TOLERANCE = 0.1
_SLACK_BYTES = MIB // 2
_MOST_WITNESSES = 6
_MOST_REFUSALS = 4
_CHECKED_RUNS = 4


def require_whole(plan: Plan) -> Plan:
    if plan.partial:
        raise UnpredictableError(f"its sizes depend on the data, from node '{plan.partial_from}' on")
    if plan.upper_bound:
        raise UnpredictableError("some of its sizes depend on the data")
    return plan


def calibrated(probe: Probe, rules: ArenaRules, finder: ShapeFinder) -> "Calibration":
    """Leaves out the regimes that ONNX Runtime refuses, as its GroupQueryAttention does several prompts that
    follow a past. Asking about one of them later repeats the refusal.
    """
    common = [regime for regime in finder.common_regimes() if regime and any(finder.small(regime))]
    regimes = [frozenset(), *sorted(common, key=len)]
    refusals: list[RefusedRunError] = []
    while regimes and len(refusals) < _MOST_REFUSALS:
        try:
            return Calibration(probe, rules, finder, regimes)
        except RefusedRunError as error:
            refusals.append(error)
            refused = regime_of(error.sizes)
            regimes.remove(refused if refused in regimes else regimes[0])
    raise refusals[0]


class Calibration:
    def __init__(
        self, probe: Probe, rules: ArenaRules, finder: ShapeFinder, regimes: Sequence[Regime]
    ) -> None:
        """The first of the `regimes` gives the general script."""
        plans = sorted(map(require_whole, finder.small(regimes[0])), key=lambda plan: -plan.required_bytes)
        if not plans:
            raise UnpredictableError("no small shape was found that the model takes")
        trace = probe.trace([plans[-1]] * 2, pattern=True)
        require_no_loop(trace.runs[0])
        self.habits = Habits.of(rules, trace)
        self._patterned = {trace.runs[0].operators: patterned_slots(*trace.runs)}
        self._scripts: dict[Regime, Script] = {}
        others = self._first_of(finder, regimes[1:], plans)
        samples = _traced(probe, [*plans, *others])
        self._general = self._script(probe, samples[: len(plans)])
        self._scripts = {regime_of(plan.dimensions): self._general for plan in plans}
        measurement = probe.measure([s.plan for s in self._checked_samples for _ in range(2)])
        self.constant_bytes, self.fixed_bytes = measurement.constant_bytes, measurement.fixed_bytes
        self._require_arena(measurement.runs)
        self._require_laws(self._general)
        self._cover(probe, finder, samples[len(plans) :])

    def run_at(self, plan: Plan) -> Run | None:
        """None where `extend` is needed first."""
        script = self._scripts.get(regime_of(plan.dimensions))
        return script.at(plan) if script else None

    def extend(self, probe: Probe, finder: ShapeFinder, plan: Plan) -> Run:
        """Take further small runs, until they speak for this plan."""
        regime = regime_of(plan.dimensions)
        if regime not in self._scripts:
            self._cover(probe, finder, _traced(probe, self._first_of(finder, [regime], [])))
        for _ in range(_MOST_WITNESSES):
            script = self._scripts.get(regime, self._general)
            if run := script.at(plan):
                return run
            known = [sample.plan for sample in script.samples]
            witness = finder.witness(known, plan, lambda other, script=script: script.at(other) is None)  # type: ignore[misc]
            if witness is None:
                break
            grown = self._script(probe, [*script.samples, *_traced(probe, [require_whole(witness)])])
            self._require_laws(grown)
            self._scripts = {key: grown if old is script else old for key, old in self._scripts.items()}
            self._scripts[regime] = grown
            if script is self._general:
                self._general = grown
        raise UnpredictableError("at these shapes the model's tensors grow in a way that no small run shows")

    def _first_of(self, finder: ShapeFinder, regimes: Iterable[Regime], known: Sequence[Plan]) -> list[Plan]:
        seen = {regime_of(plan.dimensions) for plan in known}
        plans = (next(finder.small(regime), None) for regime in regimes if regime not in seen)
        return [plan for plan in plans if plan is not None and not plan.partial]

    def _cover(self, probe: Probe, finder: ShapeFinder, firsts: Sequence[Sample]) -> None:
        """A regime shares a script that gives its first run. Otherwise it gets small runs of its own."""
        for first in firsts:
            regime = regime_of(first.plan.dimensions)
            scripts = dict.fromkeys([self._general, *self._scripts.values()])
            script = next((script for script in scripts if script.gives(first)), None)
            if script is None:
                script = self._script(probe, _traced(probe, list(map(require_whole, finder.small(regime)))))
                self._require_laws(script)
            self._scripts[regime] = script

    def _script(self, probe: Probe, samples: Sequence[Sample]) -> Script:
        return Script(samples, self._patterned_in(probe, samples[-1]))

    def _patterned_in(self, probe: Probe, sample: Sample) -> frozenset[Slot]:
        operators = sample.traced.operators
        if operators not in self._patterned:  # another branch of an If
            trace = probe.trace([sample.plan] * 2, pattern=True)
            self._patterned[operators] = patterned_slots(*trace.runs)
        return self._patterned[operators]

    @property
    def _checked_samples(self) -> list[Sample]:
        return self._general.samples[::-1][:_CHECKED_RUNS]

    def _require_arena(self, counters: Sequence[tuple[int, int]]) -> None:
        """The traced requests, played on our model of the arena, must give the real arena's counters."""
        replay = Replay(self.habits)
        most = replay.loading_peak_bytes
        runs = [self._general.as_traced(sample) for sample in self._checked_samples for _ in range(2)]
        for run, (held, in_use) in zip(runs, counters, strict=True):
            try:
                figures = replay.run(run)
            except ArenaFullError:
                raise UnpredictableError("the arena's limit leaves no room for the small runs") from None
            most = max(most, figures.most_in_use_bytes)
            _require_close("held", figures.held_bytes, held, replay.weight_bytes)
            _require_close("in use", most, in_use, replay.weight_bytes)

    def _require_laws(self, script: Script) -> None:
        for sample in script.samples:
            run = script.at(sample.plan)
            ours, theirs = run.peak_bytes if run else 0, script.as_traced(sample).peak_bytes
            _require_close("of tensors", ours, theirs, -self.fixed_bytes)


def _traced(probe: Probe, plans: Sequence[Plan]) -> list[Sample]:
    runs = probe.trace(plans, pattern=False).runs if plans else ()
    return [Sample(plan, run) for plan, run in zip(plans, runs, strict=True)]


def _require_close(what: str, ours: int, theirs: int, given_bytes: int) -> None:
    if abs(ours - theirs) > max(_TOLERANCE * (theirs - given_bytes), _SLACK_BYTES):
        raise UnpredictableError(
            "the calibration does not reproduce its own small runs "
            f"({format_bytes(ours)} {what} were predicted, and {format_bytes(theirs)} measured)"
        )
