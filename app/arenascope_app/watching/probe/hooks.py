"""Wraps ONNX Runtime's public methods in place. Its classes stay the same, since programs test for them."""

from __future__ import annotations

import importlib
import os
import sys
import weakref
from contextlib import suppress
from functools import wraps
from time import perf_counter
from typing import Any

from .holdings import Output, Run
from .recorder import Recorder, site_of

_MAX_RANK = 32
_QUIETLY = suppress(Exception)  # no fault of ours may reach the program


class _Binding:
    """What has been bound to one IOBinding."""

    def __init__(self) -> None:
        self.shapes: dict[str, Any] = {}
        self.given_outputs: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self.holders: list[Any] = []


def install(runtime: Any, folder: str) -> None:
    recorder = Recorder(folder)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=recorder.start_process)
    _Hooks(runtime, recorder).install()


def _sizes(shape: Any) -> tuple[int, ...]:
    return tuple(map(int, shape))


def _shape_of(value: Any) -> Any:
    shape = getattr(value, "shape", None)
    if callable(shape):  # an OrtValue
        return _sizes(shape()) if value.is_tensor() else None
    if shape is not None:
        return _sizes(shape)
    sizes: list[int] = []
    while isinstance(value, (list, tuple)) and len(sizes) < _MAX_RANK:
        sizes.append(len(value))
        value = value[0] if value else None
    return _sizes([*sizes, *getattr(value, "shape", ())])


def _argument(arguments: tuple[Any, ...], keywords: dict[str, Any], place: int, name: str) -> Any:
    return arguments[place] if place < len(arguments) else keywords.get(name)


