"""How often a Loop goes round, where its condition stays true or compares counters."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from arenascope.cancellation import checked
from arenascope.ir.graph import Graph, Node
from arenascope.ir.tensor import Tensor

_MAX_DEPTH = 8  # of the arithmetic behind a condition
# A comparison holds while `sign * (second - first) + slack` is above 0.
_COMPARISONS = {"Less": (1, 0), "LessOrEqual": (1, 1), "Greater": (-1, 0), "GreaterOrEqual": (-1, 1)}


class _Counter(NamedTuple):
    start: int
    step: int

    def plus(self, other: "_Counter", sign: int) -> "_Counter":
        return _Counter(self.start + sign * other.start, self.step + sign * other.step)


class TripCount:
    def __init__(self, body: Graph) -> None:
        self._inputs = [value.name for value in body.inputs]
        self._condition = body.outputs[0].name
        self._makers = {name: node for node in checked(body.nodes) for name in node.outputs}
        self._handed_on = {
            name: value.name for name, value in zip(self._inputs[1:], body.outputs, strict=False)
        }

    def depends_on(self, loop: Node) -> set[str]:
        """The values that have a say in the condition, those around the loop included."""
        first = dict(zip(self._inputs, loop.inputs, strict=False))
        found, pending = set(), [self._condition]
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._makers[name].reads() if name in self._makers else ()
                pending += [each[name] for each in (self._handed_on, first) if name in each]
        return found

    def given(self, limit: int, state: Sequence[Tensor], around: Mapping[str, Tensor]) -> int | None:
        """The trips of a loop that makes at least one, or None where only making them would tell."""
        first = dict(zip(self._inputs[2:], state, strict=False))
        counters = dict(zip(self._inputs, (_Counter(0, 1), _Counter(1, 0)), strict=False))
        for name, tensor in first.items():
            # A state counts if a trip only adds a fixed number to it.
            change = self._counter(self._handed_on.get(name, ""), {name: _Counter(0, 1)}, around)
            if change and change.step == 1 and (start := _fixed(tensor)):
                counters[name] = _Counter(start.start, change.start)
        margin = self._margin(self._condition, counters, around)
        if margin is None or (margin.start > 0 and margin.step >= 0):
            return margin and limit
        return min(limit, 1 + max(-(margin.start // min(margin.step, -1)), 0))

    def _margin(
        self, name: str, known: Mapping[str, _Counter], around: Mapping[str, Tensor]
    ) -> _Counter | None:
        """A counter that is above 0 for as long as the condition `name` holds."""
        while (node := self._makers.get(name)) and node.op_type == "Identity":
            name = node.inputs[0]
        if node is None or node.op_type not in _COMPARISONS:
            return self._counter(name, known, around)
        sign, slack = _COMPARISONS[node.op_type]
        first, second = (self._counter(each, known, around) for each in node.inputs)
        return first and second and _Counter(slack, 0).plus(second.plus(first, -1), sign)

    def _counter(
        self, name: str, known: Mapping[str, _Counter], around: Mapping[str, Tensor], depth: int = 0
    ) -> _Counter | None:
        node = self._makers.get(name)
        if node is None:
            return known.get(name) if name in self._inputs else _fixed(around.get(name))
        if node.op_type not in ("Identity", "Add", "Sub") or depth > _MAX_DEPTH:
            return None
        total, *others = [self._counter(each, known, around, depth + 1) for each in node.inputs]
        for other in others:
            total = total and other and total.plus(other, 1 if node.op_type == "Add" else -1)
        return total


def _fixed(tensor: Tensor | None) -> _Counter | None:
    """Of a known condition, or of an integer wide enough not to wrap around."""
    if tensor and tensor.known and tensor.size == 1 and tensor.dtype.name in ("bool", "int32", "int64"):
        return _Counter(int(tensor.numpy().item()), 0)
    return None
