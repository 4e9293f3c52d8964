"""Products in one form, however their factors were ordered and grouped in the file."""

import math
from dataclasses import dataclass, field

from arenascope.ir.dtype import REALS
from arenascope.ir.factors import joint_factor
from arenascope.ir.graph import Node
from arenascope.passes.editor import Editor

_OPERATORS = ("Mul", "Div", "Reciprocal", "Sqrt", "Pow")
_MAX_DEPTH = 5


@dataclass
class Product:
    """`coefficient` times each named value to its power. A power of NaN matches no pattern."""

    coefficient: float = 1.0
    powers: dict[str, float] = field(default_factory=dict)

    def include(self, name: str, power: float) -> None:
        """Only repeated factors add up: `x / x` and `sqrt(x) * sqrt(x)` are NaN for some `x`."""
        if name in self.powers:
            earlier = self.powers[name]
            power = earlier + power if all(p > 0 and p % 1 == 0 for p in (earlier, power)) else math.nan
        self.powers[name] = power


class Matcher:
    """Reads the expression behind one node. `rank` is the highest rank among the constants that it met."""

    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.rank = 0
        self._tolerance = 2e-5

    def number(self, name: str) -> float | None:
        """The value of a one-element constant, in a type that the fused kernels take."""
        value = self.editor.scalar(name)
        weight = self.editor.constants.get(name)
        if value is None or weight is None or weight.dtype not in REALS or not math.isfinite(value):
            return None
        self.rank = max(self.rank, len(weight.shape))
        if weight.dtype.bits == 16:
            self._tolerance = 1e-3
        return value

    def close(self, found: float, wanted: float) -> bool:
        """Equal but for the rounding of the constants met so far."""
        return math.isclose(found, wanted, rel_tol=self._tolerance)

    def product_at(self, node: Node) -> Product:
        """The node's result, opened up through every factor that nothing else uses."""
        product = Product()
        self._multiply(product, node.outputs[0], 1.0, 0)
        return product

    def product(self, name: str) -> Product:
        product = Product()
        self._multiply(product, name, 1.0, 1)
        return product

    def is_product(self, name: str, coefficient: float, powers: dict[str, float]) -> bool:
        product = self.product(name)
        return product.powers == powers and self.close(product.coefficient, coefficient)

    def plus_number(self, name: str) -> tuple[str, float] | None:
        """The two sides of `value + number`."""
        node = self.editor.maker(name, "Add")
        for value, other in (node.inputs, node.inputs[::-1]) if node else ():
            if (number := self.number(other)) is not None:
                return value, number
        return None

    def _multiply(self, product: Product, name: str, power: float, depth: int) -> None:
        number = self.number(name)
        if number and abs(power) == 1 and (joint := joint_factor(product.coefficient, number**power)):
            product.coefficient = joint
            return
        private = depth == 0 or (depth < _MAX_DEPTH and self.editor.uses[name] == 1)
        node = self.editor.maker(name, *_OPERATORS) if private else None
        # Roots and powers do not distribute over a product whose factors may be negative.
        exponents = self._exponents(node) if node and abs(power) == 1 else None
        if node is None or exponents is None:
            product.include(name, power)
            return
        for operand, exponent in zip(node.inputs, exponents, strict=False):
            self._multiply(product, operand, power * exponent, depth + 1)

    def _exponents(self, node: Node) -> tuple[float, ...] | None:
        if node.op_type != "Pow":
            return {"Mul": (1, 1), "Div": (1, -1), "Reciprocal": (-1,), "Sqrt": (0.5,)}[node.op_type]
        exponent = self.editor.scalar(node.inputs[1])
        if exponent is None:
            return None
        self.rank = max(self.rank, len(self.editor.constants[node.inputs[1]].shape))
        return (exponent,)
