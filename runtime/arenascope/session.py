"""A model on a device."""

import operator
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Self, TypeVar

from arenascope.cancellation import brief_collections, cancellable, holding
from arenascope.conversation.keeping import KeepingPlanner
from arenascope.conversation.resolver import generation_inputs
from arenascope.errors import DeviceLostError, InputError, ModelError, OutOfMemoryError, SessionError
from arenascope.execution.admission import Admission, MemoryClaim
from arenascope.execution.arena import SharedArena
from arenascope.execution.conversation import Conversation, Generating, OnToken
from arenascope.execution.engine import Engine, RunState
from arenascope.execution.executor import Executor, States
from arenascope.execution.number_types import require_number_types
from arenascope.execution.weights import Progress
from arenascope.inputs.binding import Shapes
from arenascope.inputs.feeds import Values
from arenascope.ir.dtype import Array
from arenascope.ir.weight import Weight
from arenascope.model import Model, load, sizer_of
from arenascope.plan import Plan
from arenascope.planning import Target
from arenascope.stats import Adapter, SessionInfo
from arenascope.vk.device import Device, open_device
from arenascope.vk.memory import Ledger, Purpose

Result = TypeVar("Result")

_CLOSING = "Cancelled: the session is being closed."


class _Open(NamedTuple):
    """What a session lets go of when it is closed."""

    device: Device
    engine: Engine
    runners: dict[Model, Executor]  # for the session's model and, once it has generated, for that


