"""A loaded model: what it takes and gives, and what it needs, all without a device."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from arenascope import loader
from arenascope.fit import Fit, find_fit
from arenascope.inputs.binding import Shapes
from arenascope.inputs.feeds import Values
from arenascope.inputs.line import Line
from arenascope.inputs.planner import Planner
from arenascope.ir.dtype import Array
from arenascope.ir.graph import Value
from arenascope.plan import Plan, PlanWeight
from arenascope.stats import Adapter


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A size is a number or a dimension's label; `shape` is None if the rank is unknown.

    Of an output, a type or size that the file leaves out is `?`.
    """

    name: str
    dtype: str
    shape: tuple[int | str, ...] | None


@dataclass(frozen=True)
class Dimension:
    """A size that the caller chooses. The model takes the defaults of all its dimensions together."""

    name: str
    default: int


class Model:
    """Made by `load`. It never changes, and its methods may be called from several threads at once.

    `shapes` maps dimension names to sizes or input names to shapes; what is left out takes its default.
    `values` maps input names to contents: an array is taken as it is, a list becomes the input in its type,
    and a number fills it.
    """

    def __init__(self, file: loader.ModelFile) -> None:
        self._planner = Planner(file.graph)
        self.name: str = file.name
        self.path: Path | None = file.path
        self.producer: str = file.producer
        self.opsets: Mapping[str, int] = MappingProxyType(file.opsets)
        self.operators: Mapping[str, int] = MappingProxyType(file.operators)
        self.warnings: tuple[str, ...] = file.warnings
        self.inputs = tuple(
            TensorInfo(each.name, str(each.dtype), each.axes)
            for each in self._planner.signature.inputs.values()
        )
        self.outputs = tuple(_output_info(value) for value in file.graph.outputs)

    def __repr__(self) -> str:
        return f"<arenascope.Model {self.name!r}>"

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        """The free dimensions; derived ones are left out. The first use plans, to find valid defaults."""
        return tuple(Dimension(name, size) for name, size in self._planner.defaults().sizes.items())

    def weights(self, *, optimize: bool = True) -> tuple[PlanWeight, ...]:
        """The weights as the device holds them. Their bytes add up to `constant_bytes`."""
        weights = self._planner.prepared(bool(optimize)).weights
        return tuple(PlanWeight(each.name, str(each.dtype), each.shape, each.nbytes) for each in weights)

    def resolve(self, shapes: Shapes | None = None, *, values: Values | None = None) -> dict[str, int]:
        """The size of every free dimension, and of each derived one that `shapes` departs from."""
        binding, _ = self._planner.bind(shapes, values)
        return binding.dimensions

    def plan(
        self, shapes: Shapes | None = None, *, optimize: bool = True, values: Values | None = None
    ) -> Plan:
        """The memory of one run, as a fresh session will report it. Needs no device and no large weight."""
        binding, given = self._planner.bind(shapes, values)
        return self._planner.schedule(binding, given, bool(optimize)).to_plan(binding.dimensions)

    def stride(
        self,
        dimension: str,
        shapes: Shapes | None = None,
        *,
        optimize: bool = True,
        values: Values | None = None,
        cancel: threading.Event | None = None,
    ) -> int | None:
        """The smallest step in which a dimension can move from its size in `shapes`, or None if it cannot."""
        return Line(self._planner, dimension, shapes, bool(optimize), values, cancel).stride()

    def make_inputs(
        self, shapes: Shapes | None = None, seed: int = 0, *, values: Values | None = None
    ) -> dict[str, Array]:
        """Valid contents for every input, the same for the same seed."""
        return self._planner.inputs(*self._planner.bind(shapes, values)).make_all(seed)

    def fit(
        self,
        budget_bytes: int,
        vary: str,
        shapes: Shapes | None = None,
        *,
        optimize: bool = True,
        values: Values | None = None,
        adapter: Adapter | None = None,
        cancel: threading.Event | None = None,
    ) -> Fit:
        """The largest size of the dimension `vary` at which weights and arena stay within the budget.

        With an `adapter`, its memory and its largest allocation bind too.
        """
        return find_fit(
            self._planner,
            budget_bytes,
            vary,
            shapes,
            optimize=bool(optimize),
            values=values,
            adapter=adapter,
            cancel=cancel,
        )


def load(path_or_bytes: loader.Source) -> Model:
    """Read an ONNX model. Needs no device and reads no large weight. Raises `ModelError`."""
    return Model(loader.read(path_or_bytes))


def _output_info(value: Value) -> TensorInfo:
    shape = None if value.shape is None else tuple("?" if dim is None else dim for dim in value.shape)
    return TensorInfo(value.name, str(value.dtype or "?"), shape)
