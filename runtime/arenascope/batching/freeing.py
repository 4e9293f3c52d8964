"""Decides which axes of the inputs are the batch, and frees it or says why not."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from arenascope.axes import Course, MixingError, Survey, UnknownSizesError, Values, follow, trace
from arenascope.batching.rewrite import BATCH, with_free_batch
from arenascope.errors import InputError, ModelError
from arenascope.inputs.guesses import is_sequence
from arenascope.inputs.resolver import Resolver
from arenascope.inputs.signature import Input, Signature
from arenascope.ir.graph import Graph, Node, Value
from arenascope.ir.tensor import Shape
from arenascope.ops.lanes import Lane
from arenascope.ops.operands import Holds
from arenascope.ops.registry import operator_of
from arenascope.planning import Planner

_SMALL = 8  # stands in for a default of 0 or 1, at which axes cannot be told apart


class Freed(NamedTuple):
    graph: Graph
    dimension: str  # that counts the rows
    exported: int | None  # None if the batch was free before


def fixed_batch(signature: Signature) -> int | None:
    """The size of the batch, where the inputs declare it as a number."""
    size = _declared_batch(signature)
    return size if isinstance(size, int) and size > 0 else None


def free_batch(graph: Graph, opset: int, name: str) -> Freed:
    """`opset` is that of ONNX's own operators, and `name` the model's. Raises `ModelError`."""
    resolver = Resolver(graph, Planner(graph))
    size = _declared_batch(resolver.signature)
    if not size:
        raise ModelError(f"{name} has no batch to set: none of its inputs declares an axis for one.")
    pinned = {}
    if isinstance(size, str):
        # An input's size may have been given a name afterwards, while the nodes still spell it out.
        defaults = resolver.defaults().sizes
        if size not in defaults or not _is_spelled_out(graph, resolver, size):
            return Freed(graph, size, None)
        pinned, size = {size: defaults[size]}, defaults[size]
    graph = _pinned(graph, resolver.signature, {**pinned, BATCH: size})
    resolver = Resolver(graph, Planner(graph))
    try:
        return _freed(Survey(graph, list(_samples(graph, resolver))), resolver.signature, size, opset)
    except UnknownSizesError as error:
        node, reason = error.node, "gives sizes that depend on the data"
    except MixingError as error:
        node, reason = error.node, error.reason.format("the batch")
    raise ModelError(
        f"The batch of {name} cannot be changed from {size}, because its rows cannot be shown to stay apart: "
        f"{node.op_type} node '{node.names[0]}' {reason}. Export the model again at the batch that you need."
    )


def _leading_input(signature: Signature) -> Input | None:
    """The first that has an axis besides the batch, or else the first that has any."""
    ranked = [each for each in signature.inputs.values() if each.axes]
    return next((each for each in ranked if len(each.axes or ()) > 1), next(iter(ranked), None))


def _batch_axis(leading: Input) -> int:
    first, *others = leading.axes or ()
    return int(isinstance(first, str) and is_sequence(first) and len(others) > 1)


def _declared_batch(signature: Signature) -> int | str | None:
    leading = _leading_input(signature)
    return leading.axes[_batch_axis(leading)] if leading and leading.axes else None


def _is_spelled_out(graph: Graph, resolver: Resolver, dimension: str) -> bool:
    sizes = resolver.defaults().sizes
    # Batch axes with different names move together.
    firsts = {each.axes[0] for each in resolver.signature.inputs.values() if each.axes}
    together = {
        name: 2 * size + 1 for name, size in sizes.items() if name in firsts and size == sizes[dimension]
    }
    for change in ({dimension: 2 * sizes[dimension] + 1}, together):
        try:
            trace(graph, resolver.case(change).binding.shapes)
        except UnknownSizesError:
            return False
        except (InputError, ModelError):
            continue
        return False
    return True


def _pinned(graph: Graph, signature: Signature, sizes: Mapping[str, int]) -> Graph:
    """With numbers for these dimensions of the inputs."""

    def pin(value: Value) -> Value:
        labels = zip(signature.inputs[value.name].axes or (), value.shape or (), strict=True)
        shape = tuple(sizes.get(label, dim) if isinstance(label, str) else dim for label, dim in labels)
        return value if value.shape is None else replace(value, shape=shape)

    return replace(graph, inputs=tuple(map(pin, graph.inputs)))


def _samples(graph: Graph, resolver: Resolver) -> Iterator[Values]:
    """The graph at sizes that it takes, such that each dimension that can move has moved."""
    defaults = dict(resolver.defaults().sizes)
    roomy = {name: size if size > 1 else _SMALL for name, size in defaults.items()}

    def traced(sizes: Mapping[str, int]) -> Values | None:
        with suppress(InputError, ModelError):
            return trace(graph, resolver.case(sizes).binding.shapes)
        return None

    first = traced(roomy) if roomy != defaults else None
    base = roomy if first else defaults
    yield first or trace(graph, resolver.case(base).binding.shapes)
    if not base:
        return
    if unlike := traced({name: roomy[name] * (2 + count % 4) for count, name in enumerate(base)}):
        yield unlike
        return
    equal = [[name for name in base if base[name] == size] for size in dict.fromkeys(base.values())]
    for group in [*equal, *([name] for names in equal if len(names) > 1 for name in names)]:
        sizes = (2 * roomy[group[0]], roomy[group[0]] + 1, roomy[group[0]] // 2)
        tries = (traced(base | dict.fromkeys(group, size)) for size in sizes)
        if moved := next(filter(None, tries), None):
            yield moved


def _freed(survey: Survey, signature: Signature, size: int, opset: int) -> Freed:
    leading = _leading_input(signature)
    assert leading is not None and leading.axes is not None

    def along(axis: int, size: int) -> Freed:
        starts = {name: _likely_axes(each, size) for name, each in signature.inputs.items()}
        course = follow(survey, size, {**starts, leading.name: [axis]})
        freed = with_free_batch(survey, course, size, opset)
        _confirm(survey, course, size, freed)
        return Freed(freed, BATCH, size)

    try:
        return along(_batch_axis(leading), size)
    except MixingError as error:
        second = leading.axes[1] if len(leading.axes) > 2 else None
        if isinstance(second, int) and _takes_time_first(survey, error.node):
            with suppress(MixingError):
                return along(1, second)
        raise


def _confirm(survey: Survey, course: Course, size: int, freed: Graph) -> None:
    """At another batch, each value must grow along its place and nowhere else."""
    rows, exported = size + 1, survey.samples[0]

    def expected(name: str) -> Shape:
        place = course.places.get(name)
        sizes = enumerate(exported[name].shape)
        return tuple(each // size * rows if place and place.axis == axis else each for axis, each in sizes)

    try:
        values = trace(freed, {value.name: expected(value.name) for value in freed.inputs})
    except (InputError, ModelError) as error:
        nodes = (node for node in survey.graph.nodes if getattr(error, "node", None) in node.names)
        if node := next(nodes, None):
            raise MixingError(node, "takes no other size of {}") from None
        raise
    for name, node in survey.producers.items():
        if values[name].shape != expected(name):
            raise MixingError(node, "gives a result that does not follow {}")


def _likely_axes(declared: Input, size: int) -> Sequence[int | None]:
    """An input that starts with the batch's size has rows. A list of that length may be shared by all."""
    axes = declared.axes or ()
    found = [axis for axis, each in enumerate(axes[:2]) if each == size]
    return found if len(axes) > 1 and found[:1] == [0] else [*found, None]


def _takes_time_first(survey: Survey, node: Node) -> bool:
    """Whether the node is a recurrent layer, or the like, that has its batch on the second axis."""
    counts_steps = any(Holds.STEP_COUNTS in facts for facts in operator_of(node).input_facts)
    return counts_steps and any(isinstance(way, Lane) and way.inputs[0] == 1 for way in survey.lanes(node))
