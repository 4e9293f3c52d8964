"""The same step on other tensors."""

from collections.abc import Callable
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from arenascope.ir.step import Step
from arenascope.ir.tensor import Tensor

_Step = TypeVar("_Step", bound=Step)


def with_tensors(step: _Step, change: Callable[[Tensor], Tensor]) -> _Step:
    """What was shared stays shared, and scratch that the step has made for itself stays the same."""
    changed: _Step = _changed(step, change, {})
    return changed


def _changed(part: Any, change: Callable[[Tensor], Tensor], done: dict[int, Any]) -> Any:
    if id(part) not in done:
        done[id(part)] = _rebuilt(part, change, done)
    return done[id(part)]


def _rebuilt(part: Any, change: Callable[[Tensor], Tensor], done: dict[int, Any]) -> Any:
    if isinstance(part, Tensor):
        return change(part)
    if isinstance(part, tuple | list):
        return getattr(part, "_make", type(part))([_changed(each, change, done) for each in part])
    if isinstance(part, dict):
        return {key: _changed(each, change, done) for key, each in part.items()}
    if not is_dataclass(part) or isinstance(part, type):
        return part
    clone = copy(part)
    for field in fields(part):
        object.__setattr__(clone, field.name, _changed(getattr(part, field.name), change, done))
    if derive := getattr(clone, "__post_init__", None):
        derive()
    return clone
