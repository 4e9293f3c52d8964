"""Puts what a graph does to attention scores into the terms of the kernel."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from arenascope.fusion.flow import factor_of
from arenascope.ir.step import Step
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.attention import MAX_BIASES
from arenascope.kernels.builder import Builder, Operand, no_read_back
from arenascope.kernels.elementwise import Expression
from arenascope.kernels.matmul import Matmul

_NEGLIGIBLE_SHIFT = 1e-8


@dataclass
class Match:
    """What has been found so far on the way from the first matmul.

    An operation that the kernel lacks is applied to the masks or the queries, which are much smaller than
    the scores. `side_steps` do that, each in the place of the step that it stands for.
    """

    product: Matmul
    positions: list[int]
    scale: float = 1.0
    biases: list[Tensor] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    shapes: list[Shape] = field(default_factory=list)  # in which the steps saw the scores
    side_steps: dict[int, Step] = field(default_factory=dict)

    def apply(self, scores: Tensor, operation: str, arguments: tuple[Expression, ...]) -> bool:
        """Record the operation at the last position. After False the match is of no further use."""
        others = [a for a in arguments if a is not scores and isinstance(a, Tensor | int | float)]
        if operation == "copy":
            return True
        if len(others) != len(arguments) - 1 or "floor" in self.options:
            return False
        if (factor := factor_of(operation, arguments)) is not None:
            return self._scale(factor)
        if operation == "tanh" and not self.biases and not self.options:
            self.options["softcap"] = 1.0
            return True
        if operation == "where":
            return arguments[0] is not scores and self._fill(others[0], arguments[1] is scores, others[1])
        if len(others) != 1 or (operation in ("sub", "div") and arguments[0] is not scores):
            return False
        (other,) = others
        if not isinstance(other, Tensor):
            if operation == "max":
                self.options["floor"] = other
                return True
            # A mask that hides nothing, or the 1e-9 that TensorFlow models add and softmax does not notice.
            return operation in ("add", "sub") and abs(other) < _NEGLIGIBLE_SHIFT
        if operation in ("add", "sub"):
            return self._shift(operation, other)
        return operation in ("mul", "div") and self._scale_rows(operation, other)

    def _scale(self, factor: float) -> bool:
        if "fill" in self.options and not 0 < factor <= 1:
            return False  # the fill is often the lowest number there is
        self.scale *= factor
        for option in self.options.keys() & {"softcap", "fill"}:
            self.options[option] *= factor
        if self.options.get("softcap", 1) <= 0 or len(self.biases) > 1:
            return False
        return not self.biases or self._replace_bias("mul", self.biases[0], factor)

    def _scale_rows(self, operation: str, factors: Tensor) -> bool:
        """A learned temperature for each head."""
        queries, rows = self.product.x, factors.view(self.product.out.shape)
        if self.biases or self.options or rows is None or rows.strides[-1] or rows.dtype is not queries.dtype:
            return False
        scaled = self._on_the_side(operation, queries, rows.narrow(rows.rank - 1, 0, 1))
        self.product = replace(self.product, x=scaled or queries)
        return scaled is not None

    def _shift(self, operation: str, bias: Tensor) -> bool:
        if len(self.biases) == MAX_BIASES:
            return self._replace_bias(operation, self.biases[-1], bias)
        self.biases.append(bias)
        return operation == "add" or self._replace_bias("neg", bias)

    def _fill(self, keep: Operand, keep_when: bool, fill: Operand) -> bool:
        if not isinstance(keep, Tensor):
            return bool(keep) == keep_when
        if isinstance(fill, Tensor):
            return False
        # The kernel fills before it adds the biases, which only -inf does not notice.
        noticed = self.biases if fill != -math.inf else []
        if "keep" in self.options:
            return not noticed and fill == self.options["fill"] and self._join_masks(keep, keep_when)
        self.options |= {"keep": keep, "keep_when": keep_when, "fill": fill}
        if len(noticed) == 1:
            return self._replace_bias("where", keep, *((noticed[0], 0) if keep_when else (0, noticed[0])))
        return not noticed

    def _join_masks(self, keep: Tensor, keep_when: bool) -> bool:
        earlier, earlier_when = self.options["keep"], self.options["keep_when"]
        if keep_when == earlier_when:
            joined = self._on_the_side("and" if keep_when else "or", earlier, keep)
        else:
            joined = self._on_the_side("gt" if earlier_when else "lt", earlier, keep)
        self.options |= {"keep": joined, "keep_when": keep_when or earlier_when}
        return joined is not None

    def _replace_bias(self, operation: str, *operands: Operand) -> bool:
        bias = self._on_the_side(operation, *operands)
        self.biases[-1] = bias or self.biases[-1]
        return bias is not None

    def _on_the_side(self, operation: str, *operands: Operand) -> Tensor | None:
        """The result, unless the operands do not go together or it is no smaller than the scores."""
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
        if (
            len({t.shape[:-1] for t in tensors}) > 1
            or len({t.dtype for t in tensors if t.dtype.is_float}) > 1
        ):
            return None
        b = Builder(no_read_back, host_elements=0)
        b.begin((), tensors[0].storage.name)
        result = b.map(operation, *operands)
        if not 0 < result.unbroadcast().size < self.product.out.size:
            return None
        (self.side_steps[self.positions[-1]],) = b.steps
        return result
