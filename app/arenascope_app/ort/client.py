"""Sessions of ONNX Runtime in a child process."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import Any, Literal, NamedTuple, Self

from numpy.typing import NDArray

from arenascope import InputError, ModelError, OutOfMemoryError, TensorInfo, format_bytes
from arenascope_app.monitor.process_memory import ProcessMemory, Usage, free_host_bytes
from arenascope_app.ort import tensors
from arenascope_app.ort.errors import ChildLostError, UnavailableError, refusal_to_open, refusal_to_run
from arenascope_app.ort.process import ChildProcess
from arenascope_app.ort.settings import (
    CPU,
    ENV_ALLOCATORS,
    SHRINKAGE,
    Options,
    Settings,
    find_provider,
    full_name,
    parse_settings,
    short_name,
)

_GREETING_SECONDS = 120
_RESIDENT_SLACK = 32 << 20  # code and threads that a first run touches count as resident too
_PACKAGES = {
    "CUDA": "onnxruntime-gpu",
    "Tensorrt": "onnxruntime-gpu",
    "WebGpu": "onnxruntime-ep-webgpu",
    "Dml": "onnxruntime-directml",
}


@dataclass(frozen=True, slots=True)
class Counters:
    """The provider's arena, as ONNX Runtime counts it."""

    held: int  # TotalAllocated
    in_use: int
    peak_in_use: int  # since the session began
    reserves: int
    extensions: int
    shrinkages: int


_COUNTER_NAMES = (
    *("TotalAllocated", "InUse", "MaxInUse"),
    *("NumReserves", "NumArenaExtensions", "NumArenaShrinkages"),
)


@dataclass(frozen=True, slots=True)
class Ran:
    ms: float  # of the call itself, inside the child
    counters: Counters | None  # after the outputs were released
    profile: str | None = None  # the text of this run's profile
    outputs: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    peak_gpu_bytes: int | None = None  # the most that was seen during the run, where there are no counters
    tokens: list[int] | None = None


class Keeping(NamedTuple):
    """A run's outputs in `keeps` stay in the child, as those inputs of its conversation's next run."""

    conversation: int
    keeps: dict[str, str]
    logits: str | None = None  # from which it takes the next tokens


class AllocatorCall(NamedTuple):
    us: float  # on the profile's clock
    address: int
    nbytes: int  # 0 for a release
    reserved: bool
    stream: int


class Traced(NamedTuple):
    calls: list[AllocatorCall]
    profile: str


