"""ONNX Runtime, in a child process, as a `Runtime`."""

import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

import arenascope
from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.foreign_model import ForeignModel
from arenascope_app.monitor.ort_profile import parse_profile
from arenascope_app.monitor.runtime import (
    AnyModel,
    Cells,
    Inputs,
    Progress,
    Report,
    RunResult,
    Runtime,
    Values,
    kept_state,
    stages_of,
)
from arenascope_app.monitor.spec import Shapes
from arenascope_app.monitor.target import Target
from arenascope_app.monitor.token_rate import TokenRate
from arenascope_app.ort.client import Keeping, OrtClient
from arenascope_app.ort.generation import new_tokens
from arenascope_app.ort.model_file import file_of, files_of
from arenascope_app.ort.settings import CPU, short_name
from arenascope_app.ort.weights import weight_bytes
from arenascope_app.prediction import Prediction, Routines, UnpredictableError

_FIRST_WITH_NODE_MEMORY = (1, 28)
_LONGEST_ROUTINE_PROFILE = 20 << 20  # a long loop writes more than its figures are worth
_NO_MODEL = re.compile(r"protobuf parsing failed|does not have a graph|No graph was found", re.IGNORECASE)


def open_client(target: Target, model: AnyModel, cancel: Event | None = None) -> OrtClient:
    """A child with the model open under the target's settings, and its `constant_bytes` set."""
    client = OrtClient(target.python, cancel)
    _add_session(client, target, model, cancel)
    return client


def _add_session(
    client: OrtClient, target: Target, model: AnyModel, cancel: Event | None, *, share_arena: bool = False
) -> int:
    """Gives the session's number. A failure ends the child."""
    try:
        if model.path is None:
            raise arenascope.InputError("ONNX Runtime needs the model as a file.")
        path = file_of(model) if isinstance(model, arenascope.Model) else model.path
        before = client.counters
        common: dict[str, Any] = {"optimize": target.optimize, "cancel": cancel}
        client.open(path, target.provider, target.options, share_arena=share_arena, **common)
        if client.settings.provider == CPU:
            stored = model.path.stat().st_size
            if isinstance(model, arenascope.Model):
                stored = sum(weight.nbytes for weight in model.base.weights(optimize=target.optimize))
            weights = weight_bytes(model.path, stored, target.python, target.options, **common)
            inside = (client.counters.in_use if client.counters else 0) - (before.in_use if before else 0)
            client.constant_bytes += max(weights - inside, 0)
    except BaseException:
        client.close()
        raise
    return client.sessions - 1


