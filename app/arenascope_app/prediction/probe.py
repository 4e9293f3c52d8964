"""The small runs of a calibration, each series in a new child process."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from arenascope import InputError, Model, OutOfMemoryError, Plan
from arenascope_app.ort.client import Counters as ArenaCounters
from arenascope_app.ort.client import OrtClient
from arenascope_app.ort.errors import ChildLostError
from arenascope_app.ort.model_file import file_of
from arenascope_app.ort.settings import CPU, SHRINKAGE, short_name
from arenascope_app.ort.weights import weight_bytes
from arenascope_app.prediction.attribution import attribute
from arenascope_app.prediction.errors import RefusedRunError, UnpredictableError
from arenascope_app.prediction.records import Counters, Measurement, Trace
from arenascope_app.prediction.setup import Setup


class ChildProbe:
    def __init__(
        self, model: Model, values: Mapping[str, Any] | None, setup: Setup, cancel: Event | None
    ) -> None:
        if model.path is None:
            raise UnpredictableError("ONNX Runtime needs the model as a file")
        self._model, self._path, self._values = model, file_of(model), values
        self._setup, self._cancel = setup, cancel

    def trace(self, runs: Sequence[Plan], *, pattern: bool) -> Trace:
        off = dict.fromkeys([SHRINKAGE] if pattern else [SHRINKAGE, "enable_mem_pattern"], "false")
        with TemporaryDirectory(prefix="arenascope-") as folder, self._open(off, Path(folder)) as client:
            for plan in runs:
                self._run(client, plan)
            if (traced := client.end_trace(self._cancel)) is None:
                raise _no_counters(client)
        return attribute(traced)

    def measure(self, runs: Sequence[Plan]) -> Measurement:
        with self._open({}) as client:
            loaded = _counters(client).in_use
            counters = []
            for plan in runs:
                self._run(client, plan)
                counters.append(Counters(_counters(client).held, _counters(client).peak_in_use))
            if client.settings.provider == CPU:
                return Measurement(tuple(counters), max(self._weight_bytes() - loaded, 0), 0)
            if (on_gpu := client.usage().gpu_bytes) is None:
                raise UnpredictableError("the driver does not say how much of the GPU a process has")
            return Measurement(tuple(counters), 0, max(on_gpu - counters[-1].held_bytes, 0))

    def _weight_bytes(self) -> int:
        setup, cancel = self._setup, self._cancel
        stored = sum(weight.nbytes for weight in self._model.weights(optimize=setup.optimize, cancel=cancel))
        return weight_bytes(
            self._path, stored, setup.python, setup.options, optimize=setup.optimize, cancel=cancel
        )

    @contextmanager
    def _open(self, options: Mapping[str, str], trace: Path | None = None) -> Iterator[OrtClient]:
        setup = self._setup
        with OrtClient(setup.python, self._cancel) as client:
            client.open(
                self._path,
                setup.provider,
                {**dict(setup.options), **options},
                optimize=setup.optimize,
                trace=trace,
                cancel=self._cancel,
            )
            yield client

    def _run(self, client: OrtClient, plan: Plan) -> None:
        try:
            client.run(self._model.make_inputs(plan.input_shapes, values=self._values), cancel=self._cancel)
        except (InputError, OutOfMemoryError, ChildLostError) as error:
            sizes = ", ".join(f"{name}={size}" for name, size in plan.dimensions.items())
            reason = f"a small run ({sizes}) failed. {str(error).rstrip('.')}"
            if isinstance(error, InputError):
                raise RefusedRunError(reason, plan.dimensions) from error
            raise UnpredictableError(reason) from error


def _counters(client: OrtClient) -> ArenaCounters:
    if client.counters is None:
        raise _no_counters(client)
    return client.counters


def _no_counters(client: OrtClient) -> UnpredictableError:
    return UnpredictableError(
        f"this build of {client.version} does not show the arena of its "
        f"{short_name(client.settings.provider)} provider. That takes 1.23 or later, with its library"
    )
