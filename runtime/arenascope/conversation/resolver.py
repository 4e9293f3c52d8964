"""The sizes of a generation, which has a `context` of `prompt` plus `new` tokens."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from arenascope.conversation.conventions import start_token, stated_context
from arenascope.conversation.generation import NEW_TOKENS, GenerationPlanner
from arenascope.conversation.stages import DECODER_PROMPT, PROMPT, Stage
from arenascope.errors import InputError
from arenascope.inputs.binding import Defaults, Shapes, bind, checked_size
from arenascope.inputs.feeds import GivenValues, Values
from arenascope.inputs.resolver import Case, Resolver
from arenascope.inputs.signature import Signature
from arenascope.ir.dtype import Array
from arenascope.plan import Plan

CONTEXT = "context"


class GenerationResolver(Resolver):
    """A `context` takes the prompt's place: the prompt is what the new tokens leave of it."""

    def __init__(self, planner: GenerationPlanner) -> None:
        super().__init__(planner.graph, planner)
        left = f"{CONTEXT} - new"
        self._by_context = Signature(
            [
                replace(value, shape=tuple([left if dim == "prompt" else dim for dim in value.shape or ()]))
                for value in planner.graph.inputs
            ]
        )

    def defaults(self) -> Defaults:
        found = super().defaults()
        return replace(found, sizes={**found.sizes, CONTEXT: _context_of(found.sizes)})

    def case(self, shapes: Shapes | None, values: Values | None = None) -> Case:
        if not isinstance(shapes, Mapping) or CONTEXT not in shapes:
            return super().case(shapes, values)
        sizes, context = dict(shapes), checked_size(CONTEXT, shapes[CONTEXT])
        if "prompt" in sizes and "new" not in sizes:
            sizes["new"] = max(context - checked_size("prompt", sizes["prompt"]), 0)
        sizes.pop("prompt", None)
        new = checked_size("new", sizes.setdefault("new", self.defaults().sizes["new"]))
        if context <= new:
            raise InputError(
                f"A context of {context:,} leaves no room for a prompt beside {new:,} new tokens."
            )
        given = GivenValues(self._by_context, values)
        return Case(bind(self._by_context, sizes, self.defaults, given.shapes), given)

    def case_to_vary(self, names: Collection[str], shapes: Shapes | None, values: Values | None) -> Case:
        case = self.case(shapes, values)
        sizes = case.binding.dimensions
        if CONTEXT in names and CONTEXT not in sizes:
            return self.case({**sizes, CONTEXT: _context_of(sizes)}, values)
        if "prompt" in names and CONTEXT in sizes:
            others = {name: size for name, size in sizes.items() if name != CONTEXT}
            return self.case({**others, "prompt": sizes[CONTEXT] - sizes["new"]}, values)
        return case


def generation_inputs(
    stages: Sequence[Stage], first: str, given: Array | Mapping[str, Array], new_tokens: int
) -> dict[str, Array]:
    """The inputs of a generating model, of which the `first` may be `given` alone."""
    inputs = dict(given) if isinstance(given, Mapping) else {first: given}
    for name in inputs.keys() & {PROMPT, DECODER_PROMPT}:
        with suppress(ValueError):  # tokenizers give lists, or integers of any width
            if (ids := np.asarray(inputs[name])).dtype.kind in "iu":
                inputs[name] = ids.astype(np.int64)
    if stages[0].phase == "encoder" and DECODER_PROMPT not in inputs:
        if (start := start_token(stages[-1].path)) is None:
            raise InputError(
                "The decoder's first token is not known. Put the export's config.json beside the model, "
                f"or give {DECODER_PROMPT}."
            )
        inputs[DECODER_PROMPT] = np.full((*getattr(inputs.get(first), "shape", (1,))[:1], 1), start, np.int64)
    return {**inputs, NEW_TOKENS: np.empty((0, checked_size("new_tokens", new_tokens, lowest=1)), bool)}


def beyond_stated_context(stages: Sequence[Stage], plan: Plan | None) -> Iterator[str]:
    """Most graphs take any length, though the model was trained for so many positions only."""
    if not (stages and plan and (stated := stated_context(stages[-1].path))):
        return
    _, prompt = plan.input_shapes.get(DECODER_PROMPT) or plan.input_shapes[PROMPT]
    positions = prompt + plan.dimensions["new"]
    if positions == stated[1] + 1:
        yield f"That is the model's {stated[1]:,} positions and the last new token, which is never fed back."
    elif positions > stated[1]:
        yield (
            f"The model's own limit binds first: {stated[0]} gives it a context of {stated[1]:,} tokens, "
            f"and this has {positions:,}."
        )


def _context_of(sizes: Mapping[str, int]) -> int:
    return sizes["prompt"] + sizes["new"]
