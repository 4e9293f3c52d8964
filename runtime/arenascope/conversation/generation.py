"""Plans a whole generation: an encoder's run if there is one, the prompt, and a run for each token."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from math import prod
from pathlib import Path
from types import MappingProxyType

from arenascope.cancellation import brief_collections, check_cancelled
from arenascope.conversation.programs import SIZES, program_of
from arenascope.conversation.source import Source
from arenascope.conversation.stages import (
    DECODER_PROMPT,
    PROMPT,
    Phase,
    Stage,
    first_states,
    roles_of,
    source_of,
    stages_of,
    tokens_of,
)
from arenascope.errors import InputError, ModelError
from arenascope.ir.dtype import DType
from arenascope.ir.graph import Graph, Value
from arenascope.ir.tensor import Shape
from arenascope.ir.weight import Weight
from arenascope.passes import Prepared
from arenascope.plan import Generation, arena_capacity
from arenascope.planning import Planner, Run, Schedule, Target
from arenascope.planning.kept import Cache
from arenascope.planning.scheduler import Execute
from arenascope.planning.stepping import Stepping
from arenascope.planning.streaming import cheapest_to_stream, whole_reads
from arenascope.units import ceil_div

NEW_TOKENS = "new_tokens"
"""An empty input of the shape [0, new], which gives the number of new tokens a dimension."""

_SCRIPTS_KEPT = 8
_SHARE_BESIDE_STREAMING = 4  # of the room; each further piece reads the streamed weights once more


@dataclass(frozen=True)
class Script:
    """All that a session does. The prompt's first tokens go in the last of `openings`, the rest in pieces."""

    openings: tuple[tuple[Stage, Run, Schedule], ...]
    piece: int
    pieces: Stepping | None
    decoding: Stepping
    target: Target

    @property
    def phases(self) -> list[tuple[Phase, Schedule]]:
        opening = [(stage.phase, schedule) for stage, _, schedule in self.openings]
        pieces: list[tuple[Phase, Schedule]] = [("prompt", self.pieces.schedule)] if self.pieces else []
        return [*opening, *pieces, ("decoding", self.decoding.schedule)]

    @property
    def cache(self) -> Cache:
        return self.decoding.schedule.cache

    @property
    def working_bytes(self) -> int:
        return max(schedule.working_bytes for _, schedule in self.phases)


