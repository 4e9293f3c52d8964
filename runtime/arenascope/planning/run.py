"""What is planned."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from arenascope.ir.dtype import Array
from arenascope.ir.tensor import Bounds, Shape
from arenascope.planning.kept import Cache


@dataclass(frozen=True, eq=False)
class Run:
    shapes: Mapping[str, Shape]  # of every input, in the graph's order
    values: Mapping[str, Array] = field(default_factory=dict)  # the inputs whose contents are at hand
    bounds: Mapping[str, Bounds] = field(default_factory=dict)  # of inputs yet to be made; they only refuse
    chosen: frozenset[str] = frozenset()  # those of `values` that are the caller's, and not generated
    cache: Cache = field(default_factory=Cache)  # as earlier runs have laid it out
    held: frozenset[str] = frozenset()  # the inputs that lie in it
