"""Einsum and the determinant."""

import re
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.tensor import Tensor, broadcast_shapes
from arenascope.kernels.builder import Builder
from arenascope.kernels.determinant import determinant
from arenascope.kernels.matmul import matmul
from arenascope.kernels.reduce import reduce
from arenascope.ops.lanes import Application, Lane
from arenascope.ops.registry import op

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")
_ELLIPSIS = "..."


class _Labelled(NamedTuple):
    """A tensor with a name for each axis. Those under an ellipsis are numbered from its end."""

    tensor: Tensor
    labels: list[str]

    def size(self, label: str) -> int:
        return self.tensor.shape[self.labels.index(label)]

    def arranged(self, labels: list[str]) -> Tensor:
        return self.tensor.permute([self.labels.index(label) for label in labels])


def _stacked(call: Application) -> Iterator[Lane]:
    return (call.lane({0: axis}, axis) for axis in range(call.rank - 2))


@op("Det", since=11, lanes=_stacked, float64=False)
def det(b: Builder, x: Tensor) -> Tensor:
    return determinant(b, x)


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], list[str]]:
    """The term of each input, and the labels of the result."""
    parsed = _EQUATION.fullmatch(equation.replace(" ", ""))
    if not parsed or len(terms := parsed[1].split(",")) != len(ranks):
        raise ModelError(f"its equation {equation!r} is malformed, or not one for {len(ranks)} inputs")
    given = [_labels_of(term, rank) for term, rank in zip(terms, ranks, strict=True)]
    implied = _ELLIPSIS + "".join(sorted(c for c in parsed[1] if c.isalpha() and parsed[1].count(c) == 1))
    broadcast = max(sum(label.isdigit() for label in labels) for labels in given)
    wanted = _labels(implied if parsed[2] is None else parsed[2], broadcast)
    if len(set(wanted)) < len(wanted) or set(wanted).difference(*given):
        raise ModelError(f"the result of its equation {equation!r} repeats a letter or has a new one")
    return terms, wanted


def _free_labels(call: Application) -> Iterator[Lane]:
    ranks = [len(shape) for shape in call.inputs.values()]
    terms, wanted = _parse(call.argument("equation"), ranks)
    given = list(map(_labels_of, terms, ranks))
    for axis, label in enumerate(wanted):
        if all(labels.count(label) <= 1 for labels in given):
            inputs = {at: labels.index(label) for at, labels in enumerate(given) if label in labels}
            yield call.lane(inputs, axis)


@op("Einsum", since=12, lanes=_free_labels)
def einsum(b: Builder, *inputs: Tensor, equation: str) -> Tensor:
    terms, wanted = _parse(equation, [x.rank for x in inputs])
    operands = [_label(x, term) for x, term in zip(inputs, terms, strict=True)]
    result, *rest = operands
    while rest:
        other, *rest = rest
        # The last axis of the result should be the product's columns, so that its rows lie in order.
        if wanted and wanted[-1] not in other.labels:
            result, other = other, result
        result = _contract(b, result, other, [*wanted, *[label for each in rest for label in each.labels]])
    return _sum_all_but(b, result, set(wanted)).arranged(wanted)


def _labels(term: str, broadcast: int) -> list[str]:
    before, dots, after = term.partition(_ELLIPSIS)
    return [*before, *map(str, range(broadcast if dots else 0, 0, -1)), *after]


def _labels_of(term: str, rank: int) -> list[str]:
    return _labels(term, rank - len(term.replace(_ELLIPSIS, "")))


def _label(x: Tensor, term: str) -> _Labelled:
    """A letter that repeats takes a diagonal, which is a view."""
    labels = _labels_of(term, x.rank)
    if len(labels) != x.rank:
        raise ShapeError(f"the term {term!r} does not fit the input {list(x.shape)}")
    sizes: dict[str, int] = {}
    strides: dict[str, int] = {}
    for label, size, stride in zip(labels, x.shape, x.strides, strict=True):
        if sizes.setdefault(label, size) != size:
            raise ShapeError(
                f"{label!r} stands for two sizes in {list(x.shape)}", found=size, expected=sizes[label]
            )
        strides[label] = strides.get(label, 0) + stride
    return _Labelled(Tensor(x.storage, tuple(sizes.values()), tuple(strides.values()), x.offset), list(sizes))


def _sum_all_but(b: Builder, x: _Labelled, kept: set[str]) -> _Labelled:
    axes = [axis for axis, label in enumerate(x.labels) if label not in kept]
    return _Labelled(
        reduce(b, "sum", x.tensor, axes, keepdims=False), [label for label in x.labels if label in kept]
    )


def _contract(b: Builder, x: _Labelled, y: _Labelled, kept: list[str]) -> _Labelled:
    x, y = _sum_all_but(b, x, {*kept, *y.labels}), _sum_all_but(b, y, {*kept, *x.labels})
    shared = {
        label: broadcast_shapes((x.size(label),), (y.size(label),))[0]
        for label in x.labels
        if label in y.labels
    }
    batch = sorted([label for label in shared if label in kept], key=kept.index)
    depth = [label for label in shared if label not in kept]
    rows, columns = [[label for label in side.labels if label not in shared] for side in (x, y)]

    def as_matrices(side: _Labelled, *groups: list[str]) -> Tensor:
        sizes = [[shared.get(label, side.size(label)) for label in group] for group in groups]
        leading = [side.size(label) for label in batch]
        spread = side.arranged(batch + groups[0] + groups[1]).expand((*leading, *sizes[0], *sizes[1]))
        return b.reshape(spread, (*leading, prod(sizes[0]), prod(sizes[1])))

    left, right = as_matrices(x, rows, depth), as_matrices(y, depth, columns)
    product = matmul(b, left, right) if depth else b.map("mul", left, right)
    shape = (*product.shape[:-2], *map(x.size, rows), *map(y.size, columns))
    return _Labelled(b.reshape(product, shape), batch + rows + columns)
