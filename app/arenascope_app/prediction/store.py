"""Calibrates once for each model, setup and set of values."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from threading import Event, Lock
from typing import Any

import numpy as np

from arenascope import CancelledError, Model
from arenascope_app.ort.client import OrtClient
from arenascope_app.ort.errors import UnavailableError
from arenascope_app.ort.settings import CPU, CUDA, SHRINKAGE, full_name, parse_settings, short_name
from arenascope_app.prediction.answer import Scope
from arenascope_app.prediction.errors import UnpredictableError
from arenascope_app.prediction.predictor import Predictor
from arenascope_app.prediction.probe import ChildProbe
from arenascope_app.prediction.setup import Setup, arena_rules

Values = Mapping[str, Any]

_KNOWN_ERROR = {CPU: 0.05, CUDA: 0.10}  # docs/benchmarks.md
_KEPT = 8
_POLL_SECONDS = 0.05

_lock = Lock()  # where a driver has no figure by process, two calibrations would count each other's memory
_known: dict[Hashable, Predictor | str] = {}  # or the reason why there is none
_installations: dict[str | None, tuple[str, tuple[str, ...]]] = {}  # the version and the providers


def predictor_for(
    model: Model, setup: Setup | None = None, values: Values | None = None, cancel: Event | None = None
) -> Predictor:
    """The first call loads the model in ONNX Runtime a few times and runs it at about ten small shapes.

    For CUDA where it does not start, the predictor gives estimates. Raises `UnpredictableError`, and
    `UnavailableError` where ONNX Runtime is not installed.
    """
    setup = setup or Setup()
    setup = replace(setup, provider=full_name(setup.provider))
    key = model, setup, tuple(sorted((name, _fingerprint(value)) for name, value in (values or {}).items()))
    if (found := _known.get(key)) is None:
        while not _lock.acquire(timeout=_POLL_SECONDS):
            if cancel is not None and cancel.is_set():
                raise CancelledError("Cancelled.")
        try:
            found = _known[key] = _known.get(key) or _calibrated(model, setup, values, cancel)
        except UnpredictableError as error:
            if error.__cause__ is None:  # a small run that failed may have met a busy machine
                _known[key] = error.reason
            raise
        finally:
            if len(_known) > _KEPT:
                del _known[next(iter(_known))]
            _lock.release()
    if isinstance(found, str):
        raise UnpredictableError(found)
    return found


def _calibrated(model: Model, setup: Setup, values: Values | None, cancel: Event | None) -> Predictor:
    settings = parse_settings(full_name(setup.provider), setup.options, optimize=setup.optimize)
    rules, provider = arena_rules(settings), settings.provider
    if setup.python not in _installations:
        with OrtClient(setup.python, cancel) as client:
            _installations[setup.python] = client.version, client.providers
    version, providers = _installations[setup.python]
    scope = Scope(version, short_name(provider), setup.options, False, _KNOWN_ERROR[provider])
    own = partial(ChildProbe, model, values, setup)
    if provider == CPU:
        return Predictor(model, values, scope, rules, own, cancel)
    if CUDA in providers and not setup.estimate:
        with suppress(UnavailableError):
            return Predictor(model, values, scope, rules, own, cancel)
    if rules.limit_bytes is not None:
        raise UnpredictableError("what gpu_mem_limit does cannot be estimated without a GPU")
    apart = {*settings.provider_options, SHRINKAGE, "enable_cpu_mem_arena"}
    shared = tuple((key, value) for key, value in setup.options if key not in apart)
    probe = partial(ChildProbe, model, values, replace(setup, provider=CPU, options=shared))
    scope = replace(scope, is_estimate=True, error=None)
    return Predictor(model, values, scope, arena_rules(parse_settings(CPU, shared)), probe, cancel)


def _fingerprint(value: Any) -> Hashable:
    array = np.asarray(value)
    return isinstance(value, np.ndarray), str(array.dtype), array.shape, hash(array.tobytes())
