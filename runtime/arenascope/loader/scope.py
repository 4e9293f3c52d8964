"""Names: those that a graph or function body can see, and the unique ones that they become."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from onnx import AttributeProto, OperatorSetIdProto

from arenascope.errors import ModelError
from arenascope.ir.graph import Node
from arenascope.limits import MAX_NESTING
from arenascope.loader.fields import domain_name
from arenascope.loader.schemas import NEWEST_OPSET

Attributes = dict[str, tuple[AttributeProto, "Scope"]]
"""Each attribute with the scope that it was written in, which is the one that a subgraph in it sees."""


class UniqueNames:
    def __init__(self) -> None:
        self._suffixes: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        """`wanted`, or that with a number where it is taken."""
        name = wanted
        while name in self._suffixes:
            self._suffixes[wanted] += 1
            name = f"{wanted}_{self._suffixes[wanted]}"
        self._suffixes[name] = 1
        return name


@dataclass(frozen=True)
class Scope:
    """Where nodes are being read: the main graph, a subgraph or the body of a function."""

    opsets: Mapping[str, int]
    values: ChainMap[str, str] = field(default_factory=ChainMap)  # name in the file -> unique name
    attributes: Attributes = field(default_factory=dict)  # what references to attributes stand for
    call: Node | None = None  # the file's node that is being expanded
    builtin: Node | None = None  # the outermost node that is being expanded from ONNX's own body
    depth: int = 0

    @property
    def prefix(self) -> str:
        return f"{self.call.name}/" if self.call else ""

    def subgraph(self) -> "Scope":
        return replace(self, values=self.values.new_child(), depth=self._deeper())

    def body(
        self, call: Node, opsets: Mapping[str, int], attributes: Attributes, *, builtin: bool
    ) -> "Scope":
        outermost = self.builtin or (call if builtin else None)
        return Scope({**self.opsets, **opsets}, ChainMap(), attributes, call, outermost, self._deeper())

    def _deeper(self) -> int:
        if self.depth >= MAX_NESTING:
            raise too_deep()
        return self.depth + 1


def too_deep() -> ModelError:
    return ModelError(f"The model has subgraphs or functions nested more than {MAX_NESTING} deep, the limit.")


def opset_versions(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    """The version of each domain. One that is newer than the installed onnx is read as its newest."""
    versions = {domain_name(entry.domain): max(0, min(entry.version, 1 << 30)) for entry in imports}
    if "" in versions:
        versions[""] = min(versions[""], NEWEST_OPSET)
    return versions
