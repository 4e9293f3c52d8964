"""Lowers a graph as it is, to tell `slicing/` what each node makes and takes."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np

from arenascope.axes import Survey, Values
from arenascope.cancellation import checked
from arenascope.fusion import fuse, without_dead_steps
from arenascope.ir.graph import Node
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage, Tensor
from arenascope.kernels.builder import Builder, NeedsDeviceError, no_read_back
from arenascope.passes import Prepared
from arenascope.planning.lifetimes import Lifetime, find_lifetimes
from arenascope.planning.lowering import Lowering
from arenascope.slicing import Effort, Ground, Load, Options, Stay


class _Noting(Lowering):
    def __init__(self, prepared: Prepared, b: Builder) -> None:
        super().__init__(prepared, b, copy_parts=False)
        self._own = set(prepared.graph.nodes)
        self.values = dict(prepared.constants)
        self.makers: dict[Step, Node] = {}

    def _lower(self, node: Node) -> None:
        first = len(self._b.steps)
        super()._lower(node)
        if node in self._own:
            self.makers.update(dict.fromkeys(self._b.steps[first:], node))

    def _note(self, name: str, result: Tensor) -> None:
        self.values[name] = result


def values_of(prepared: Prepared, inputs: Mapping[str, Tensor]) -> Values:
    return _lowered(prepared, inputs).values


def _lowered(prepared: Prepared, inputs: Mapping[str, Tensor]) -> _Noting:
    lowering = _Noting(prepared, Builder(no_read_back))
    lowering.values |= inputs
    with np.errstate(all="ignore"), suppress(NeedsDeviceError):
        lowering.run([inputs[value.name] for value in prepared.graph.inputs])
    return lowering


def options_of(
    prepared: Prepared,
    inputs: Mapping[str, Tensor],
    outside: Collection[Storage] = (),
    others: Sequence[Values] = (),
    folded: Collection[str] = (),
) -> Options:
    """Up to the first node whose sizes depend on the data. `outside` storages do not count.

    Nor do the values in `folded`. Each cut that is offered suits the sizes of `others` too.
    """
    lowering = _lowered(prepared, inputs)
    outside = {*outside, *(lowering.values[name].storage for name in folded if name in lowering.values)}
    ground = Ground(Survey(prepared.graph, [lowering.values, *others]))
    places = {node: at for at, node in enumerate(ground.nodes[: ground.traced])}
    lasting = [name for name, at in ground.last_read.items() if at >= ground.traced and name in ground.values]
    kept = {ground.values[name].storage for name in lasting}
    steps = without_dead_steps([step for step, node in lowering.makers.items() if node in places], kept)
    fused = fuse(steps, kept) if prepared.optimize else dict(enumerate(steps))
    nodes = [places[lowering.makers[steps[at]]] for at in fused]
    steps, present = list(fused.values()), {x.storage for x in inputs.values()}
    lifetimes = find_lifetimes(steps, present, kept.union(outside), in_place=prepared.optimize)
    counted = [lifetime for lifetime in lifetimes if lifetime.storages[0] not in outside]
    return Options(ground, _load(ground, steps, nodes, counted), outside)


def _load(ground: Ground, steps: list[Step], nodes: list[int], lifetimes: list[Lifetime]) -> Load:
    """`nodes` has the place in the ground of each step."""
    written: dict[Storage, int] = {}
    efforts, counts = np.zeros((ground.traced, 3)), [0] * ground.traced
    for at, (step, node) in enumerate(zip(checked(steps), nodes, strict=True)):
        counts[node] += 1
        efforts[node] += Effort.of(step) if step.writes else 0
        for tensor in step.writes:
            written.setdefault(tensor.storage, at)
    born: list[list[Stay]] = [[] for _ in range(ground.traced)]
    changes = np.zeros(len(steps) + 2)
    for lifetime in checked(lifetimes):
        firsts = [written.get(storage, 0) for storage in lifetime.storages]
        for storage, first, following in zip(
            lifetime.storages, firsts, [*firsts[1:], lifetime.last + 1], strict=True
        ):
            changes[first] += storage.nbytes
            changes[following] -= storage.nbytes
            if storage in written:
                born[nodes[first]].append(Stay(storage.nbytes, first, following - 1))
    starts = list(accumulate(counts, initial=0))
    return Load(starts, born, np.cumsum(changes), [Effort(*row) for row in efforts.tolist()])