class Session:
    """Holds a model's weights on an adapter, and one arena that all its runs share.

    `adapter` is an index, part of a name or a kind. `memory_limit` bounds weights plus arena, in bytes.
    `optimize=False` runs the graph as written. `progress(done_bytes, total_bytes)` follows the upload of the
    weights, and setting `cancel` stops it with `CancelledError`. Calls from several threads take turns.

    With `make_fit`, a run above the limit, or above what the device has free, is sliced and keeps weights on
    the host, as far as it must. With `share_arena` it uses the arena of that session, and they take turns.
    """

    def __init__(
        self,
        model_or_path: Model | str | os.PathLike[str] | bytes,
        adapter: int | str | None = None,
        memory_limit: int | None = None,
        optimize: bool = True,
        *,
        progress: Progress | None = None,
        cancel: threading.Event | None = None,
        make_fit: bool = False,
        share_arena: "Session | None" = None,
    ) -> None:
        self.memory_limit = memory_limit
        self._make_fit = bool(make_fit)
        self.model = model_or_path if isinstance(model_or_path, Model) else load(model_or_path, cancel=cancel)
        with cancellable(cancel):
            weights = _sound(sizer_of(self.model, Target.of(optimize)).weights())
        shared = share_arena and share_arena._require_open().engine.arena
        device = shared.device if shared and adapter is None else open_device(adapter)
        if shared and shared.device is not device:
            raise InputError("Sessions that share an arena must be on the same adapter.")
        arena = shared or SharedArena(device)
        self._physical = device.physical
        self.adapter: Adapter = device.physical.current_adapter()
        self._ledger = Ledger(device, arena.ledger)
        self._sizer = sizer_of(self.model, Target.of(optimize, self.adapter))
        self._admission = Admission(self._sizer, device.physical, self._ledger, make_fit=self._make_fit)
        with cancellable(cancel):
            require_number_types(self._sizer, device.physical)
            on_host = self._admission.admit_weights(weights, self.memory_limit)
        self._last: tuple[Plan, RunState] | None = None
        self._weights: Sequence[Weight] = weights  # those that are loaded
        self._conversation: Conversation | None = None

        self._lock = threading.Lock()
        self._closing = threading.Event()
        cleanup = ExitStack()
        self._release = weakref.finalize(self, _release, device, cleanup, self._lock, self._closing)
        self._open: _Open | None = None
        try:
            with self._lock:
                engine = Engine(device, self._ledger, arena, cleanup)
            executor = Executor(self._sizer, engine, self._admission)
            self._open = _Open(device, engine, {self.model: executor})
            if isinstance(self._sizer.planner, KeepingPlanner):
                self._conversation = Conversation(executor, engine, self._sizer.planner)
            self._use_device(lambda _: engine.load(weights, progress, on_host=on_host), cancel)
        except BaseException as error:
            if isinstance(error, DeviceLostError):
                device.lost = True
            self.close()
            raise

    @property
    def make_fit(self) -> bool:
        return self._make_fit

    @property
    def memory_limit(self) -> int | None:
        """If it is set below what the session holds, the next run that fits replaces the arena."""
        return self._memory_limit

    @memory_limit.setter
    def memory_limit(self, limit: int | None) -> None:
        if limit is not None and (not hasattr(limit, "__index__") or isinstance(limit, bool) or limit < 0):
            raise InputError(f"memory_limit is a whole number of bytes, or None for no limit, not {limit!r}.")
        self._memory_limit = None if limit is None else operator.index(limit)

    @property
    def last_plan(self) -> Plan | None:
        """Of the last run that finished. It is complete even where it depended on data."""
        return self._last[0] if self._last else None

    @property
    def last_step_ms(self) -> tuple[float, ...] | None:
        """The GPU time of each of `last_plan.steps`, if that run was profiled. Transfers are not timed."""
        if self._last and self._last[1].profile and self._physical.timestamp_bits:
            return (0.0, *self._last[1].step_ms, 0.0)
        return None

    def check(
        self,
        shapes: Shapes | None = None,
        *,
        values: Values | None = None,
        cancel: threading.Event | None = None,
    ) -> Plan:
        """Raise what a run at `shapes` would, allocating nothing. Call it before making large inputs."""
        self._require_open()
        with brief_collections, cancellable(self._closing, _CLOSING), cancellable(cancel):
            case = self._sizer.resolver.case(shapes, values)
            schedule = self._sizer.within(self._admission.budget(self.memory_limit)).schedule(case)
            claim = MemoryClaim(case.binding.dimensions, values or {}, self.memory_limit)
            if certain := schedule.certain_segments:
                self._admission.admit(certain, claim, schedule.cache)
        host_bytes = sum(feed.nbytes for feed in schedule.segments[0].feeds.values())
        for segment in certain[-1:]:
            host_bytes += sum(result.nbytes for result in segment.results)
            moves = sum(w.nbytes for w in segment.streamed) > self._ledger.accounts[Purpose.STREAMED].nbytes
            host_bytes += self._admission.host_growth(segment, moves=moves)
        required_bytes = max((segment.required_bytes for segment in certain), default=0)
        self._admission.admit_host(host_bytes, required_bytes, "its inputs and outputs", claim)
        return schedule.to_plan(claim.dimensions)

    def run(
        self, feeds: Mapping[str, Array], *, cancel: threading.Event | None = None, profile: bool = False
    ) -> dict[str, Array]:
        """The outputs in the graph's order, as new arrays. `profile` times the steps one by one.

        If the model keeps its state, that is not among them, and feeds that leave it out go on from it.
        """
        if self.model.stages:
            raise InputError("This model generates: call generate, or open a session of its base.")

        def work(parts: _Open) -> dict[str, Array]:
            state, executor = RunState(bool(profile)), self._executor(parts, self.model)
            if self._conversation:
                results, plan = self._conversation.run(feeds, self.memory_limit, state)
            else:
                parts.engine.cache.free()
                results, plan, _ = executor.run(*executor.checked(feeds), self.memory_limit, state, States())
            self._last = plan, state
            return dict(zip([output.name for output in self.model.outputs], results, strict=True))

        return self._use_device(work, cancel)

    def generate(
        self,
        input_ids: Array | Mapping[str, Array],
        new_tokens: int,
        *,
        on_token: OnToken | None = None,
        cancel: threading.Event | None = None,
    ) -> Array:
        """Begins a conversation for each row and decodes greedily. Gives the tokens, [batch, new_tokens].

        In place of token ids it takes what the encoder does, such as Whisper's features, or all inputs of
        `model.generating()` by name. `on_token` gets each new column as it comes, and may call `info`.
        """
        model = self.model.generating(cancel=cancel)
        inputs = generation_inputs(model.stages, model.inputs[0].name, input_ids, new_tokens)

        def work(parts: _Open) -> Array:
            state = RunState()
            generating = Generating(self._executor(parts, model), parts.engine, self.memory_limit, state)
            tokens, plan = generating.run(inputs, on_token)
            self._last = plan, state
            return tokens

        return self._use_device(work, cancel)

    def new_conversation(self) -> None:
        """Free the cache. The next run starts from the states in its feeds, or else from zeros."""
        self._use_device(lambda parts: parts.engine.cache.free())

    def trim(self) -> None:
        """Give the arena back, and the cache with it. The next run allocates what it needs."""

        def work(parts: _Open) -> None:
            parts.engine.trim()
            parts.engine.cache.free()
            parts.runners[self.model].residence.reset()

        self._use_device(work)

    def info(self) -> SessionInfo:
        """The counters now. It does not wait for a run, and still answers after a failure or `close`."""
        accounts = self._ledger.accounts
        weights, arena, cache = accounts[Purpose.WEIGHTS], accounts[Purpose.ARENA], accounts[Purpose.CACHE]
        parts = self._open
        usage, budget = self._physical.usage_and_budget() or (None, None)
        plan, state = self._last or (None, None)
        return SessionInfo(
            constant_bytes=weights.nbytes,
            streamed_bytes=accounts[Purpose.STREAMED].nbytes,
            waiting_bytes=accounts[Purpose.WAITING].nbytes,
            constant_buffers=weights.buffers,
            arena_bytes=arena.nbytes + cache.nbytes,
            cache_arena_bytes=cache.nbytes,
            cache_bytes=parts.engine.cache.layout.nbytes if parts else 0,
            required_bytes=plan.required_bytes if plan else 0,
            arena_allocations=arena.allocations + cache.allocations,
            device_allocations=weights.allocations + arena.allocations + cache.allocations,
            staging_bytes=accounts[Purpose.STAGING].nbytes + accounts[Purpose.BOOKKEEPING].nbytes,
            driver_usage_bytes=usage,
            driver_budget_bytes=budget,
            adapter=self.adapter.name,
            api="Vulkan",
            adapter_kind=self.adapter.kind,
            api_version=self.adapter.api_version,
            driver=f"{self.adapter.driver} {self.adapter.driver_version}",
            live_allocations=sum(account.buffers for account in accounts.values()),
            host_steps=len(plan.host_steps) if plan else 0,
            data_dependent=plan.data_dependent if plan else False,
            gpu_ms=state.gpu_ms if state and self._physical.timestamp_bits else None,
            plan_ms=state.plan_ms if state else 0.0,
        )

    def close(self) -> None:
        """Release everything on the device. A run on another thread ends with `CancelledError`."""
        self._release()
        self._open = self._conversation = None
        self._ledger.leave_arena()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_open(self) -> _Open:
        parts = self._open
        if parts is None or self._closing.is_set():
            raise SessionError("This session is closed. Start a new session.")
        if parts.device.lost:
            raise DeviceLostError("The device was lost earlier. Start a new session.")
        return parts

    def _executor(self, parts: _Open, model: Model) -> Executor:
        """With that model's weights on the device. A generation may need an encoder's too."""
        if model not in parts.runners:
            sizer = sizer_of(model, self._sizer.target)
            admission = Admission(sizer, self._physical, self._ledger, make_fit=self._make_fit)
            parts.runners[model] = Executor(sizer, parts.engine, admission)
        executor = parts.runners[model]
        if (weights := executor.sizer.weights()) is not self._weights and weights != self._weights:
            on_host = executor.admission.admit_weights(_sound(weights), self.memory_limit)
            self._weights = ()
            parts.engine.trim()
            parts.engine.cache.free()
            parts.engine.load(weights, None, on_host=on_host)
        self._weights = weights
        return executor

    def _use_device(self, work: Callable[[_Open], Result], cancel: threading.Event | None = None) -> Result:
        """However `work` ends, the device is idle afterwards, so that anything may be freed."""
        with self._lock:
            parts = self._require_open()
            try:
                with (
                    cancellable(self._closing, _CLOSING),
                    cancellable(cancel),
                    holding(parts.engine.arena.turn),
                ):
                    return _or_recover(work, parts)
            except MemoryError as error:
                message = f"Out of host memory. {error} Use smaller shapes, or close other programs."
                raise OutOfMemoryError(message, shortage="host") from error


def _or_recover(work: Callable[[_Open], Result], parts: _Open) -> Result:
    try:
        return work(parts)
    except BaseException as error:
        if isinstance(error, DeviceLostError):
            parts.device.lost = True
        parts.engine.recover()
        raise


def _sound(weights: Sequence[Weight]) -> Sequence[Weight]:
    if problem := next(filter(None, (weight.problem() for weight in weights)), None):
        raise ModelError(problem)
    return weights


def _release(device: Device, cleanup: ExitStack, lock: "threading.Lock", closing: threading.Event) -> None:
    """On `close`, on collection, or at exit while a daemon thread may still be running."""
    closing.set()
    with lock:
        cleanup.close()
    if not device.lost:
        device.pipelines.save()
