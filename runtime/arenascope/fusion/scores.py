"""Puts what a graph does to attention scores into the terms of the kernel."""

from dataclasses import dataclass, field
from typing import Any

from arenascope.fusion.flow import factor_of
from arenascope.fusion.missed import NotFusedError
from arenascope.ir.dtype import DType
from arenascope.ir.factors import is_moderate, joint_factor
from arenascope.ir.step import Step
from arenascope.ir.tensor import Shape, Tensor, broadcast_shapes
from arenascope.kernels.attention import MAX_BIASES
from arenascope.kernels.builder import Builder, Operand, no_read_back
from arenascope.kernels.elementwise import Expression
from arenascope.kernels.matmul import Matmul
from arenascope.kernels.terms import Term, compute

_NEGLIGIBLE_SHIFT = 1e-8
_OUT_OF_ORDER = "changes the scores in an order that the attention kernel does not follow"
UNKNOWN_CHANGE = "changes the scores in a way that the attention kernel cannot"


@dataclass
class Match:
    """What has been found so far on the way from the first matmul.

    An operation that the kernel lacks is applied to the masks, which are much smaller than the scores.
    `side_steps` do that, each in the place of the step that it stands for.
    """

    product: Matmul
    positions: list[int]
    scale: float = 1.0
    factors: Tensor | None = None
    divides: bool = False
    biases: list[Tensor] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    shapes: list[Shape] = field(default_factory=list)  # in which the steps saw the scores
    side_steps: dict[int, Step] = field(default_factory=dict)

    def apply(self, scores: Tensor, operation: str, arguments: tuple[Expression, ...]) -> None:
        """Record the operation at the last position. After an error the match is of no further use."""
        others = [a for a in arguments if a is not scores and isinstance(a, Tensor | int | float)]
        if operation == "copy":
            return
        _require(len(others) == len(arguments) - 1, UNKNOWN_CHANGE)
        _require("floor" not in self.options, _OUT_OF_ORDER)
        if (factor := factor_of(operation, arguments)) is not None:
            self._scale(factor)
        elif operation == "tanh":
            _require(not self.biases and not self.options, _OUT_OF_ORDER)
            self.options["softcap"] = 1.0
        elif operation == "where" and arguments[0] is not scores:
            self._fill(others[0], arguments[1] is scores, others[1])
        else:
            scores_first = arguments[0] is scores or operation not in ("sub", "div")
            _require(len(others) == 1 and scores_first, UNKNOWN_CHANGE)
            self._combine(operation, others[0])

    def _combine(self, operation: str, other: Operand) -> None:
        if isinstance(other, Tensor) and operation in ("add", "sub"):
            self._shift(operation, other)
        elif isinstance(other, Tensor):
            _require(operation in ("mul", "div"), UNKNOWN_CHANGE)
            _require(not (self.factors or self.biases or self.options), _OUT_OF_ORDER)
            self.factors, self.divides = other, operation == "div"
        elif operation == "max":
            self.options["floor"] = other
        else:
            # A mask that hides nothing, or the 1e-9 that TensorFlow models add and softmax does not notice.
            _require(operation in ("add", "sub") and abs(other) < _NEGLIGIBLE_SHIFT, UNKNOWN_CHANGE)

    def _scale(self, factor: float) -> None:
        """The kernel scales first, so the factor also goes into all that has been done since."""
        joint = joint_factor(self.scale, factor)
        moves = self.factors or self.biases or self.options
        if joint is None or (moves and not is_moderate(factor)):
            raise NotFusedError("scales the scores by so much that another order could overflow")
        # The fill is often the lowest number there is.
        _require("fill" not in self.options or 0 < factor <= 1, _OUT_OF_ORDER)
        self.scale = joint
        for option in self.options.keys() & {"softcap", "fill"}:
            self.options[option] *= factor
        _require(self.options.get("softcap", 1) > 0 and len(self.biases) <= 1, _OUT_OF_ORDER)
        if self.biases:
            self.biases[0] = self._on_the_side("mul", self.biases[0], factor, grows=abs(factor) > 1)

    def _shift(self, operation: str, bias: Tensor) -> None:
        if len(self.biases) < MAX_BIASES:
            self.biases.append(bias if operation == "add" else self._on_the_side("neg", bias))
            return
        _require(self.options.get("biases_before_fill") != MAX_BIASES, _OUT_OF_ORDER)
        self.biases[-1] = self._on_the_side(operation, self.biases[-1], bias, grows=True)

    def _fill(self, keep: Operand, keep_when: bool, fill: Operand) -> None:
        if not isinstance(keep, Tensor):
            _require(bool(keep) == keep_when, UNKNOWN_CHANGE)
            return
        _require(not isinstance(fill, Tensor), "fills the scores from a tensor, not with one number")
        options = {"keep": keep, "keep_when": keep_when, "fill": fill, "biases_before_fill": len(self.biases)}
        if "keep" in self.options:
            alike = all(self.options[key] == options[key] for key in ("fill", "biases_before_fill"))
            _require(alike, "is a second mask that cannot be joined with the first")
            self._join_masks(keep, keep_when)
        else:
            self.options |= options

    def _join_masks(self, keep: Tensor, keep_when: bool) -> None:
        earlier, earlier_when = self.options["keep"], self.options["keep_when"]
        if keep_when == earlier_when:
            joined = self._on_the_side("and" if keep_when else "or", earlier, keep)
        else:
            joined = self._on_the_side("gt" if earlier_when else "lt", earlier, keep)
        self.options |= {"keep": joined, "keep_when": keep_when or earlier_when}

    def _on_the_side(self, operation: str, first: Tensor, *others: Operand, grows: bool = False) -> Tensor:
        """A result that `grows` is float32: alone it might overflow 16 bits where the scores would not."""
        tensors = [operand for operand in (first, *others) if isinstance(operand, Tensor)]
        _require(
            len({t.shape[:-1] for t in tensors}) == 1, "sees the scores in another shape than the last mask"
        )
        distinct = [each.unbroadcast() if isinstance(each, Tensor) else each for each in others]
        b = Builder(no_read_back, host_elements=0)
        b.begin((), first.storage.name)
        term = Term(first.unbroadcast()).apply(operation, *distinct)
        result = compute(b, term, DType.float32 if grows else first.dtype)
        _require(0 < result.size < self.product.out.size, "would need a mask as large as the scores")
        (self.side_steps[self.positions[-1]],) = b.steps
        return result.expand(broadcast_shapes(*[tensor.shape for tensor in tensors]))


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise NotFusedError(reason)
