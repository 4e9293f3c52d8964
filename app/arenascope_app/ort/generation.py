"""The plain loop with which a program generates on ONNX Runtime."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from arenascope import InputError, Model, Plan, Stage

_Input = TypeVar("_Input")
Arrays = Mapping[str, NDArray[Any]]
RunStage = Callable[[Stage, Arrays], NDArray[np.int64] | None]
"""Runs a stage on these feeds and the kept states, and gives each conversation's next token."""


def prompt_of(inputs: Mapping[str, _Input]) -> _Input:
    """What the decoder begins with, among the inputs of a generating model, or their shapes."""
    return inputs["decoder_input_ids" if "decoder_input_ids" in inputs else "input_ids"]


def new_tokens(
    stages: Sequence[Stage], inputs: Arrays, new: int, run: RunStage
) -> Iterator[NDArray[np.int64]]:
    tokens, past = prompt_of(inputs), 0
    for stage in (*stages[:-1], *[stages[-1]] * (new - 1)):
        if (column := run(stage, stage.feeds(inputs, tokens, past))) is not None:
            tokens, past = column[:, None], past + tokens.shape[1]
            yield column


class StageRun(NamedTuple):
    shapes: dict[str, tuple[int, ...]]
    switches: dict[str, NDArray[np.bool_]]  # those that choose a branch


def stage_run(
    stage: Stage,
    inputs: Mapping[str, tuple[int, ...]],
    count: int,
    past: int,
    states: Mapping[str, tuple[int, ...]],
) -> StageRun:
    """One run of that loop, by its shapes alone: `count` tokens after `past` others."""
    blanks = {name: np.broadcast_to(np.int64(0), shape) for name, shape in inputs.items()}
    tokens = np.broadcast_to(np.int64(0), (len(prompt_of(blanks)), count))
    feeds = stage.feeds(blanks, tokens, past)
    shapes = {name: feeds[name].shape if name in feeds else states.get(name, ()) for name in stage.inputs}
    if stage.phase == "prompt":  # the states that it begins with follow from the rest
        shapes = {name: shape for name, shape in shapes.items() if name not in stage.keeps.values()}
    return StageRun(shapes, {name: array for name, array in feeds.items() if array.dtype == bool})


def ends_of(model: Model, sizes: Mapping[str, Any]) -> list[dict[str, tuple[int, ...]]]:
    """The shapes of a generation's first and last run, for a model whose one file does both."""
    generating = model.generating()
    if len(generating.stages) > 2 or generating.stages[0].path != generating.stages[1].path:
        raise InputError("This generation runs several files. Give the sizes of one run with --shape.")
    whole = generating.plan(sizes)
    prompt = whole.input_shapes["input_ids"][1]
    first = stage_run(generating.stages[0], whole.input_shapes, prompt, 0, {}).shapes
    past, states = prompt + whole.dimensions["new"] - 2, states_after(generating.stages[0], model.plan(first))
    return [
        first,
        stage_run(generating.stages[1], whole.input_shapes, 1, past, grown(states, whole, past)).shapes,
    ]


def states_after(stage: Stage, plan: Plan) -> dict[str, tuple[int, ...]]:
    return {state: plan.output_shapes[output] for output, state in stage.keeps.items()}


def grown(states: Mapping[str, tuple[int, ...]], whole: Plan, past: int) -> dict[str, tuple[int, ...]]:
    """The prompt's `states` after `past` tokens. They grow where our own cache has room for more."""
    rooms = {tensor.name: tensor.shape for tensor in whole.tensors if tensor.kind == "cache"}
    return {
        name: tuple([size if size == room else past for size, room in zip(shape, rooms[name], strict=True)])
        for name, shape in states.items()
    }
