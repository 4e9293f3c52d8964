"""If, Loop and Scan. They are unrolled while planning, but for a long Scan whose trips are all alike.

A condition that depends on data is read back.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Protocol

from arenascope.cancellation import checked
from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.graph import Graph, Value
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.limits import MAX_LOOP_TRIPS
from arenascope.ops import growth
from arenascope.ops.arguments import axis_index
from arenascope.ops.operands import MODEST, Holds, Rank, Setting, Unsupported, Usually
from arenascope.ops.registry import op

Stacking = Callable[[int, Tensor], tuple[Tensor, Tensor]]
"""For a Scan's nth output and a row of it: room for all rows, and a view of that with the trips first."""


class Body(Protocol):
    """A subgraph, bound to the values around it."""

    graph: Graph

    def __call__(self, *inputs: Tensor) -> list[Tensor]: ...

    def expect(self, limit: int, state: Sequence[Tensor]) -> int:
        """Before the first trip: how many are certain. Raises if they would make too many steps."""

    def repeated(
        self, state: Sequence[Tensor], scanned: Sequence[Tensor], stack: Stacking
    ) -> list[Tensor] | None:
        """A Scan's results from one trip that is played for each row, or None where that will not do."""


@op("If", growth=growth.chosen_branch)
def branch(
    b: Builder,
    condition: Annotated[Setting, Holds.BRANCH_CONDITION, Rank(0)],
    *,
    then_branch: Body,
    else_branch: Body,
) -> list[Tensor]:
    return then_branch() if b.item(condition) else else_branch()


def _check_trips(trips: int) -> None:
    if trips > MAX_LOOP_TRIPS:
        message = f"it makes more than {MAX_LOOP_TRIPS:,} trips, the most that a loop may"
        raise ShapeError(message, found=trips, expected=MAX_LOOP_TRIPS)


def _stack(b: Builder, rows: list[Tensor], declared: Value, axis: int = 0) -> Tensor:
    if rows:
        axis = axis_index(axis, rows[0].rank + 1)
        return b.concat([row.unsqueeze(axis) for row in checked(rows)], axis)
    if declared.dtype is None:
        raise ModelError(f"it makes no trip, and the type of {declared.name} is not declared")
    row = tuple(size if isinstance(size, int) else 0 for size in declared.shape or ())
    return b.empty((0, *row), declared.dtype).move_axis(0, axis)


@op("Loop", lists=True)
def loop(
    b: Builder,
    limit: Annotated[Setting, Usually(MODEST), Rank(0)] | None = None,
    condition: Annotated[Setting, Usually(1), Rank(0)] | None = None,
    *initial: Tensor,
    body: Body,
) -> list[Tensor]:
    trips = b.item(limit) if limit else MAX_LOOP_TRIPS + 1
    going = bool(b.item(condition)) if condition else True
    state = list(initial)
    declared = body.graph.outputs[1 + len(state) :]
    collected: list[Tensor] = []
    trip = 0
    # Some exporters declare the counter and the condition as lists of one.
    counter_shape, condition_shape = [(1,) * len(value.shape or ()) for value in body.graph.inputs[:2]]
    true = previous = b.full(condition_shape, True, DType.bool)
    if going and trips > 0:
        _check_trips(body.expect(trips, state))
    with b.keeping(state), b.keeping(collected):
        while going and trip < trips:
            _check_trips(trip + 1)
            again, *results = body(b.full(counter_shape, trip, DType.int64), true, *state)
            state[:] = results[: len(state)]
            collected += results[len(state) :]
            trip += 1
            # As in ONNX Runtime, the body's condition counts even where the node has none to start with.
            going = trip < trips and bool(b.item(again))
            if going and again is previous:  # a condition that never changes: refuse now, not at the limit
                _check_trips(trips)
            previous = again
    return state + [
        _stack(b, collected[index :: len(declared)], value) for index, value in enumerate(declared)
    ]


def _directed(rows: Tensor, backwards: int) -> Tensor:
    return rows.narrow(0, rows.shape[0] - 1, rows.shape[0], -1) if backwards else rows


@op("Scan", since=9)
def scan(
    b: Builder,
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    state = list(inputs[:-num_scan_inputs])
    axes = scan_input_axes or [0] * num_scan_inputs
    backwards = scan_input_directions or [0] * num_scan_inputs
    scanned = [x.move_axis(axis_index(a, x.rank), 0) for x, a in zip(inputs[len(state) :], axes, strict=True)]
    trips = scanned[0].shape[0]
    for x in scanned:
        if x.shape[0] != trips:
            raise ShapeError(f"it scans {trips} and {x.shape[0]} elements", found=x.shape[0], expected=trips)
    _check_trips(trips)
    body.expect(trips, state)
    scanned = [_directed(x, back) for x, back in zip(scanned, backwards, strict=True)]
    declared = body.graph.outputs[len(state) :]
    output_axes = scan_output_axes or [0] * len(declared)
    reversed_outputs = scan_output_directions or [0] * len(declared)

    def stack(index: int, row: Tensor) -> tuple[Tensor, Tensor]:
        axis = axis_index(output_axes[index], row.rank + 1)
        whole = b.on_device((*row.shape[:axis], trips, *row.shape[axis:]), row.dtype)
        return whole, _directed(whole.move_axis(axis, 0), reversed_outputs[index])

    if (results := body.repeated(state, scanned, stack)) is not None:
        return results
    collected: list[Tensor] = []
    with b.keeping(state), b.keeping(collected):
        for trip in range(trips):
            results = body(*state, *[x.select(0, trip) for x in scanned])
            state[:] = results[: len(state)]
            collected += results[len(state) :]
    for index, value in enumerate(declared):
        rows = collected[index :: len(declared)]
        state.append(_stack(b, rows[::-1] if reversed_outputs[index] else rows, value, output_axes[index]))
    return state


@op("Scan", since=8)
def scan_batches(
    b: Builder,
    sequence_lens: Unsupported,
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> list[Tensor]:
    collected: list[Tensor] = []
    with b.keeping(collected):
        for batch in range(inputs[0].shape[0]):
            rows = [x.select(0, batch) for x in inputs]
            collected += scan(
                b, *rows, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions
            )
    declared = body.graph.outputs
    return [_stack(b, collected[index :: len(declared)], value) for index, value in enumerate(declared)]