class GenerationPlanner(Planner):
    """Its runs have the inputs of `graph`, and its schedules are those of their worst phases."""

    def __init__(self, source: Source, encoder: Path | None) -> None:
        self.stages = stages_of(source, encoder)
        self.planners = {stage: Planner(partial(self._program, stage)) for stage in self.stages}
        self.prompt = DECODER_PROMPT if self.stages[0].phase == "encoder" else PROMPT
        self.graph = self._signature()
        self._scripts = lru_cache(_SCRIPTS_KEPT)(self._script)
        super().__init__(self.planners[self.stages[-1]].prepared)

    def plan(self, run: Run, target: Target, execute: Execute | None = None) -> Schedule:
        script = self.script(run.shapes, target)
        phases, cache = script.phases, script.cache
        name, worst = max(phases, key=lambda pair: (bool(pair[1].partial_from), pair[1].working_bytes))
        working: dict[str, int] = {
            phase: max(s.working_bytes for p, s in phases if p == phase) for phase, _ in phases
        }
        batch, prompt = run.shapes[self.prompt]
        last = self.stages[-1]
        logits = [s.value_shapes.get(last.logits or "", (0,)) for _, s in phases]
        declared = next(value for value in source_of(last).graph.outputs if value.name == last.logits)
        generation = Generation(
            name,
            MappingProxyType(working),
            min((declared.dtype or DType.float32).nbytes(max(map(prod, logits))), worst.working_bytes),
            cache.bytes_per_position // batch,
            ceil_div(prompt, script.piece),
        )
        shapes = {name: shape for name, shape in run.shapes.items() if name != NEW_TOKENS}
        return replace(
            worst, input_shapes=shapes, cache=cache, generation=generation, budget_bytes=target.budget_bytes
        )

    def script(self, shapes: Mapping[str, Shape], target: Target) -> Script:
        check_cancelled()
        with brief_collections:
            return self._scripts(tuple(shapes.items()), replace(target, streamed=frozenset()))

    def _signature(self) -> Graph:
        """What a caller gives. The nodes show what contents are valid."""
        first = self.stages[0]
        graph = source_of(first).graph
        if first.phase != "encoder":
            given = [Value(PROMPT, DType.int64, ("batch", "prompt"))]
        else:
            own = [value for value in graph.inputs if value.name not in roles_of(first)]
            is_text = own[0].name == PROMPT
            given = [replace(value, shape=("batch", *(value.shape or ())[1:])) for value in own]
            given[0] = Value(PROMPT, DType.int64, ("batch", "prompt")) if is_text else given[0]
            given.append(Value(DECODER_PROMPT, DType.int64, ("batch", 1 if is_text else "prompt")))
        return replace(graph, inputs=(*given, Value(NEW_TOKENS, DType.bool, (0, "new"))))

    @cached_property
    def _axes(self) -> dict[str, int | None]:
        last = self.stages[-1]
        return source_of(last).growing_axes({state: output for output, state in last.keeps.items()})

    def _program(self, stage: Stage, target: Target) -> Prepared:
        sources = dict.fromkeys(map(source_of, reversed(self.stages)))
        weights = [weight for source in sources for weight in source.planner.prepared(target).weights]
        return program_of(stage, target, self._axes, weights)

    def _script(self, given: tuple[tuple[str, Shape], ...], target: Target) -> Script:
        shapes = dict(given)
        (batch, prompt), new = shapes[self.prompt], shapes[NEW_TOKENS][1]
        if not (batch and new and all(0 not in shape for name, shape in given if name != NEW_TOKENS)):
            raise InputError(
                "a generation needs at least one conversation, one token of prompt and one new one."
            )
        plain = replace(target, budget_bytes=None)
        whole = self._in_pieces(shapes, plain, prompt)
        if target.budget_bytes is None:
            return whole
        room = target.budget_bytes - arena_capacity(whole.cache.required_bytes)
        weights, tried = self.prepared(target).weights, []
        for script in self._ever_smaller(whole, shapes):
            if arena_capacity(script.working_bytes) + sum(weight.nbytes for weight in weights) <= room:
                return script
            tried.append(script)
        modest = (each for each in tried if each.working_bytes <= room // _SHARE_BESIDE_STREAMING)
        script = next(modest, min(tried, key=lambda each: arena_capacity(each.working_bytes)))
        reads: Counter[Weight] = whole_reads([x for s in script.decoding.schedule.segments for x in s.steps])
        streamed = cheapest_to_stream(
            weights, frozenset(), reads, room - arena_capacity(script.working_bytes), 0
        )
        return self._in_pieces(shapes, replace(plain, streamed=streamed), script.piece)

    def _ever_smaller(self, script: Script, shapes: Mapping[str, Shape]) -> Iterator[Script]:
        """With twice as many pieces each time, for as long as the prompt needs more than the rest."""
        yield script
        while script.piece > 1:
            others = [each.working_bytes for phase, each in script.phases if phase != "prompt"]
            if arena_capacity(script.working_bytes) == arena_capacity(max(others)):
                return
            try:
                script = self._in_pieces(shapes, script.target, ceil_div(script.piece, 2), script.decoding)
            except (InputError, ModelError):  # some exports take one token only, once there is a cache
                return
            yield script

    def _in_pieces(
        self, shapes: Mapping[str, Shape], target: Target, piece: int, decoding: Stepping | None = None
    ) -> Script:
        prompt, new = shapes[self.prompt][1], shapes[NEW_TOKENS][1]
        first = first_piece(prompt, piece)
        cache, openings = Cache(prompt + new), []
        for stage in self.stages[:-1]:
            run = self._run(stage, shapes, target, cache, first, 0)
            schedule = self.planners[stage].plan(run, target)
            if schedule.partial_from:
                raise ModelError(
                    f"A generation cannot be planned: what node {schedule.partial_from} does depends on the "
                    "data. Run the model step by step, with its state kept (--keep-state).",
                    unsupported=True,
                )
            cache = _grown(schedule, first).cache
            openings.append((stage, run, schedule))

        def stepping(count: int, last: int) -> Stepping:
            run_at = partial(self._run, self.stages[-1], shapes, target, cache, count)
            made = Stepping(self.planners[self.stages[-1]], run_at, target, last)
            _grown(made.schedule, last + count)
            return made

        pieces = stepping(piece, prompt - piece) if piece < prompt else None
        decoding = decoding or stepping(1, max(prompt + new - 2, 1))  # the last token is never fed back
        return Script(tuple(openings), piece, pieces, decoding, target)

    def _run(
        self, stage: Stage, given: Mapping[str, Shape], target: Target, cache: Cache, count: int, past: int
    ) -> Run:
        batch = given[self.prompt][0]
        positions = next(iter(given.values()))[1:2] if self.prompt == DECODER_PROMPT else ()
        shapes = {
            **given,
            SIZES: (batch, past, *(positions or (0,)), 0),
            **first_states(stage, (batch, count)),
        }
        if stage.logits:
            shapes[tokens_of(stage)] = batch, count
        held = {slot.name: slot.filled_to(past) for slot in cache.slots}
        inputs = self.planners[stage].prepared(target).graph.inputs
        shapes = {value.name: held.get(value.name) or shapes[value.name] for value in inputs}
        return Run(shapes, cache=cache, held=frozenset(held.keys() & shapes.keys()))


def first_piece(prompt: int, piece: int) -> int:
    """The tokens of a prompt that go first, so that the rest make whole pieces."""
    return (prompt - 1) % piece + 1


def _grown(schedule: Schedule, positions: int) -> Schedule:
    """Each later run counts on a position for every token so far."""
    for name, shape in schedule.state_shapes.items():
        if shape != schedule.cache.by_name[name].filled_to(positions):
            raise InputError(
                f"after {positions:,} tokens the state {name} is {list(shape)}. A cache that does not grow "
                "by one position for each token is not supported."
            )
    return schedule
