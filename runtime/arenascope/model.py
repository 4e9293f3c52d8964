"""A loaded model: what it takes and gives, and what it needs, all without a device."""

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

from arenascope import loader
from arenascope.batching import fixed_batch, free_batch
from arenascope.cancellation import brief_collections, cancellable, checked
from arenascope.conversation.conventions import checked_pairs, find_pairs
from arenascope.conversation.generation import GenerationPlanner
from arenascope.conversation.keeping import KeepingPlanner
from arenascope.conversation.resolver import CONTEXT, GenerationResolver, beyond_stated_context
from arenascope.conversation.source import Source
from arenascope.conversation.stages import Stage, is_decoder
from arenascope.errors import InputError, ModelError
from arenascope.inputs.binding import Shapes, checked_size
from arenascope.inputs.feeds import Values
from arenascope.inputs.resolver import Resolver
from arenascope.inputs.signature import Signature, sizes_text
from arenascope.ir.dtype import Array
from arenascope.ir.graph import Value
from arenascope.plan import Plan, PlanWeight
from arenascope.planning import Planner, Target
from arenascope.rewriting import Rewrite, rewrite_of
from arenascope.sizing.budget import Budget, Cost
from arenascope.sizing.fit import Fit, find_fit
from arenascope.sizing.sizer import Sizer
from arenascope.stats import Adapter
from arenascope.units import format_bytes


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A size is a number or a dimension's label; `shape` is None if the rank is unknown.

    Of an output, a type or size that the file leaves out is `?`.
    """

    name: str
    dtype: str
    shape: tuple[int | str, ...] | None


@dataclass(frozen=True)
class Dimension:
    """A size that the caller chooses. The model takes the defaults of all its dimensions together."""

    name: str
    default: int


class Model:
    """Made by `load`. It never changes, and its methods may be called from several threads at once.

    `shapes` maps dimension names to sizes or input names to shapes; what is left out takes its default.
    `values` maps input names to contents: an array is taken as it is, a list becomes the input in its type,
    and a number fills it. Setting `cancel` stops a call with `CancelledError`.
    """

    def __init__(self, file: loader.ModelFile, batch: int | None = None) -> None:
        graph, chosen, exported = file.graph, {}, fixed_batch(Signature(file.graph.inputs))
        if batch is not None:
            batch = checked_size("The batch", batch, lowest=1)
            opset = max(file.opsets.get("ai.onnx", 0), loader.OLDEST_OPSET)
            graph, dimension, exported = free_batch(graph, opset, file.name)
            chosen = {dimension: batch}
        self._file, self._graph = file, graph
        self._source = Source.of(file, graph, chosen)
        self._planner, self._resolver = self._source.planner, self._source.resolver
        self._base: Model | None = None
        self._generating: Model | None = None
        self.stages: tuple[Stage, ...] = ()
        self.state: Mapping[str, str] = MappingProxyType(find_pairs(graph))
        self.capacity: int | None = None
        self.can_generate: bool = is_decoder(graph)
        self.batch: int | None = batch
        self.fixed_batch: int | None = exported
        self._sizers: dict[Target, Sizer] = {}
        self.name: str = file.name
        self.path: Path | None = file.path
        self.producer: str = file.producer
        self.opsets: Mapping[str, int] = MappingProxyType(file.opsets)
        self.operators: Mapping[str, int] = MappingProxyType(file.operators)
        self.warnings: tuple[str, ...] = file.warnings
        self.inputs = _inputs_info(self._resolver)
        self.outputs = tuple(_output_info(value) for value in checked(graph.outputs))

    def __repr__(self) -> str:
        return f"<arenascope.Model {self.name!r}>"

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        """The free dimensions; derived ones are left out. The first use plans, to find valid defaults."""
        sizes = self._resolver.defaults().sizes.items()
        return tuple(Dimension(name, size) for name, size in sizes if not (self.stages and name == CONTEXT))

    @property
    def base(self) -> "Model":
        """The model that `generating` or `keeping_state` was called on, or else this one."""
        return self._base or self

    @property
    def keeps_state(self) -> bool:
        return isinstance(self._planner, KeepingPlanner)

    def generating(
        self, *, encoder: str | os.PathLike[str] | None = None, cancel: threading.Event | None = None
    ) -> "Model":
        """The model whose one run is a whole generation. Its dimensions are `batch`, `prompt` and `new`.

        A `context` may be given, or varied, in place of the prompt. The other files of an export, such as its
        `encoder`, are looked for beside this one.
        """
        if encoder is None and self.stages:
            return self
        if encoder is None and self.base._generating:
            return self.base._generating
        with brief_collections, cancellable(cancel):
            planner = GenerationPlanner(self._source, None if encoder is None else Path(encoder))
        made = self._with(planner, GenerationResolver(planner))
        made.stages, made.outputs = planner.stages, (TensorInfo("tokens", "int64", ("batch", "new")),)
        made.inputs = made.inputs[:-1]
        if encoder is None:
            self.base._generating = made
        return made

    def keeping_state(
        self,
        state: Mapping[str, str] | None = None,
        capacity: int | None = None,
        *,
        cancel: threading.Event | None = None,
    ) -> "Model":
        """The model whose runs leave their `state` on the device. That maps inputs to the outputs that feed
        them, and is by default what was found by name. States that grow get room for `capacity` positions.
        """
        pairs = checked_pairs(self._graph, state) if state else dict(self.base.state)
        if not pairs:
            raise InputError(
                f"No state was found in {self.name}. Name each input with the output that feeds it "
                "(--keep-state INPUT=OUTPUT)."
            )
        capacity = None if capacity is None else checked_size("The capacity", capacity, lowest=1)
        with brief_collections, cancellable(cancel):
            made = self._with(KeepingPlanner(self._source, pairs, capacity), self._source.resolver)
        made.state, made.capacity = MappingProxyType(pairs), capacity
        made.outputs = tuple(output for output in made.outputs if output.name not in pairs.values())
        return made

    def _with(self, planner: Planner, resolver: Resolver) -> "Model":
        made = copy(self.base)
        made._base, made._planner, made._resolver, made._sizers = self.base, planner, resolver, {}
        made.inputs = _inputs_info(resolver)
        return made

    def with_batch(self, batch: int | None, *, cancel: threading.Event | None = None) -> "Model":
        """The model that `load` gives with this `batch`, without reading the file again."""
        with brief_collections, cancellable(cancel):
            return Model(self._file, batch)

    def to_bytes(self) -> bytes:
        """The model as one ONNX file that holds all its weights, with its batch freed if it was."""
        return loader.serialized(self._file, self._graph)

    def rewrite(self, shapes: Shapes | None = None, *, cancel: threading.Event | None = None) -> Rewrite:
        """The model as it is, from which files with slices that suit these shapes can be made."""
        sizes = self.base.resolve(shapes, cancel=cancel)
        return rewrite_of(self._file, self._graph, self._source.resolver, sizes)

    def weights(
        self, *, optimize: bool = True, cancel: threading.Event | None = None
    ) -> tuple[PlanWeight, ...]:
        """The weights as the device holds them. Their bytes add up to `constant_bytes`."""
        with brief_collections, cancellable(cancel):
            weights = self._planner.prepared(Target.of(optimize)).weights
        return tuple(PlanWeight(each.name, str(each.dtype), each.shape, each.nbytes) for each in weights)

    def resolve(
        self,
        shapes: Shapes | None = None,
        *,
        values: Values | None = None,
        cancel: threading.Event | None = None,
    ) -> dict[str, int]:
        """The size of every free dimension, and of each derived one that `shapes` departs from."""
        with brief_collections, cancellable(cancel):
            return self._resolver.case(shapes, values).binding.dimensions

    def plan(
        self,
        shapes: Shapes | None = None,
        *,
        optimize: bool = True,
        values: Values | None = None,
        adapter: Adapter | None = None,
        cancel: threading.Event | None = None,
        make_fit: bool = False,
        budget_bytes: int | None = None,
    ) -> Plan:
        """The memory of one run, as a fresh session will report it. Needs no device and no large weight.

        An arena above the largest allocation of the `adapter` is split into blocks, which may leave gaps.
        With `make_fit` it is the plan of such a session whose limit is `budget_bytes`. If its `total_bytes`
        is above that, it is the floor.
        """
        if make_fit and budget_bytes is None:
            raise InputError("make_fit needs budget_bytes, the memory that the run is to fit in.")
        room = Budget(budget_bytes, adapter).room if make_fit and budget_bytes is not None else None
        sizer = sizer_of(self, Target.of(optimize, adapter)).within(room)
        with brief_collections, cancellable(cancel):
            case = self._resolver.case(shapes, values)
            return sizer.schedule(case).to_plan(case.binding.dimensions)

    def stride(
        self,
        dimension: str,
        shapes: Shapes | None = None,
        *,
        optimize: bool = True,
        values: Values | None = None,
        cancel: threading.Event | None = None,
    ) -> int | None:
        """The smallest step in which a dimension can move from its size in `shapes`, or None if it cannot."""
        with brief_collections, cancellable(cancel):
            case = self._resolver.case_to_vary([dimension], shapes, values)
            return sizer_of(self, Target.of(optimize)).stride(case, dimension)

    def make_inputs(
        self, shapes: Shapes | None = None, seed: int = 0, *, values: Values | None = None
    ) -> dict[str, Array]:
        """Valid contents for every input, the same for the same seed."""
        made = self._resolver.inputs(self._resolver.case(shapes, values)).make_all(seed)
        return {each.name: made[each.name] for each in self.inputs}

    def fit(
        self,
        budget_bytes: int,
        vary: str | Sequence[str],
        shapes: Shapes | None = None,
        *,
        optimize: bool = True,
        values: Values | None = None,
        adapter: Adapter | None = None,
        cancel: threading.Event | None = None,
        cost: Cost | None = None,
        make_fit: bool = False,
    ) -> Fit:
        """The largest size of the dimension `vary` at which weights and arena stay within the budget.

        Several dimensions grow in the ratio that `shapes` gives them, or equally unless it gives them all.
        With an `adapter`, its memory and its largest allocation bind too. `cost` gives the bytes that count
        against the budget in place of a plan's `total_bytes`, such as those of another runtime.
        With `make_fit`, each size is planned as a session with that option would run it.
        """
        budget = Budget(budget_bytes, adapter, cost)
        sizer = sizer_of(self, Target.of(optimize, adapter)).within(budget.room if make_fit else None)
        names = [vary] if isinstance(vary, str) else list(vary)
        with brief_collections, cancellable(cancel):
            case = self._resolver.case_to_vary(names, shapes, values)
            inputs = case.binding.signature.inputs
            given = {
                label
                for name in shapes or ()
                for label in (name, *((name in inputs and inputs[name].axes) or ()))
            }
            in_ratio = len(names) > 1 and given.issuperset(names)
            fit = find_fit(sizer, case, budget, names, in_ratio)
        return replace(fit, notes=(*fit.notes, *beyond_stated_context(self.stages, fit.plan)))


class UnsupportedError(ModelError):
    """The model is refused, but what comes before its node `partial_from` can be planned.

    `refusal` is the message without the figure of that plan at the default sizes.
    """

    def __init__(self, refusal: str, before: Model, partial_from: str) -> None:
        self.refusal = refusal
        self.partial_from = partial_from
        self._before = before
        super().__init__(self.with_figure(self.partial_plan()), unsupported=True)

    def partial_plan(
        self,
        shapes: Shapes | None = None,
        *,
        optimize: bool = True,
        values: Values | None = None,
        cancel: threading.Event | None = None,
    ) -> Plan:
        """As `Model.plan`. Only the weights and tensors up to that node count, so the whole needs more."""
        with cancellable(cancel):
            sizer = sizer_of(self._before, Target.of(optimize))
            case = sizer.resolver.case(shapes, values)
            plan = sizer.schedule(case).without_bound().to_plan(case.binding.dimensions)
        return replace(plan, partial_from=plan.partial_from or self.partial_from)

    def with_figure(self, plan: Plan) -> str:
        """The refusal, and what a partial plan came to."""
        sizes = f" with {sizes_text(plan.dimensions)}" if plan.dimensions else ""
        return (
            f"{self.refusal}\nA partial plan, up to node {plan.partial_from}, needs "
            f"{format_bytes(plan.total_bytes)}{sizes} on Arenascope ({format_bytes(plan.constant_bytes)} "
            f"weights, {format_bytes(plan.arena_bytes)} arena). That is not the total."
        )

    def __reduce__(self) -> tuple[type[ModelError], tuple[str]]:
        return ModelError, (str(self),)  # a model cannot be pickled


def load(
    path_or_bytes: loader.PathOrBytes, *, batch: int | None = None, cancel: threading.Event | None = None
) -> Model:
    """Read an ONNX model. Needs no device and reads no large weight. Raises `ModelError`.

    With `batch`, a batch that was fixed at export becomes the dimension `batch`, with that default.
    """
    with brief_collections, cancellable(cancel):
        try:
            return Model(loader.read(path_or_bytes), batch)
        except loader.RefusedError as error:
            refusal = ModelError(str(error), unsupported=True)
            with suppress(ModelError, InputError):
                refusal = UnsupportedError(str(error), Model(error.before, batch), error.first)
            raise refusal from None


def sizer_of(model: Model, target: Target) -> Sizer:
    """How the rest of the runtime plans a model. It shares the model's cache of plans."""
    return model._sizers.setdefault(target, Sizer(model._resolver, model._planner, target))


def _inputs_info(resolver: Resolver) -> tuple[TensorInfo, ...]:
    inputs = resolver.signature.inputs.values()
    return tuple(TensorInfo(each.name, str(each.dtype), each.axes) for each in checked(inputs))


def _output_info(value: Value) -> TensorInfo:
    shape = None if value.shape is None else tuple("?" if dim is None else dim for dim in value.shape)
    return TensorInfo(value.name, str(value.dtype or "?"), shape)
