"""Polynomials in a model's dimensions, with exact coefficients."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product

Powers = tuple[int, ...]

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Polynomial:
    """A sum of terms. Each has a coefficient, and a power for each of `names`."""

    names: tuple[str, ...]
    terms: Mapping[Powers, Fraction]

    @classmethod
    def through(
        cls, nodes: Mapping[str, Sequence[int]], values: Mapping[tuple[int, ...], int]
    ) -> "Polynomial":
        """The polynomial of least degree that takes `values` at every combination of the `nodes`."""
        terms: dict[Powers, Fraction] = defaultdict(Fraction)
        for point, value in values.items():
            bases = [_lagrange(along, at) for along, at in zip(nodes.values(), point, strict=True)]
            for powers in product(*(range(len(basis)) for basis in bases)):
                terms[powers] += value * math.prod(b[power] for b, power in zip(bases, powers, strict=True))
        return cls(tuple(nodes), {powers: factor for powers, factor in terms.items() if factor})

    def __call__(self, dimensions: Mapping[str, int]) -> Fraction:
        sizes = [dimensions[name] for name in self.names]
        terms = (factor * math.prod(map(pow, sizes, powers)) for powers, factor in self.terms.items())
        return sum(terms, Fraction())

    def degree(self, name: str) -> int:
        if name not in self.names:
            return 0
        return max((powers[self.names.index(name)] for powers in self.terms), default=0)

    def text(self, *, typeset: bool = False) -> str:
        """With what the terms share drawn out in front: `8 x batch x (past + length)`."""
        if not self.terms:
            return "0"
        factors = self.terms.values()
        shared = Fraction(
            math.gcd(*(f.numerator for f in factors)), math.lcm(*(f.denominator for f in factors))
        )
        lowest = tuple(map(min, zip(*self.terms, strict=True)))
        front = self._term(shared, lowest, typeset)
        if len(self.terms) == 1 and shared in factors:
            return front
        rest = ""
        for powers, factor in sorted(
            self.terms.items(), key=lambda item: (sum(item[0]), item[0]), reverse=True
        ):
            left = tuple(power - low for power, low in zip(powers, lowest, strict=True))
            rest += (" - " if factor < 0 else " + ") + self._term(abs(factor) / shared, left, typeset)
        rest = rest.removeprefix(" + ").strip()
        return f"({rest})" if front == "1" else f"{front} {'×' if typeset else 'x'} ({rest})"

    def _term(self, factor: Fraction, powers: Powers, typeset: bool) -> str:
        parts = [] if factor == 1 and any(powers) else [str(factor)]
        for name, power in zip(self.names, powers, strict=True):
            if power:
                # A dimension may be named like an expression, and must still read as one factor.
                base = f"({name})" if any(sign in name for sign in " +-*/^") else name
                exponent = str(power).translate(_SUPERSCRIPTS) if typeset else f"^{power}"
                parts.append(base if power == 1 else base + exponent)
        return (" × " if typeset else " x ").join(parts)


def _lagrange(nodes: Sequence[int], at: int) -> list[Fraction]:
    """Coefficients, lowest power first, of the polynomial that is 1 at `at` and 0 at the other nodes."""
    basis = [Fraction(1)]
    for other in nodes:
        if other != at:
            shifted = zip([Fraction(), *basis], [*basis, Fraction()], strict=True)
            basis = [(raised - other * kept) / (at - other) for raised, kept in shifted]
    return basis
