"""Finds stretches by working back from one axis of a value.

Every reader of a value is met before its maker. So a node joins if all readers want the same cut of it and it
can give that. Any other node runs whole, ahead of the slices or behind them: rows that depend on each other
are never cut, whatever the graph.
"""

from fractions import Fraction
from math import lcm
from typing import NamedTuple

from arenascope.ir.graph import Node
from arenascope.slicing.ground import Crossing, Ground, Side
from arenascope.slicing.stretch import Cut, Stretch
from arenascope.units import ceil_div

_ONE = Fraction(1)


class Want(NamedTuple):
    side: Side
    rate: Fraction  # its positions for each one of the value that the trail began with


class Trail:
    """The stretch that ends before the node at `end` and cuts `seed` along `axis`. It grows at its start."""

    def __init__(self, ground: Ground, end: int, seed: str, axis: int, like: Stretch | None = None) -> None:
        """With `like`, which is of other sizes, only its nodes join."""
        self._ground = ground
        self._like = like
        self._seed = seed
        self._axis = axis
        self.start = self.end = end
        self.extent = ground.shape(seed)[axis]
        self.unit = 1  # the fewest positions of the seed that are whole positions of every value
        self.depth = 0.0
        self.members: dict[int, tuple[Crossing, Fraction]] = {}
        self.behind: set[int] = set()
        self.results: list[str] = []
        # What the slices read in parts, with about the halos from it to the results, in the seed's positions.
        self.operands: dict[str, float] = {}
        self.read_whole: set[str] = set()  # by the slices, or behind them
        self._wants: dict[str, Want | None] = {}  # None for all of it, ahead of the slices
        self._late: set[str] = set()

    def extend(self) -> bool:
        """Take in one more node, unless it must keep its place."""
        ground, at = self._ground, self.start - 1
        if at < 0 or at in ground.fixed:
            return False
        self.start = at
        node = ground.nodes[at]
        wants = {out: self._wants[name] for out, name in enumerate(node.outputs) if name in self._wants}
        lasting = [n for n in node.outputs if n in self._late or ground.last_read.get(n, -1) >= self.end]
        hopes = wants or {node.outputs.index(name): self._guess(name) for name in lasting[:1]}
        if (self._like is None or node in self._like.nodes) and (joined := self._agreed(node, hopes)):
            self._join(at, node, *joined)
            self.results += lasting
        elif wants:
            self._wants.update(dict.fromkeys(ground.reads[at]))
        else:
            self.behind.add(at)
            self._late.update(ground.reads[at])
            self.read_whole.difference_update(node.outputs)
            self.read_whole.update(ground.reads[at])
        return True

    def _guess(self, name: str) -> Want | None:
        """For a further result. A wrong guess only makes the stretch less useful."""
        shape, seed = self._ground.shape(name), self._ground.shape(self._seed)
        if self._like and (cut := self._like.cuts.get(name)):
            return Want(cut.side, Fraction(cut.unit, self._like.unit))
        own = shape[self._axis] if self._axis < len(shape) else 0
        if own == self.extent:
            return Want(Side(self._axis), _ONE)
        if self.extent in shape:
            return Want(Side(shape.index(self.extent)), _ONE)
        if len(shape) == len(seed) and own > 1 and max(own, self.extent) % min(own, self.extent) == 0:
            return Want(Side(self._axis), Fraction(own, self.extent))
        return None

    def _agreed(self, node: Node, wants: dict[int, Want | None]) -> tuple[Crossing, Fraction] | None:
        output, want = next(iter(wants.items()), (0, None))
        crossing = want and self._ground.crossing(node, output, want.side)
        if not want or not crossing:
            return None
        if len(wants) > 1 and any(other != (crossing.outputs[at], want.rate) for at, other in wants.items()):
            return None
        if crossing.reach or want.rate is not _ONE:
            rates = [want.rate, *(want.rate * ratio for ratio in crossing.ratios.values())]
            if crossing.reach:
                rates.append(want.rate / crossing.reach.factor)
            unit = lcm(self.unit, *(rate.denominator for rate in rates))
            if 2 * unit > self.extent and not self._like:
                return None
            self.unit = unit
        return crossing, want.rate

    def _join(self, at: int, node: Node, crossing: Crossing, rate: Fraction) -> None:
        self.members[at] = crossing, rate
        depth = max([self.operands.pop(name) for name in node.outputs if name in self.operands] or [0])
        self.read_whole.difference_update(node.outputs)
        if reach := crossing.reach:
            depth += max(reach.before + reach.after - reach.stride + 1, 0) / (reach.stride * float(rate))
            self.depth = max(self.depth, depth)
        for position, name in enumerate(node.inputs):
            if (side := crossing.inputs.get(position)) is None:
                self._wants[name] = None
                self.read_whole.add(name)
                continue
            want = Want(side, rate * crossing.ratios[position] if position in crossing.ratios else rate)
            self._wants[name] = want if self._wants.get(name, want) == want else None
            self.operands[name] = max(self.operands.get(name, depth), depth)
        self._wants.pop("", None)

    def stretch(self) -> Stretch:
        """With exact halos, which are followed forwards."""
        ground = self._ground
        cuts: dict[str, Cut] = {}
        operands: dict[tuple[Node, int], Cut] = {}
        nodes = {ground.nodes[at]: self.members[at][0] for at in sorted(self.members)}
        for at, (crossing, rate) in sorted(self.members.items()):
            node, unit, inputs = ground.nodes[at], rate * self.unit, []
            for position, side in crossing.inputs.items():
                name = node.inputs[position]
                if name not in cuts:
                    own = int(unit * crossing.ratios.get(position, _ONE))
                    operands[node, position] = Cut(side, side.extent(ground.shape(name)), own)
                inputs.append(cuts.get(name) or operands[node, position])
            for position, side in crossing.outputs.items():
                extent = side.extent(ground.shape(node.outputs[position]))
                cuts[node.outputs[position]] = Cut(side, extent, int(unit), _halo(crossing, inputs, extent))
        sound = [(cuts[name].extent - sum(cuts[name].halo)) // cuts[name].unit for name in self.results]
        present = [ceil_div(cut.extent, cut.unit) for cut in (*cuts.values(), *operands.values())]
        others = [at for at in range(self.start, self.end) if at not in self.members]
        return Stretch(
            self.start,
            self.end,
            before=tuple(ground.nodes[at] for at in others if at not in self.behind),
            nodes=nodes,
            after=tuple(ground.nodes[at] for at in others if at in self.behind),
            cuts=cuts,
            operands=operands,
            results=tuple(reversed(self.results)),
            units=min(sound + present, default=0),
            seed=self._seed,
            axis=self._axis,
            unit=self.unit,
        )


def _halo(crossing: Crossing, inputs: list[Cut], extent: int) -> tuple[int, int]:
    front, back = (max([cut.halo[end] for cut in inputs], default=0) for end in (0, 1))
    if (reach := crossing.reach) is None:
        return front, back
    first = ceil_div(front * reach.factor + reach.before, reach.stride)
    last = ((inputs[0].extent - back) * reach.factor - 1 - reach.after) // reach.stride
    return max(first, 0), max(extent - 1 - last, 0)


def stretch_like(ground: Ground, like: Stretch) -> Stretch:
    """At the sizes of this ground, as far as its nodes can be cut there."""
    return stretch_of(ground, like.start, like.end, like.seed, like.axis, like)


def stretch_of(
    ground: Ground, start: int, end: int, seed: str, axis: int, like: Stretch | None = None
) -> Stretch:
    """As much of the nodes from `start` to before `end` as can follow that cut of `seed`, which one makes."""
    trail = Trail(ground, end, seed, axis, like)
    while trail.start > start and trail.extend():
        pass
    return trail.stretch()
