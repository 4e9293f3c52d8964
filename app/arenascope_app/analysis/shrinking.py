"""Finds the quickest file, and if need be settings, with which a model's requests fit a budget."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from threading import Event

from arenascope import InputError, Model, ModelError, OutOfMemoryError, Rewrite
from arenascope_app.analysis.agreement import Witness
from arenascope_app.analysis.remedies import (
    CONVERSIONS,
    LOSSY,
    SETTINGS,
    SLICES,
    TITLES,
    Remedy,
    Shrinking,
)
from arenascope_app.analysis.shrink_files import LAST_TOKEN, NotApplicableError, Workshop
from arenascope_app.analysis.shrink_gauges import GAUGES, Figure
from arenascope_app.analysis.traffic import TrafficSample
from arenascope_app.analysis.tuning_candidates import Candidate
from arenascope_app.analysis.tuning_trials import Bench, TuneProgress
from arenascope_app.monitor.process_memory import free_host_bytes
from arenascope_app.monitor.runtime import Values
from arenascope_app.monitor.snapshot import ONNX_RUNTIME
from arenascope_app.monitor.spec import Shapes
from arenascope_app.monitor.target import Target
from arenascope_app.ort.errors import ChildLostError, UnavailableError
from arenascope_app.ort.settings import CPU

MOST_REQUESTS = 60
_HOST_SHARE = 0.8
_MOST_FILES, _MOST_SHARES, _MOST_WITH_SETTINGS = 7, 20, 3
_LARGEST_SHARE, _CLOSE, _TIE = 0.85, 1.2, 1.03
_BY_DATA = "Sizes depend on the data: other inputs of the same shapes may need more, so leave headroom."
_TOO_LARGE = (OutOfMemoryError, ChildLostError)


@dataclass(frozen=True)
class _Tried:
    rewrite: Rewrite
    candidate: Candidate  # its file may be gone
    figure: Figure


def shrink(
    model: Model,
    rows: Sequence[Shapes],
    budget_bytes: int,
    target: Target,
    values: Values | None = None,
    *,
    lossy: Collection[str] = (),
    offers_lossy: bool = True,
    most_requests: int = MOST_REQUESTS,
    progress: TuneProgress = lambda *_: None,
    cancel: Event | None = None,
) -> Shrinking:
    """The remedies in `lossy` are applied first. Others that change the outputs are only measured."""
    if len(set(lossy) & set(CONVERSIONS)) > 1:
        raise InputError(f"Choose one of {', '.join(CONVERSIONS)}: each converts the same weights.")
    limit = int(free_host_bytes() * _HOST_SHARE) if target.provider == CPU else None
    bench = Bench(model, values or {}, limit, progress, cancel or Event())
    sample = TrafficSample.of(model, rows, bench.values, most_requests, bench.cancel)
    search = _Search(model, bench, sample, budget_bytes, target)
    if len(sample.requests) < len(rows):
        search.notes.append(
            f"{len(sample.requests):,} of the {len(rows):,} requests were tried: the largest, and others at "
            "even distances. Over all of them it may take more."
        )
    return search.answer([name for name in LOSSY if name in lossy], offers_lossy)


class _Search:
    def __init__(
        self, model: Model, bench: Bench, sample: TrafficSample, budget: int, target: Target
    ) -> None:
        self._model, self._bench, self._budget, self._cancel = model, bench, budget, bench.cancel
        self._gauge = GAUGES[target.runtime](bench, sample)
        self._workshop = Workshop(target.python, bench.cancel)
        plans = [
            model.plan(each, optimize=False, values=bench.values, cancel=bench.cancel)
            for each in sample.heavy
        ]
        self._sizes = dict(max(plans, key=lambda plan: plan.required_bytes).dimensions)
        self._whole = model.rewrite(self._sizes, cancel=bench.cancel)
        self._original = Candidate("the original", target)
        on_ort = target if target.runtime == ONNX_RUNTIME else Target(runtime=ONNX_RUNTIME)
        self._witness = Witness(model, self._sizes, on_ort, bench.values, bench.cancel)
        self._before: Figure | None = None
        self._shortage: Exception | None = None
        self.notes = [_BY_DATA] * any(plan.partial or plan.upper_bound for plan in plans)

    def answer(self, lossy: list[str], offers_lossy: bool) -> Shrinking:
        original = self._tried(self._whole, self._original)
        self._before = original.figure if original else self._gauge.unrun(self._original)
        base, rewrite = self._with(lossy)
        start = (
            self._tried(rewrite, replace(self._original, title="the new file", model=base))
            if lossy
            else original
        )
        chosen, remedies = (start, []) if start and self._fits(start) else self._exact(rewrite, base, start)
        final, gap = chosen.candidate, None
        if (lossy or chosen.rewrite.changes) and self._fits(chosen):
            saved = self._workshop.saved(chosen.rewrite)
            final = replace(final, model=saved)
            self._bench.progress("Comparing the outputs", 0, 1)
            gap, own = self._witness.confirm(saved, base, last_token=LAST_TOKEN in lossy)
            remedies = [replace(each, difference=own) if each.name == SLICES else each for each in remedies]
        if lossy or (offers_lossy and not (original and self._fits(original))):
            for name in LOSSY if offers_lossy else lossy:
                made = (base, start.figure) if start and lossy == [name] else None
                remedies += filter(None, [self._offer(name, name in lossy, made)])
        ratio = None
        if original and chosen is not original and self._fits(chosen):
            ratio = self._gauge.time_ratio(self._original, final)
        if ratio and sum(each.chosen for each in remedies) == 1:
            remedies = [replace(each, time_ratio=ratio) if each.chosen else each for each in remedies]
        return Shrinking(
            self._budget,
            self._before,
            chosen.figure,
            ratio or self._ratio(chosen.figure),
            gap,
            tuple(self._witness.shapes) if gap is not None else (),
            tuple(remedies),
            tuple(self.notes),
            chosen.candidate,
            chosen.rewrite,
            self._whole.sources,
            self._workshop,
        )

    def _fits(self, tried: _Tried) -> bool:
        return tried.figure.total_bytes <= self._budget

    def _tried(self, rewrite: Rewrite, candidate: Candidate) -> _Tried | None:
        try:
            return _Tried(rewrite, candidate, self._gauge.figure(candidate))
        except _TOO_LARGE as error:
            self._shortage = error
            return None

    def _tried_as_file(self, rewrite: Rewrite, candidate: Candidate) -> _Tried | None:
        model = self._workshop.saved(rewrite)
        try:
            return self._tried(rewrite, replace(candidate, model=model))
        finally:
            self._workshop.discard(model)

    def _best(self, tried: Sequence[_Tried]) -> _Tried | None:
        """The quickest that fits, or else of those that come nearest."""
        least = min((each.figure.total_bytes for each in tried), default=0)
        bar = self._budget if least <= self._budget else least * _TIE
        near = [each for each in tried if each.figure.total_bytes <= bar]
        return min(near, key=lambda each: each.figure.time or math.inf, default=None)

    def _exact(self, rewrite: Rewrite, base: Model, start: _Tried | None) -> tuple[_Tried, list[Remedy]]:
        """The file alone where that will do, and otherwise with settings."""
        files = self._sliced_files(rewrite, start.figure if start else self._before)
        sliced = self._best(files)
        unsliced = replace(self._original, model=None if base is self._model else base)
        settings = self._gauge.settings(unsliced, self._sizes)
        tuned = self._best(list(filter(None, (self._tried(rewrite, each) for each in settings))))
        found = [each for each in (start, sliced, tuned) if each]
        if sliced and self._fits(sliced):
            found = [sliced]
        elif not (tuned and self._fits(tuned)):
            for file in sorted(files, key=lambda each: each.figure.total_bytes)[:_MOST_WITH_SETTINGS]:
                found += filter(None, (self._tried_as_file(file.rewrite, each) for each in settings))
        if (chosen := self._best(found)) is None:
            assert self._shortage is not None
            raise self._shortage
        has_settings = chosen.candidate.target != self._original.target
        remedies = []
        if chosen.rewrite.changes and has_settings:
            sliced = next(each for each in files if each.rewrite is chosen.rewrite)
        if sliced:
            remedies.append(
                self._remedy(SLICES, bool(chosen.rewrite.changes), sliced.figure, sliced.rewrite.changes)
            )
        else:
            self.notes.append("No stretch around the peak could be sliced so that it holds at every size.")
        if tuned or has_settings:
            title = (chosen if has_settings or not tuned else tuned).candidate.title
            remedies.append(self._remedy(SETTINGS, has_settings, tuned.figure if tuned else None, (title,)))
        return chosen, remedies

    def _sliced_files(self, rewrite: Rewrite, whole: Figure | None) -> list[_Tried]:
        """Closes in on the largest slices that fit. An arena grows in doublings, so each is run."""

        def toward_budget(figure: Figure | None) -> float:
            if figure is None:
                return 0
            return (figure.held_bytes - (figure.total_bytes - self._budget)) / max(figure.held_bytes, 1)

        tried: dict[tuple[str, ...], _Tried | None] = {(): None}
        share, fitting, over = min(max(toward_budget(whole), 0.02), _LARGEST_SHARE), 0.0, math.inf
        for _ in range(_MOST_SHARES):
            self._bench.progress("Choosing slices", 0, 1)
            sliced = rewrite.sliced(share, cancel=self._cancel)
            if sliced.changes not in tried:
                tried[sliced.changes] = self._tried_as_file(sliced, replace(self._original, title="slices"))
            found = tried[sliced.changes]
            fitting, over = (share, over) if found and self._fits(found) else (fitting, share)
            is_spent = len(tried) > _MOST_FILES and fitting
            if (
                is_spent
                or fitting >= _LARGEST_SHARE
                or over < fitting * _CLOSE
                or (sliced.is_least and not fitting)
            ):
                break
            if fitting:
                share = min(math.sqrt(fitting * over), 2 * fitting, _LARGEST_SHARE)
            else:
                share *= min(max(toward_budget(found.figure if found else None), 0.3), 0.75)
        return list(filter(None, tried.values()))

    def _with(self, lossy: Sequence[str]) -> tuple[Model, Rewrite]:
        model, rewrite = self._model, self._whole
        for name in lossy:
            self._bench.progress(f"Making {TITLES[name].lower()}", 0, 1)
            model = self._workshop.changed(model, rewrite, name)
            rewrite = model.rewrite(self._sizes, cancel=self._cancel)
        return model, rewrite

    @contextmanager
    def _alone(self, name: str) -> Iterator[tuple[Model, Figure]]:
        """The original with this remedy, as a file that goes afterwards."""
        model, _ = self._with([name])
        try:
            yield model, self._gauge.figure(replace(self._original, title=TITLES[name].lower(), model=model))
        finally:
            self._workshop.discard(model)

    def _offer(self, name: str, is_chosen: bool, made: tuple[Model, Figure] | None) -> Remedy | None:
        """`made` is the original with this remedy, where that has been measured already."""
        try:
            with nullcontext(made) if made else self._alone(name) as (model, figure):
                gap = self._witness.difference_of(model, last_token=name == LAST_TOKEN)
        except NotApplicableError:
            return None
        except (*_TOO_LARGE, InputError, ModelError, UnavailableError) as error:
            return Remedy(name, is_chosen, details=(str(error),))
        return replace(
            self._remedy(name, is_chosen, figure, ()), difference=gap if math.isfinite(gap) else None
        )

    def _remedy(self, name: str, is_chosen: bool, figure: Figure | None, details: tuple[str, ...]) -> Remedy:
        if figure is None:
            return Remedy(name, is_chosen, details=details)
        saved = self._before.total_bytes - figure.total_bytes if self._before else None
        return Remedy(name, is_chosen, figure.total_bytes, saved, self._ratio(figure), None, details)

    def _ratio(self, figure: Figure) -> float | None:
        return figure.time / self._before.time if figure.time and self._before and self._before.time else None