class _Hooks:
    def __init__(self, runtime: Any, recorder: Recorder) -> None:
        self._runtime, self._recorder, self._holdings = runtime, recorder, recorder.holdings
        self._bindings: weakref.WeakKeyDictionary[Any, _Binding] = weakref.WeakKeyDictionary()
        self._array = importlib.import_module("numpy").ndarray  # which ONNX Runtime needs too
        self._outputs_of = runtime.IOBinding.get_outputs

    def install(self) -> None:
        session, binding = self._runtime.InferenceSession, self._runtime.IOBinding
        self._after(session, "__init__", self._opened)
        self._after(session, "set_providers", self._reopened)
        self._around_run(session, "run", 1, "input_feed")
        self._around_run(session, "run_with_ort_values", 1, "input_dict_ort_values")
        self._around_run(session, "run_with_iobinding", 0, "iobinding")
        self._around_async_run(session)
        self._after_binding("bind_cpu_input", 1, "arr_on_cpu", _shape_of)
        self._after_binding("bind_ortvalue_input", 1, "ortvalue", _shape_of)
        self._after_binding("bind_input", 4, "shape", _sizes)
        self._after(binding, "bind_ortvalue_output", self._bound_output)
        self._after(binding, "clear_binding_outputs", self._cleared)
        self._after(binding, "get_outputs", self._handed_out)
        self._after(binding, "copy_outputs_to_cpu", self._copied)
        self._after(self._runtime.OrtValue, "numpy", self._viewed)

    def _after(self, owner: Any, name: str, note: Any) -> None:
        original, recorder = getattr(owner, name, None), self._recorder
        if original is None:
            return

        @wraps(original)
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            started = perf_counter()
            result = original(self, *arguments, **keywords)
            if recorder.is_on:
                with _QUIETLY, recorder.lock:
                    note(self, result, arguments, keywords, perf_counter() - started)
            return result

        setattr(owner, name, method)

    def _around_run(self, owner: Any, name: str, place: int, feeds_name: str) -> None:
        original, recorder, record = getattr(owner, name, None), self._recorder, self._record
        if original is None:
            return

        @wraps(original)
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            if not recorder.is_on:
                return original(self, *arguments, **keywords)
            in_flight, outputs, error = recorder.in_flight, None, ""
            others, started = len(in_flight), perf_counter()
            in_flight.append(None)
            try:
                outputs = original(self, *arguments, **keywords)
                return outputs
            except BaseException as failure:
                error = type(failure).__name__  # its text may quote an input
                raise
            finally:
                seconds = perf_counter() - started
                in_flight.pop()
                with _QUIETLY:
                    if (options := _argument(arguments, keywords, place + 1, "run_options")) is not None:
                        recorder.note_run_options(self, options)
                    feeds = _argument(arguments, keywords, place, feeds_name)
                    record(self, feeds, outputs, site_of(sys._getframe().f_back), seconds, others, error)

        setattr(owner, name, method)

    def _around_async_run(self, owner: Any) -> None:
        original, recorder, record = getattr(owner, "run_async", None), self._recorder, self._record
        if original is None:
            return

        @wraps(original)
        def run_async(
            self: Any, output_names: Any, input_feed: Any, callback: Any, *rest: Any, **keywords: Any
        ) -> Any:
            # The callback must not be the last to hold the session: that would close it on its own thread.
            session, site, started = weakref.ref(self), site_of(sys._getframe().f_back), perf_counter()

            def done(outputs: Any, user_data: Any, error: Any) -> Any:
                if recorder.is_on:
                    with _QUIETLY:
                        seconds = perf_counter() - started
                        record(session(), input_feed, outputs, site, seconds, 0, "Fail" if error else "")
                return callback(outputs, user_data, error)

            return original(self, output_names, input_feed, done, *rest, **keywords)

        owner.run_async = run_async

    def _record(
        self, session: Any, feeds: Any, outputs: Any, site: str, seconds: float, others: int, error: str
    ) -> None:
        recorder, memory = self._recorder, self._recorder.memory.read()
        with recorder.lock:
            run = recorder.begin(site)
            if isinstance(feeds, self._runtime.IOBinding):
                shapes, size = self._binding(feeds).shapes, 0 if error else self._hold_bound(feeds, run)
            else:
                shapes = {
                    name: value.shape if type(value) is self._array else _shape_of(value)
                    for name, value in feeds.items()
                }
                size = self._hold_each(outputs or (), run)
            recorder.ran(session, shapes, seconds, memory, size, others, error)

    def _hold_each(self, values: Any, run: Run) -> int:
        arrays = [value for value in values if type(value) is self._array]
        size = self._holdings.hold_arrays(arrays, run)
        for value in values if len(arrays) < len(values) else ():
            if isinstance(value, list):  # a sequence of tensors
                size += self._hold_each(value, run)
            elif isinstance(value, self._runtime.OrtValue) and (output := self._output(value, run)):
                self._holdings.hold(value, [output])
                size += output.bytes
        return size

    def _output(self, value: Any, run: Run) -> Output | None:
        if not value.is_tensor() or not (size := _bytes_of(value)):
            return None
        return self._holdings.output(run, size, value.data_ptr())

    def _binding(self, binding: Any) -> _Binding:
        return self._bindings.get(binding) or self._bindings.setdefault(binding, _Binding())

    def _hold_bound(self, binding: Any, run: Run) -> int:
        bound = self._binding(binding)
        self._release(bound)
        outputs = [output for value in self._outputs_of(binding) if (output := self._output(value, run))]
        bound.holders.append(self._holdings.hold(binding, outputs))
        for value in bound.given_outputs.values():
            self._also_held_by(value, value, unless_known=True)
        return sum(output.bytes for output in outputs)

    def _release(self, bound: _Binding) -> None:
        while bound.holders:
            self._holdings.release(bound.holders.pop())

    def _also_held_by(self, owner: Any, value: Any, *, unless_known: bool = False) -> None:
        output = self._holdings.at(value.data_ptr()) if value.is_tensor() else None
        if output is not None and not (unless_known and output.holders > 1):
            self._holdings.hold(owner, [output])

    def _after_binding(self, method: str, place: int, name: str, shape_of: Any) -> None:
        def note(binding: Any, _: Any, arguments: Any, keywords: Any, __: float) -> None:
            shape = shape_of(_argument(arguments, keywords, place, name))
            self._binding(binding).shapes[_argument(arguments, keywords, 0, "name")] = shape

        self._after(self._runtime.IOBinding, method, note)

    def _opened(self, session: Any, _: Any, arguments: Any, keywords: Any, seconds: float) -> None:
        self._recorder.opened(session, _argument(arguments, keywords, 0, "path_or_bytes"), seconds)

    def _reopened(self, session: Any, *details: Any) -> None:
        self._recorder.opened(session, None, details[-1])

    def _bound_output(self, binding: Any, _: Any, arguments: Any, keywords: Any, __: float) -> None:
        name, value = _argument(arguments, keywords, 0, "name"), _argument(arguments, keywords, 1, "ortvalue")
        self._binding(binding).given_outputs[name] = value

    def _cleared(self, binding: Any, *_: Any) -> None:
        self._release(self._binding(binding))
        self._binding(binding).given_outputs.clear()

    def _handed_out(self, _: Any, values: Any, *__: Any) -> None:
        for value in values:
            self._also_held_by(value, value)

    def _copied(self, _: Any, arrays: Any, *__: Any) -> None:
        # The frames are this one, the wrapper's and then the program's.
        self._hold_each(arrays, self._holdings.begin(site_of(sys._getframe(1).f_back)))

    def _viewed(self, value: Any, array: Any, *_: Any) -> None:
        self._also_held_by(array, value)


def _bytes_of(value: Any) -> int:
    if hasattr(value, "tensor_size_in_bytes"):
        return int(value.tensor_size_in_bytes())
    # Older versions give only a name such as tensor(float16).
    kind = value.data_type()[len("tensor(") : -1]
    bits = {"float": 32, "double": 64}.get(kind) or int("0" + "".join(filter(str.isdigit, kind))[:2])
    size = max(bits // 8, 1)
    for length in value.shape():
        size *= length
    return size
