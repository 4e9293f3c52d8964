"""One model file with all that plans it, and what its states do from run to run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from arenascope import loader
from arenascope.errors import InputError
from arenascope.inputs.resolver import Resolver
from arenascope.inputs.signature import is_past
from arenascope.ir.graph import Graph
from arenascope.planning import Planner, Target


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    path: Path | None
    graph: Graph
    planner: Planner
    resolver: Resolver

    @classmethod
    def of(cls, file: loader.ModelFile, graph: Graph, chosen: Mapping[str, int]) -> "Source":
        planner = Planner(graph)
        return cls(file.name, file.path, graph, planner, Resolver(graph, planner, chosen))

    @classmethod
    def read(cls, path: Path) -> "Source":
        file = loader.read(path)
        return cls.of(file, file.graph, {})

    def growing_axes(self, pairs: Mapping[str, str]) -> dict[str, int | None]:
        """For each state, the axis along which a run lengthens it."""
        case = self.resolver.case(None)
        shapes, made = case.binding.shapes, self.planner.plan(self.resolver.run(case), Target())
        results = {} if made.partial_from else made.to_plan({}).output_shapes
        axes: dict[str, int | None] = {}
        for state, output in pairs.items():
            before, after = shapes[state], results.get(output)
            labels = case.binding.signature.inputs[state].axes or ()
            if after is None or 0 in after:  # the data decides, or this run leaves the state as it is
                changed = [at for at, label in enumerate(labels) if isinstance(label, str) and is_past(label)]
                changed = [at for at in changed if not before[at]]
            else:
                changed = [
                    at for at, sizes in enumerate(zip(before, after, strict=False)) if len({*sizes}) > 1
                ]
            if len(changed) > 1 or len(after or before) != len(before):
                raise InputError(
                    f"The output {output} cannot feed the input {state}: for {list(before)} it is "
                    f"{list(after or ())}. A state may grow along one axis only."
                )
            axes[state] = changed[0] if changed else None
        return axes