class OnnxRuntime:
    in_process = False
    has_plans = False

    def __init__(self, target: Target) -> None:
        self._target = target
        self._open: tuple[OrtClient, AnyModel] | None = None
        self._has_node_memory = self._profiles = False
        self._sessions: dict[Path | None, int] = {}  # by file; the first also numbers the conversation
        self._constant_bytes = 0  # its own, where others use the child too

    @property
    def is_open(self) -> bool:
        return self._open is not None and self._client.is_alive

    def load(self, path: Path, model: AnyModel | None, cancel: Event) -> AnyModel:
        try:
            model = model or arenascope.load(path, cancel=cancel)
            if isinstance(model, arenascope.Model):
                model.weights(optimize=self._target.optimize, cancel=cancel)
            model.resolve(cancel=cancel)
        except (arenascope.ModelError, arenascope.InputError) as refusal:
            if not path.is_file():
                raise
            return self._load_foreign(path, refusal, cancel)
        return model

    def plan(
        self, model: AnyModel, shapes: Shapes, values: Values, cancel: Event, memory_limit: int | None = None
    ) -> None:
        return None

    def predict(self, model: AnyModel, shapes: Shapes, values: Values, cancel: Event) -> Prediction:
        if not isinstance(model, arenascope.Model):
            raise UnpredictableError("only ONNX Runtime can read this model's graph")
        return Routines(model, self._target.setup, values, cancel).predict(shapes, cancel)

    def open(
        self,
        model: AnyModel,
        memory_limit: int | None,
        progress: Progress,
        cancel: Event,
        sharing: Sequence[Runtime] | None = None,
    ) -> None:
        other = next((each for each in sharing or () if isinstance(each, OnnxRuntime)), None)
        client = other._client if other else OrtClient(self._target.python, cancel)
        before = client.constant_bytes
        for part in files_of(model) if isinstance(model, arenascope.Model) else [model]:
            number = _add_session(client, self._target, part, cancel, share_arena=sharing is not None)
            self._sessions[part.path] = number
        self._constant_bytes = client.constant_bytes - before
        client.memory_limit = memory_limit and memory_limit + before
        client.check_limit(shortage="weights")
        self._open = client, model
        release = tuple(map(int, re.findall(r"\d+", client.version)[:2]))
        # A loop can write a million events, and the child would hold them all.
        loops = isinstance(model, arenascope.Model) and {"Loop", "Scan"} & set(model.operators)
        self._has_node_memory = client.counters is not None and release >= _FIRST_WITH_NODE_MEMORY
        self._profiles = self._has_node_memory and not (loops or self._is_stateful or sharing is not None)

    def set_limit(self, memory_limit: int | None) -> None:
        others = self._client.constant_bytes - self._constant_bytes
        self._client.memory_limit = memory_limit and memory_limit + others

    def prepare(self, shapes: Shapes, values: Values, cancel: Event, seed: int = 0) -> Inputs:
        return Inputs.of(self._model, shapes, values, seed)

    def run(
        self, inputs: Inputs, cancel: Event, *, profile: bool, report: Report = lambda _: None
    ) -> RunResult:
        """Every run is profiled where that can be: the counters alone keep no peak but the session's."""
        if stages_of(self._model):
            return self._generate(inputs, cancel, report)
        client, before, keeping = self._client, self._client.counters, None
        if state := kept_state(self._model):
            keeping = Keeping(self._number, {output: name for name, output in state.items()})
        feeds, profile = inputs.for_next_run(self._model), profile or self._profiles
        ran = client.run(feeds, profile=profile, session=self._number, keeping=keeping, cancel=cancel)
        if keeping:
            return RunResult(ran.ms)
        if ran.peak_gpu_bytes:
            return RunResult(
                ran.ms, {"driver_usage_bytes": max(ran.peak_gpu_bytes, client.usage().gpu_bytes or 0)}
            )
        if ran.profile is not None:
            self._profiles &= len(ran.profile) < _LONGEST_ROUTINE_PROFILE
        try:
            recorded = parse_profile(ran.profile or "", "The profile")
        except FileError:  # there is none, or it was cut off
            # This counts what a profile does not, so it is given only where no run has a profile's figure.
            retained = before.in_use if before and not self._has_node_memory else None
            return RunResult(ran.ms, {"retained_bytes": retained})
        row = recorded.history[-1]
        if row.adapter != client.settings.provider:  # every node fell back to the CPU, and its arena
            return RunResult(ran.ms, nodes=recorded.nodes)
        cells = {"required_bytes": row.required_bytes, "retained_bytes": row.retained_bytes}
        if ran.counters and (row.arena_bytes or 0) > ran.counters.held:  # it has shrunk since
            cells["arena_bytes"] = row.arena_bytes
            client.check_limit(held=row.arena_bytes)
        return RunResult(row.wall_ms or ran.ms, cells, nodes=recorded.nodes)

    def _generate(self, inputs: Inputs, cancel: Event, report: Report) -> RunResult:
        def run(stage: arenascope.Stage, feeds: Mapping[str, Any]) -> Any:
            keeping = Keeping(self._number, dict(stage.keeps), stage.logits)
            ran = self._client.run(feeds, session=self._sessions[stage.path], keeping=keeping, cancel=cancel)
            return None if ran.tokens is None else np.array(ran.tokens, np.int64)

        self._client.forget(self._number)
        rate, started, columns = TokenRate(inputs.new_tokens, report), time.perf_counter(), []
        for column in new_tokens(stages_of(self._model), inputs.feeds, inputs.new_tokens, run):
            columns.append(column)
            rate.note(column)
        return RunResult((time.perf_counter() - started) * 1000, rate.cells, tokens=np.stack(columns, axis=1))

    def outputs(self, inputs: Inputs, cancel: Event) -> Values:
        if stages_of(self._model):
            return {"tokens": self._generate(inputs, cancel, lambda _: None).tokens}
        return self._client.run(inputs.feeds, fetch=True, session=self._number, cancel=cancel).outputs

    def trim(self) -> None:
        self._client.forget(self._number)
        self._client.trim()

    def info(self) -> Cells:
        cells: dict[str, Any] = {"provider": self._target.provider, "settings": self._target.settings}
        if self._open is None:
            return cells
        client = self._client
        provider, usage, counters = client.settings.provider, client.usage(), client.counters
        cells |= {
            "runtime_version": client.version,
            "provider": provider,
            "adapter": usage.gpu_name or provider,
            "host_bytes": usage.host_bytes,
            "driver_usage_bytes": usage.gpu_bytes,
        }
        notes = []
        if counters is not None:
            outside = usage.gpu_bytes and max(usage.gpu_bytes - counters.held, 0)
            cells |= {
                "constant_bytes": self._constant_bytes,
                "arena_bytes": counters.held,
                "fixed_bytes": 0 if provider == CPU else outside,
                "peak_in_use_bytes": counters.peak_in_use,
                "arena_allocations": counters.extensions + counters.shrinkages,
                "device_allocations": counters.extensions + counters.shrinkages + counters.reserves,
            }
            if self._is_stateful:
                cells["cache_bytes"] = client.kept_bytes.get(self._number, 0) if provider == CPU else 0
            elif not (self._profiles or client.settings.shares_arena):
                cause = (
                    "only with --profile, for a model with loops" if self._has_node_memory else "from 1.28 on"
                )
                notes.append(f"ONNX Runtime gives the need of each run {cause}.")
        elif client.is_alive:
            notes.append(f"{why_no_counters(client)}, so the figures are those of the whole process.")
        if provider != CPU and usage.host_bytes and usage.gpu_bytes is None:
            notes.append("The system reports no GPU memory for this process.")
        if usage.gpu_scope == "card":
            notes.append(
                "The driver has no figure for this process, so GPU memory is the rise of the whole card's."
            )
        return {**cells, "message": " ".join(notes)}

    @property
    def cache_arena_bytes(self) -> int:
        return 0

    def close(self) -> None:
        """A child cannot give up one session, so all that share it end together."""
        if self._open is not None:
            self._client.close()
            self._open = None

    @property
    def _model(self) -> AnyModel:
        assert self._open is not None
        return self._open[1]

    @property
    def _number(self) -> int:
        return next(iter(self._sessions.values()))

    @property
    def _is_stateful(self) -> bool:
        return bool(stages_of(self._model) or kept_state(self._model))

    @property
    def _client(self) -> OrtClient:
        assert self._open is not None
        return self._open[0]

    def _load_foreign(self, path: Path, refusal: arenascope.Error, cancel: Event) -> ForeignModel:
        target = self._target
        with OrtClient(target.python, cancel) as client:
            try:
                client.open(path, target.provider, target.options, optimize=target.optimize, cancel=cancel)
            except arenascope.ModelError as error:
                # Of a file that is no model at all, we can say more than it does.
                raise (refusal if _NO_MODEL.search(str(error)) else error) from None
        return ForeignModel(path, client.inputs, client.outputs)


def why_no_counters(client: OrtClient) -> str:
    if client.settings.provider == CPU and not client.settings.session.get("enable_cpu_mem_arena", True):
        return "The arena is turned off"
    provider = short_name(client.settings.provider)
    return f"This ONNX Runtime {client.version} has no arena counters for its {provider} provider"
