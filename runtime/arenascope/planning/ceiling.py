"""Takes a plan past counts that depend on the data, each at its largest, and adds up what data can need.

The bound holds by construction. No size is larger at a lower count, since what varies is marked, and a mark
passes on only by a rule that the operator declares. No node makes more than it is allowed, since each is
lowered once more with operands in the dearest layout. No placement is higher than the pinned tensors with
all of that stacked on top (`allowance.py`).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arenascope.ir.dtype import Array
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Kind, Storage, Tensor, TensorList
from arenascope.kernels.builder import HOST_ELEMENTS, Builder, no_read_back
from arenascope.ops import growth
from arenascope.ops.counts import Counting
from arenascope.ops.growth import FIXED, Growing, Variation, require
from arenascope.ops.operands import Role
from arenascope.ops.registry import Operator
from arenascope.passes import Prepared
from arenascope.planning.allowance import Allowance, Tally, scattered

Inputs = list[Tensor | None]


@dataclass(eq=False)
class _Late:
    """A result made after the first count. At another count it may lie otherwise, or on the host."""

    variation: Variation | None  # None if it does not depend on a count
    host_bytes: int  # the most that a segment copies into the arena if it is on the host
    copied_in: set[int] = field(default_factory=set)  # the segments for which that has been allowed


class Ceiling:
    """It only watches until it has an `allowance`. Then a node that it cannot bound raises `UnboundedError`.

    `given` has the contents of the inputs that the caller chose.
    """

    def __init__(self, b: Builder, prepared: Prepared, given: Callable[[Tensor], Array | None]) -> None:
        self._b = b
        self._optimize = prepared.optimize
        self._outputs = {value.name for value in prepared.graph.outputs}
        self._given = given
        self.allowance: Allowance | None = None
        self._late: dict[Tensor, _Late] = {}
        self._constants: set[tuple[Storage, int]] = set()  # with a segment that may copy them in
        self._segment = 0  # rises with each count that is supposed

    def note_count(self) -> None:
        self._segment += 1

    def note_copy(self, result: Tensor, copy: Tensor) -> None:
        if result in self._late:
            self._late[copy] = self._late[result]

    def apply(
        self, operator: Operator, b: Builder, node: Node, inputs: Inputs, arguments: dict[str, Any]
    ) -> Sequence[Tensor]:
        """`operator.apply`, and the account of it."""
        first_segment, is_first = self._segment, self.allowance is None
        if is_first:
            results = operator.apply(b, node, inputs, arguments)
            if self.allowance is None:
                return results
        assert self.allowance is not None
        has_body = any(node.subgraphs())
        require(not has_body or operator.growth is growth.chosen_branch)
        varied = {at: v for at, x in enumerate(inputs) if x in self._late and (v := self._late[x].variation)}
        require(not (has_body and varied))
        if not is_first:
            if varied and (followed := self._follow_counts(operator, node, inputs, arguments, varied)):
                return followed
            hidden = [
                self._hidden(operator, at, x) if x and at in varied else x for at, x in enumerate(inputs)
            ]
            results = operator.apply(b, node, hidden, arguments)
        if has_body:
            self.allowance.add(result.nbytes for result in results)
            return [x if x in self._late else self._noted(x, None) for x in results]
        variations: Sequence[Variation | None] = [None]
        if varied or self._segment != first_segment:
            given = {at: x for at, x in enumerate(inputs) if x}
            call = operator.application(node, given, results, self._contents)
            variations = (operator.growth or growth.along_lanes)(Growing(call, given, varied, operator.lanes))
        elif all(result.known for result in results):
            return results
        host_bytes = self._allow_host_operands(operator, inputs, range(first_segment, self._segment + 1))
        self._allow_node(operator, node, inputs, arguments, after_count=is_first)
        return [
            self._noted(result, variations[min(at, len(variations) - 1)], host_bytes)
            for at, result in enumerate(results)
        ]

    def _contents(self, x: Tensor) -> Array | None:
        """For the rules: what the operator has read, but no elements that count as data."""
        variation = self._late[x].variation if x in self._late else None
        if variation and variation.entries is None:
            return None
        return self._b.value(x) if self._b.is_free(x) else self._given(x)

    def _noted(self, result: Tensor, variation: Variation | None, host_bytes: int = 0) -> Tensor:
        if isinstance(result, TensorList):
            require(variation is None)
            return result
        if variation and variation.entries is not None and not variation.entries.any():
            variation = None
        # An operator may hand on its operand, which must keep its own account.
        result = Tensor(result.storage, result.shape, result.strides, result.offset)
        if variation or not result.known:
            own = max(result.nbytes, result.storage.nbytes) if result.known else _small_part(result)
            self._late[result] = _Late(variation, max(own, host_bytes))
            if not (variation and variation.entries is not None):  # its node has allowed for it once
                self._late[result].copied_in.add(self._segment)
        return result

    def _hidden(self, operator: Operator, position: int, x: Tensor) -> Tensor:
        """Its elements at the largest counts say nothing of others, so the operator must not see them."""
        variation, role = self._late[x].variation, operator.role(position)
        holds_sizes = variation is not None and variation.entries is not None
        if role is Role.OUTLINE or (role is Role.SETTING and holds_sizes) or not x.size:
            return x
        if not (x.known or x.storage.weight or x.storage.kind is Kind.INPUT):
            return x
        copy = self._b.on_device(x.shape, x.dtype)
        self._b.assign(copy, x)
        return copy

    def _follow_counts(
        self,
        operator: Operator,
        node: Node,
        inputs: Inputs,
        arguments: dict[str, Any],
        varied: Mapping[int, Variation],
    ) -> list[Tensor] | None:
        """The results of arithmetic on sizes, which the host does at any count."""
        operands = {at: x for at, x in enumerate(inputs) if x}
        marks = {at: each.entries for at, each in varied.items() if each.entries is not None}
        if operator.counts is None or len(marks) < len(varied) or not all(x.known for x in operands.values()):
            return None

        def applied(replaced: Mapping[int, Array]) -> Sequence[Tensor]:
            b = Builder(no_read_back)
            b.begin(self._b.nodes, self._b.label)
            given = [
                b.constant(replaced[at].astype(np.int64)) if at in replaced else x
                for at, x in enumerate(inputs)
            ]
            return operator.apply(b, node, given, arguments)

        results = applied({})
        if not all(result.known for result in results):
            return None
        found = operator.counts(
            Counting(operands, marks, results[0], lambda new: [x.numpy() for x in applied(new)])
        )
        if found is None:
            return None
        return [
            self._noted(result, Variation((FIXED,) * result.rank, entries))
            for result, entries in zip(results, found, strict=True)
        ]

    def _allow_host_operands(self, operator: Operator, inputs: Inputs, segments: range) -> int:
        """Each segment copies in the host values that it reads. Gives the largest: a result may view it."""
        assert self.allowance is not None
        largest = 0
        for at, x in enumerate(inputs):
            if x is None or operator.role(at) is not None:
                continue
            if late := self._late.get(x):
                nbytes, times = late.host_bytes, len(set(segments) - late.copied_in)
                late.copied_in.update(segments)
            elif x.known and x.storage.weight is None:
                copies = {(x.storage, segment) for segment in segments} - self._constants
                self._constants |= copies
                nbytes, times = x.storage.nbytes, len(copies)
            else:
                continue
            self.allowance.add([nbytes] * times)
            largest = max(largest, nbytes)
        return largest

    def _allow_node(
        self, operator: Operator, node: Node, inputs: Inputs, arguments: dict[str, Any], *, after_count: bool
    ) -> None:
        assert self.allowance is not None
        tally = Tally(self._given)
        tally.begin(node.names, self._b.label)
        worst = [
            scattered(x) if x and self._may_differ(operator, at, x) else x for at, x in enumerate(inputs)
        ]
        results = operator.apply(tally, node, worst, arguments)
        self.allowance.add(tally.sizes(after_count=after_count))
        for name, result in zip(node.outputs, results, strict=False):
            # Lowering copies a result that has to be contiguous, or that views a part of another tensor.
            is_own = result.storage in tally.made and result.is_whole
            if name and not (is_own and self._optimize and name not in self._outputs):
                self.allowance.add([result.nbytes])

    def _may_differ(self, operator: Operator, position: int, x: Tensor) -> bool:
        late = self._late.get(x)
        if late is None or operator.role(position) is not Role.SETTING:
            return late is not None
        return late.variation is not None and late.variation.entries is None


def _small_part(tensor: Tensor) -> int:
    """The bytes of the largest result of this type and at most this size that the host would compute."""
    return tensor.dtype.nbytes(min(tensor.size, HOST_ELEMENTS))
