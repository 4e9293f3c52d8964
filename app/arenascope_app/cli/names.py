"""In a flag, a dimension may go by the start of its name, such as `batch` for `batch_size`."""

import argparse

from arenascope import InputError
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.spec import Shapes, excerpt

RANGE_FLAGS = ("sweep", "vary", "at")  # each is a list of (dimension, sizes)


def complete_names(options: argparse.Namespace, model: AnyModel) -> None:
    """Writes every dimension in `options` out in full."""
    options.shape = [_complete_shapes(shapes, model) for shapes in options.shape]
    for flag in RANGE_FLAGS:
        if ranges := getattr(options, flag, None):
            setattr(options, flag, [(full_name(name, model), sizes) for name, sizes in ranges])


def full_name(name: str, model: AnyModel) -> str:
    """A name that starts no dimension is returned as it is, for the model to refuse in its own words."""
    if not name or any(name == each.name or name in (each.shape or ()) for each in model.inputs):
        return name
    names = [dimension.name for dimension in model.dimensions]
    matches = [each for each in names if each.startswith(name)]
    if name in names or not matches:
        return name
    if len(matches) > 1:
        raise InputError(f"{excerpt(name)} could be {' or '.join(matches[:8])}. Write more of the name.")
    return matches[0]


def _complete_shapes(shapes: Shapes, model: AnyModel) -> Shapes:
    completed = {}
    for name, size in shapes.items():
        whole = full_name(name, model) if isinstance(size, int) else name
        if whole in completed:
            raise InputError(f"The shapes give {excerpt(whole)} twice. Give each name once per run.")
        completed[whole] = size
    return completed
