"""The runs that make up a generation, for any runtime: which file, what it is fed, and what is kept."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from arenascope.conversation.conventions import (
    ENCODED,
    ENCODER_ROLES,
    ROLES,
    Role,
    find_pairs,
    output_names,
    sibling,
)
from arenascope.conversation.source import Source
from arenascope.errors import InputError, ModelError
from arenascope.inputs.binding import listed
from arenascope.inputs.signature import is_past
from arenascope.ir.dtype import Array
from arenascope.ir.graph import Graph
from arenascope.ir.tensor import Shape

Phase = Literal["encoder", "prompt", "decoding"]

PROMPT = "input_ids"
DECODER_PROMPT = "decoder_input_ids"
_LOGITS = "logits"


@dataclass(frozen=True, eq=False)
class Stage:
    """One kind of run in a generation. The `decoding` stage runs once for each token but the first.

    Each output in `keeps` is kept as the state of that name, unless it is empty, and later runs take it as
    their input of that name. The next token is the largest entry in the last row of `logits`.
    """

    phase: Phase
    path: Path | None
    keeps: Mapping[str, str]
    logits: str | None
    _source: Source = field(repr=False)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(value.name for value in self._source.graph.inputs)

    def feeds(self, inputs: Mapping[str, Array], tokens: Array, past: int) -> dict[str, Array]:
        """All that it takes but the kept states. `tokens` are those of this run, after `past` others."""
        (batch, count), declared = tokens.shape, self._source.resolver.signature.inputs
        positions = np.arange(past, past + count)
        made: dict[Role, Callable[[], Array]] = {
            Role.TOKENS: lambda: tokens,
            Role.MASK: lambda: np.ones((batch, past + count)),
            Role.POSITIONS: lambda: np.tile(positions, (batch, 1)),
            Role.SHARED_POSITIONS: lambda: positions,
            Role.TOKEN_TYPES: lambda: np.zeros((batch, count)),
            Role.USES_CACHE: lambda: np.array([self.phase == "decoding"]),
            Role.SOURCE_MASK: lambda: np.ones(next(iter(inputs.values())).shape[:2]),
            Role.LOGITS_WANTED: lambda: np.array(1),
        }
        feeds = {name: made[role]() for name, role in roles_of(self).items()}
        if self.phase == "encoder":
            feeds |= {name: inputs[name] for name in declared if name not in feeds}
        feeds |= {name: np.zeros(shape) for name, shape in first_states(self, tokens.shape).items()}
        return {name: np.asarray(array, declared[name].dtype.numpy) for name, array in feeds.items()}


def source_of(stage: Stage) -> Source:
    return stage._source


def roles_of(stage: Stage) -> dict[str, Role]:
    known = ENCODER_ROLES if stage.phase == "encoder" else ROLES
    return {value.name: known[value.name] for value in stage._source.graph.inputs if value.name in known}


def tokens_of(stage: Stage) -> str:
    return next(name for name, role in roles_of(stage).items() if role is Role.TOKENS)


def first_states(stage: Stage, tokens: Shape) -> dict[str, Shape]:
    """The shapes of the zeros with which a conversation begins."""
    source = stage._source
    if stage.phase != "prompt" or not (states := find_pairs(source.graph)):
        return {}
    name = tokens_of(stage)
    labels = source.resolver.signature.inputs[name].axes or ()
    sizes = {label: size for label, size in zip(labels, tokens, strict=False) if isinstance(label, str)}
    binding = source.resolver.case(sizes).binding
    shapes = {state: binding.shapes[state] for state in states}
    # An export that leaves its axes unnamed does not link the states' batch to the tokens'.
    return {
        s: (tokens[0], *shape[1:]) if is_past(s) and len(shape) == 4 else shape for s, shape in shapes.items()
    }


def is_decoder(graph: Graph) -> bool:
    """Whether it takes tokens, and gives logits and states."""
    outputs = [value.name for value in graph.outputs]
    takes_tokens = any(ROLES.get(value.name) is Role.TOKENS for value in graph.inputs)
    return takes_tokens and _LOGITS in outputs and any(name.startswith("present") for name in outputs)


def stages_of(source: Source, encoder: Path | None) -> tuple[Stage, ...]:
    if not is_decoder(source.graph):
        raise InputError(
            f"{source.name} cannot generate: that needs the input input_ids, the output logits, and a cache "
            "(past_key_values and present). With optimum, export it with a task that ends in -with-past."
        )
    first = later = source
    if not (pairs := find_pairs(source.graph)):
        later = _beside(source, "decoder_with_past", "takes no cache")
        pairs = find_pairs(later.graph)
    elif any(is_past(value.name) and value.name not in {*pairs, *ROLES} for value in source.graph.inputs):
        first = _beside(source, "decoder", "takes states that it does not give")
    given = {value.name for value in first.graph.outputs}
    keeps = {
        output: value.name
        for value in later.graph.inputs
        if (output := next((name for name in output_names(value.name) if name in given), None))
    }
    stages = [
        Stage("prompt", first.path, keeps, _LOGITS, first),
        Stage("decoding", later.path, {output: state for state, output in pairs.items()}, _LOGITS, later),
    ]
    for stage in stages:
        known = {*ROLES, *keeps.values(), ENCODED}
        if unknown := [value.name for value in stage._source.graph.inputs if value.name not in known]:
            raise ModelError(
                f"{stage._source.name} cannot generate: what to feed {listed(unknown)} is not known. "
                "Run it step by step, with its state kept (--keep-state).",
                unsupported=True,
            )
    if any(value.name == ENCODED for value in first.graph.inputs):
        found = Source.read(encoder) if encoder else _beside(source, "encoder", f"takes {ENCODED}")
        stages.insert(0, Stage("encoder", found.path, {found.graph.outputs[0].name: ENCODED}, None, found))
    return tuple(stages)


def _beside(source: Source, kind: str, why: str) -> Source:
    if (path := sibling(source.path, kind)) is None or path == source.path:
        raise InputError(
            f"{source.name} {why}, so generating needs the export's {kind}_model.onnx too. "
            "Put both in one folder, under the names that the exporter gave them."
        )
    return Source.read(path)
