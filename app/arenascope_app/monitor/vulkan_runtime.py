"""Our own Vulkan session as a `Runtime`."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event

import psutil

import arenascope
from arenascope_app.monitor.runtime import (
    AnyModel,
    Cells,
    Inputs,
    Progress,
    Report,
    RunResult,
    Runtime,
    Values,
)
from arenascope_app.monitor.snapshot import COLUMNS
from arenascope_app.monitor.spec import Shapes, format_spec
from arenascope_app.monitor.target import Target
from arenascope_app.monitor.token_rate import TokenRate

_OF_A_RUN = ("gpu_ms", "plan_ms", "host_steps", "data_dependent")
_COUNTERS = tuple(
    name for name in arenascope.SessionInfo.__dataclass_fields__ if name in COLUMNS and name not in _OF_A_RUN
)


class VulkanRuntime:
    in_process = True
    has_plans = True

    def __init__(self, target: Target) -> None:
        self._target = target
        self._process = psutil.Process()
        self._open: arenascope.Session | None = None

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def load(self, path: Path, model: AnyModel | None, cancel: Event) -> arenascope.Model:
        if not isinstance(model, arenascope.Model):
            model = arenascope.load(path, cancel=cancel)
        # Both are slow the first time, and the window wants them at once.
        model.weights(optimize=self._target.optimize, cancel=cancel)
        with suppress(arenascope.InputError):  # an input of unknown rank has no default
            model.resolve(cancel=cancel)
        return model

    def plan(
        self, model: AnyModel, shapes: Shapes, values: Values, cancel: Event, memory_limit: int | None = None
    ) -> arenascope.Plan | None:
        if not isinstance(model, arenascope.Model):
            return None
        target = self._target
        return model.plan(
            shapes,
            optimize=target.optimize,
            values=values,
            adapter=target.found_adapter,
            cancel=cancel,
            make_fit=target.make_fit and memory_limit is not None,
            budget_bytes=memory_limit,
        )

    def predict(self, model: AnyModel, shapes: Shapes, values: Values, cancel: Event) -> None:
        return None

    def open(
        self,
        model: AnyModel,
        memory_limit: int | None,
        progress: Progress,
        cancel: Event,
        sharing: Sequence[Runtime] | None = None,
    ) -> None:
        if not isinstance(model, arenascope.Model):
            assert model.path is not None
            model = self.load(model.path, None, cancel)  # raises the reason why we cannot run it
        adapter = self._target.adapter
        self._open = arenascope.Session(
            model,
            adapter.index if isinstance(adapter, arenascope.Adapter) else adapter,
            memory_limit,
            self._target.optimize,
            progress=progress,
            cancel=cancel,
            make_fit=self._target.make_fit,
            share_arena=next((each._open for each in sharing or () if isinstance(each, VulkanRuntime)), None),
        )

    def set_limit(self, memory_limit: int | None) -> None:
        self._session.memory_limit = memory_limit

    def prepare(self, shapes: Shapes, values: Values, cancel: Event, seed: int = 0) -> Inputs:
        self._session.check(shapes, values=values, cancel=cancel)  # or the inputs could fill the host
        return Inputs.of(self._session.model, shapes, values, seed)

    def run(
        self, inputs: Inputs, cancel: Event, *, profile: bool, report: Report = lambda _: None
    ) -> RunResult:
        session, started = self._session, time.perf_counter()
        tokens, cells = None, {}
        if session.model.stages:
            rate = TokenRate(inputs.new_tokens, lambda cells: report({**cells, "required_bytes": None}))
            tokens = session.generate(inputs.feeds, inputs.new_tokens, on_token=rate.note, cancel=cancel)
            cells = rate.cells
        else:
            session.run(inputs.for_next_run(session.model), cancel=cancel, profile=profile)
        wall_ms = (time.perf_counter() - started) * 1000
        info, plan = session.info(), session.last_plan
        cells |= {name: getattr(info, name) for name in _OF_A_RUN}
        if plan and session.model.keeps_state:  # a state that grows has other sizes by now
            cells["shapes"] = format_spec(plan.dimensions)
        return RunResult(wall_ms, cells, plan, session.last_step_ms if profile else None, tokens=tokens)

    def outputs(self, inputs: Inputs, cancel: Event) -> Values:
        if self._session.model.stages:
            return {"tokens": self._session.generate(inputs.feeds, inputs.new_tokens, cancel=cancel)}
        return self._session.run(inputs.feeds, cancel=cancel)

    def trim(self) -> None:
        self._session.trim()

    def info(self) -> Cells:
        cells = {"host_bytes": self._process.memory_info().rss, "make_fit": self._target.make_fit}
        if self._open is not None:
            info = self._open.info()
            cells |= {name: getattr(info, name) for name in _COUNTERS}
            if not (self._open.model.stages or self._open.model.keeps_state):
                del cells["cache_bytes"]
        return cells

    @property
    def cache_arena_bytes(self) -> int:
        return self._open.info().cache_arena_bytes if self._open else 0

    def close(self) -> None:
        session, self._open = self._open, None
        if session is not None:
            session.close()

    @property
    def _session(self) -> arenascope.Session:
        assert self._open is not None
        return self._open