class OrtClient:
    """Starts the child, which then opens one model or several. For one thread at a time.

    A crash, a hang, a cancelled call and running out of memory each end the child, and `is_alive` turns
    false. After inputs that the model refuses, the session goes on.
    """

    def __init__(self, python: str | os.PathLike[str] | None = None, cancel: Event | None = None) -> None:
        self._child = ChildProcess(python)
        self.counters: Counters | None = None  # now; None where the version, provider or settings have none
        self.settings = Settings()
        self.sessions = 0  # those that are open; the counters are of all together
        self.kept_bytes: dict[int, int] = {}  # by conversation
        self.inputs: tuple[TensorInfo, ...] = ()
        self.outputs: tuple[TensorInfo, ...] = ()
        self.can_profile = False
        self.memory_limit: int | None = None  # on `total_bytes`; a run that passes it is stopped
        self.constant_bytes = 0  # the weights outside the arena, for the caller to set
        greeting = self._greet(cancel)
        self.version: str = greeting["version"]
        self.providers: tuple[str, ...] = tuple(greeting["providers"])
        self._child.adopt(greeting["pid"])
        self._memory = ProcessMemory(self.pid)
        self._loaded_bytes = 0  # resident, once the model was open

    @property
    def pid(self) -> int:
        return self._child.process.pid

    @property
    def python(self) -> str:
        return self._child.python

    @property
    def is_alive(self) -> bool:
        return self._child.is_alive

    def usage(self) -> Usage:
        """The child's memory now. Between runs it holds no input and no output."""
        return Usage(self._memory.host_bytes()) if self.settings.provider == CPU else self._memory.read()

    def total_bytes(self) -> int:
        """What a limit applies to: on a GPU all that the process has there, or else weights and arena."""
        usage = self.usage()
        held = self.counters.held if self.counters else max((usage.host_bytes or 0) - self._loaded_bytes, 0)
        if usage.gpu_bytes is not None:
            return max(usage.gpu_bytes, self.counters.held if self.counters else 0)
        return self.constant_bytes + held

    def provider(self, name: str | None) -> str:
        """The full name of one of this installation's providers. Raises UnavailableError."""
        if found := find_provider(name, self.providers):
            return found
        wanted = short_name(full_name(name))
        package = _PACKAGES.get(wanted)
        raise UnavailableError(
            f"ONNX Runtime {self.version} in {self.python} has no provider {wanted}. "
            f"It has {', '.join(map(short_name, self.providers))}."
            + (f" Install {package}, or name an environment that has it with --python." if package else "")
        )

    def open(
        self,
        path: Path,
        provider: str | None = None,
        options: Options = (),
        *,
        optimize: bool = True,
        save_optimized: Path | None = None,
        trace: Path | None = None,
        share_arena: bool = False,
        cancel: Event | None = None,
    ) -> None:
        """`save_optimized` gets the graph as it runs, in ONNX Runtime's own format if it ends in `.ort`.
        With `trace`, a folder, every allocation is noted until `end_trace`, and there is no arena."""
        self.settings = parse_settings(self.provider(provider), options, optimize=optimize)
        if share_arena:
            config = {**self.settings.config, ENV_ALLOCATORS: "1"}
            self.settings = replace(self.settings, shares_arena=True, config=config)
        settings = asdict(self.settings)
        if save_optimized is not None:
            settings["session"]["optimized_model_filepath"] = str(save_optimized.absolute())
        request = {"do": "open", "path": str(path.absolute()), "settings": settings}
        reply, _ = self._call({**request, "trace": trace and str(trace)}, cancel=cancel)
        if "error" in reply:
            logged = self._child.last_words()
            self.close()
            raise refusal_to_open(reply["error"], logged, self.settings.provider, path.name)
        self.inputs = tuple(tensors.described(*each) for each in reply["inputs"])
        self.outputs = tuple(tensors.described(*each) for each in reply["outputs"])
        self.can_profile = reply["can_profile"]
        self.sessions += 1
        self._loaded_bytes = self._memory.host_bytes() or 0

    def run(
        self,
        feeds: Mapping[str, NDArray[Any]],
        *,
        profile: bool = False,
        fetch: bool = False,
        session: int = 0,
        keeping: Keeping | None = None,
        cancel: Event | None = None,
    ) -> Ran:
        """`profile` is granted where `can_profile`. `fetch` brings back the outputs that are numbers."""
        inputs = [tensors.packed(name, array) for name, array in feeds.items()]
        input_bytes = sum(array.nbytes for array in feeds.values())
        if input_bytes > _RESIDENT_SLACK and input_bytes > free_host_bytes():
            raise OutOfMemoryError(
                f"Out of host memory: ONNX Runtime's copy of the inputs takes {format_bytes(input_bytes)}, "
                f"and this computer has {format_bytes(free_host_bytes())} free.",
                shortage="host",
            )
        # WebGPU frees its large buffers as a run ends, so a reading afterwards would miss them.
        samples_gpu = self.counters is None and self.settings.provider != CPU
        peak = 0

        def guard() -> None:
            nonlocal peak
            if samples_gpu or self.memory_limit is not None:
                usage = self.usage()
                peak = max(peak, usage.gpu_bytes or 0)
                self._check_during_run(usage, input_bytes)

        with ExitStack() as stack:
            folder = None
            if profile and self.can_profile:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="arenascope-")))
            request = {
                "do": "run",
                "config": self.settings.run,
                "profile": folder and str(folder / "run"),
                "fetch": fetch,
                "session": session,
                "keeping": keeping and keeping._asdict(),
            }
            reply, outputs = self._call(request, inputs, cancel, guard)
            if "error" in reply:
                refusal = refusal_to_run(reply["error"], self.settings.provider)
                if not isinstance(refusal, InputError):
                    self.close()  # what it took on the way would distort every later figure
                raise refusal
            self.check_limit()
            written = next(folder.iterdir(), None) if folder else None
            text = written.read_text(encoding="utf-8", errors="replace") if written else None
        arrays = {each.name: tensors.unpacked(each) for each in outputs}
        peak_bytes = peak if samples_gpu and peak else None
        return Ran(reply["seconds"] * 1000, self.counters, text, arrays, peak_bytes, reply["tokens"])

    def forget(self, conversation: int) -> None:
        self._call({"do": "forget", "conversation": conversation})

    def convert(
        self, kind: str, source: Path, target: Path, *, is_large: bool, cancel: Event | None = None
    ) -> None:
        """To `float16`, `int8` or `int4`, by ONNX Runtime's own tools. No model need be open."""
        paths = {"source": str(source), "target": str(target)}
        reply, _ = self._call({"do": "convert", "kind": kind, **paths, "is_large": is_large}, cancel=cancel)
        if reply.get("kind") in ("ModuleNotFoundError", "ImportError"):
            raise UnavailableError(
                f"The converter for {kind} does not start in {self.python}: {reply['error']}. "
                "Install onnx and onnx-ir there."
            )
        if "error" in reply:
            raise ModelError(f"ONNX Runtime's converter for {kind} failed: {reply['error']}")

    def end_trace(self, cancel: Event | None = None) -> Traced | None:
        """None where the version or the provider cannot be traced."""
        reply, _ = self._call({"do": "end_trace"}, cancel=cancel)
        if "error" in reply:
            return None
        profile = Path(reply["profile"]).read_text(encoding="utf-8", errors="replace")
        return Traced([AllocatorCall(*call) for call in reply["calls"]], profile)

    def trim(self) -> None:
        """Give back the arena's regions that are wholly free."""
        self._call({"do": "trim", "config": {SHRINKAGE: self.settings.arena_device}})

    def check_limit(
        self, *, held: int | None = None, shortage: Literal["weights", "arena"] = "arena"
    ) -> None:
        """End the child and raise OutOfMemoryError, if it is above `memory_limit`, or was with `held`."""
        if self.memory_limit is not None:
            given_back = held - self.counters.held if held and self.counters else 0
            total = self.total_bytes() + given_back
            self._require_within_limit(total, f"held {format_bytes(total)}", shortage)

    def close(self) -> None:
        self._child.close()
        self.counters = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _greet(self, cancel: Event | None) -> dict[str, Any]:
        try:
            greeting, _ = self._child.call({"do": "greet"}, timeout=_GREETING_SECONDS, cancel=cancel)
        except ChildLostError as error:
            raise UnavailableError(f"{self.python} does not run as Python 3.8 or later. {error}") from None
        if "error" not in greeting:
            return greeting
        self.close()
        if greeting["kind"] != "ModuleNotFoundError":
            raise UnavailableError(f"ONNX Runtime in {self.python} does not start: {greeting['error']}")
        raise UnavailableError(
            f"ONNX Runtime is not installed in {self.python} ({greeting['error']}). Install it there with "
            "`pip install onnxruntime`, as the extra arenascope[onnxruntime] does, or name an environment "
            "that has it with --python."
        )

    def _call(
        self,
        request: dict[str, Any],
        inputs: Sequence[Any] = (),
        cancel: Event | None = None,
        guard: Callable[[], None] = lambda: None,
    ) -> tuple[dict[str, Any], list[Any]]:
        self.counters = None
        timeout = self.settings.timeout_seconds
        reply, outputs = self._child.call(request, inputs, timeout=timeout, cancel=cancel, guard=guard)
        arenas = reply.get("counters", ())
        # An allocator that is no arena answers with no counters, or with zeros and no limit.
        if arenas and all(counted.get("Limit") for counted in arenas):
            self.counters = Counters(*(sum(counted[name] for counted in arenas) for name in _COUNTER_NAMES))
        self.kept_bytes = {int(number): nbytes for number, nbytes in reply.get("kept_bytes", {}).items()}
        return reply, outputs

    def _check_during_run(self, usage: Usage, input_bytes: int) -> None:
        """The arena's own cap would change how it grows, so the process is watched from outside."""
        risen = (usage.host_bytes or 0) - self._loaded_bytes - input_bytes - _RESIDENT_SLACK
        on_host = self.constant_bytes + risen
        total = on_host if usage.gpu_bytes is None else usage.gpu_bytes
        # How far it had come says nothing of what the run needs.
        self._require_within_limit(total, "took more than it may during the run")

    def _require_within_limit(
        self, total: int, did: str, shortage: Literal["weights", "arena"] = "arena"
    ) -> None:
        if self.memory_limit is not None and total > self.memory_limit:
            self.close()
            raise OutOfMemoryError(
                f"Out of memory: ONNX Runtime {did}, and the limit is "
                f"{format_bytes(self.memory_limit)}. Its process was ended.",
                shortage=shortage,
                needed_bytes=total,
                limit_bytes=self.memory_limit,
            )
