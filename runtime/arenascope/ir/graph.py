"""A model as the loader hands it over: sorted nodes over named values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from arenascope.cancellation import checked
from arenascope.ir.dtype import DType
from arenascope.ir.weight import Weight

Dim = int | str | None
"""A declared size: fixed, a name or an expression over names, or free and linked to nothing."""


@dataclass(frozen=True)
class Value:
    """A declared input or output. `dtype` and `shape` are None where the file does not say."""

    name: str
    dtype: DType | None = None
    shape: tuple[Dim, ...] | None = None


@dataclass(eq=False)
class Node:
    """One operator call. An omitted optional input or output has the empty name.

    Attributes are int, float, str, `Weight`, `Graph`, or tuples of these. `domain` is empty for ONNX's own
    operators and `opset` is that domain's version. `origins` names the nodes that a rewrite replaced.
    """

    name: str
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = ""
    opset: int = 1
    origins: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The nodes of the file that this one stands for."""
        return self.origins or (self.name,)

    def subgraphs(self) -> Iterator["Graph"]:
        return (value for value in self.attributes.values() if isinstance(value, Graph))

    def reads(self) -> Iterator[str]:
        """Every value that the node needs, those that its subgraphs capture included."""
        yield from filter(None, self.inputs)
        for subgraph in self.subgraphs():
            yield from subgraph.captures()


@dataclass(eq=False)
class Graph:
    """Nodes in an order that can run. Value names are unique across a graph and all its subgraphs.

    `constants` holds initializers and Constant nodes alike; no name in it is among `inputs`.
    """

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    nodes: list[Node]
    constants: dict[str, Weight]

    def defined(self) -> set[str]:
        """The names of its own inputs, constants and results."""
        names = {value.name for value in self.inputs} | self.constants.keys()
        names.update(name for node in checked(self.nodes) for name in node.outputs)
        return names

    def captures(self) -> list[str]:
        """The values that this subgraph reads from the graphs around it."""
        own = self.defined()
        needed = [name for node in checked(self.nodes) for name in node.reads()]
        needed += [value.name for value in self.outputs]
        return [name for name in dict.fromkeys(needed) if name not in own]

    def walk(self) -> Iterator["Graph"]:
        """This graph and every graph nested in it."""
        yield self
        for node in checked(self.nodes):
            for subgraph in node.subgraphs():
                yield from subgraph.walk()
