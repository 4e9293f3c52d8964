"""One input at one run's sizes: what the rules that choose its contents can ask."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from arenascope.inputs.binding import Binding
from arenascope.inputs.signature import Input, is_made_up, is_past
from arenascope.inputs.uses import GraphIndex, Use
from arenascope.ir.dtype import Array
from arenascope.ir.tensor import Bounds, Shape

_CROSS_ATTENTION = re.compile("encoder|cross")


@dataclass(frozen=True)
class Exact:
    """Contents that follow from the sizes alone, so that a plan may rely on them. Broadcast to the input."""

    make: Callable[[], ArrayLike]
    bounds: Bounds | None = None  # for planning, which must not make a large input


@dataclass(frozen=True)
class Uniform:
    """Random contents from `low` up to, but without, `high`. `whole` asks for integers in any type."""

    low: float
    high: float
    whole: bool = False


@dataclass(frozen=True)
class Normal:
    """Random contents of mean 0 and deviation 1."""


Contents = Exact | Uniform | Normal


def filled(value: float) -> Exact:
    return Exact(lambda: value, (int(value), int(value)))


@dataclass(frozen=True)
class SizedInput:
    input: Input
    binding: Binding
    index: GraphIndex

    @property
    def shape(self) -> Shape:
        return self.binding.shapes[self.input.name]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def uses(self) -> list[Use]:
        return self.index.uses(self.input.name)

    def listing(self, make: Callable[[int], ArrayLike]) -> Exact:
        """Contents given as a flat list, by a function of its length."""
        return Exact(lambda: np.reshape(make(self.size), self.shape))

    def operand_shape(self, use: Use, which: int | str) -> Shape | None:
        """The shape of another operand of the node, where it is that of a weight or an input."""
        name = use.operand(which)
        return self.index.weight_shape(name) or self.binding.shapes.get(self.index.origin(name))

    def operand_value(self, use: Use, which: int | str) -> Array | None:
        return self.index.small_constant(use.operand(which))

    def result_shape(self, use: Use) -> Shape | None:
        """The shape that the file declares for the first output of the node, where all of it is known."""
        declared = self.index.declared.get(use.node.outputs[0]) if use.node.outputs else None
        sizes = [self.binding.dimensions.get(dim) if isinstance(dim, str) else dim for dim in declared or ()]
        known = tuple(size for size in sizes if size is not None)
        return known if declared is not None and len(known) == len(sizes) else None

    def past_length(self) -> int:
        """How many tokens a decoder has already seen."""
        label = self.past_label()
        return self.binding.dimensions.get(label, 0) if isinstance(label, str) else label

    def past_label(self) -> int | str:
        """The dimension or fixed size that holds the past."""
        named = [name for name in self.binding.signature.free if is_past(name) and not is_made_up(name)]
        caches = [
            each.axes[-2]
            for each in self._others()
            if is_past(each.name)
            and each.axes
            and len(each.axes) >= 4
            and not _CROSS_ATTENTION.search(each.name)
        ]
        return next(iter([*named, *caches]), 0)

    def sequence_length(self) -> int | None:
        """The length of the input that this one goes with: one of a like name, else the first sequence."""
        stem = self.input.name.rsplit("_", 1)[0]
        candidates = [each for each in self._others() if len(each.axes or ()) >= 2 and not is_past(each.name)]
        candidates.sort(key=lambda each: not (each.name.startswith(stem) or stem.startswith(each.name)))
        for each in candidates:
            shape = self.binding.shapes[each.name]
            own = self.input.axes or ()
            free = [
                axis for axis, dim in enumerate(each.axes or ()) if isinstance(dim, str) and dim not in own
            ]
            return shape[max(free, default=0) or (0 if free and own[:1] == (each.axes or ())[1:2] else 1)]
        return None

    def _others(self) -> list[Input]:
        return [each for each in self.binding.signature.inputs.values() if each.name != self.input.name]
