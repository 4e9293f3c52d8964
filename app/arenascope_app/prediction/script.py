"""The allocations of one run in their order, each with a law for its size."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from arenascope import Plan
from arenascope_app.prediction.axes import Axes, Series, Term
from arenascope_app.prediction.errors import UnpredictableError
from arenascope_app.prediction.laws import Law, constant, scratch_law
from arenascope_app.prediction.pattern import pattern_key
from arenascope_app.prediction.records import NO_NODE, Request, Shape, Slot, TracedRun

_NEGLIGIBLE_BYTES = 1024
_DOUBT = 2  # the factor by which a size that follows no exact law is taken to be off
_CONVOLUTIONS = ("Conv", "ConvTranspose")
_LOOPS = {"Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"}


class Buffer(NamedTuple):
    slot: Slot
    request: Request  # as it was in the largest of the small runs
    law: int
    ceiling: int | None = None  # the law of the most that cuDNN is likely to ask for


class Run(NamedTuple):
    """A script at one shape."""

    script: "Script"
    nbytes: list[int]  # of each buffer
    key: int
    lawful: list[int]  # the value of each law

    @property
    def peak_bytes(self) -> int:
        """The most that the buffers alive at one time add up to."""
        changes = (self.nbytes[index] if born else -self.nbytes[index] for index, born in self.script.events)
        return max(accumulate(changes), default=0)

    def doubted(self, *, upwards: bool) -> "Run":
        """With the scratch whose size is not certain at one end of its range."""

        def size(buffer: Buffer, nbytes: int) -> int:
            if buffer.ceiling is not None:
                return max(nbytes, self.lawful[buffer.ceiling]) if upwards else nbytes // _DOUBT
            if self.script.laws[buffer.law].exact:
                return nbytes
            return nbytes * _DOUBT if upwards else nbytes // _DOUBT

        return self._replace(nbytes=list(map(size, self.script.buffers, self.nbytes)))


@dataclass(frozen=True)
class Sample:
    """A small run, as we plan it and as ONNX Runtime carried it out with its memory pattern off."""

    plan: Plan
    traced: TracedRun


class Script:
    """ONNX Runtime decides on symbolic shapes what shares a buffer, so the order holds at any size."""

    def __init__(self, samples: Sequence[Sample], patterned: frozenset[Slot]) -> None:
        self.patterned = patterned  # the tensors that move into the pattern's block
        self.samples = sorted(samples, key=lambda sample: -sample.plan.required_bytes)
        largest = self.samples[0].traced
        require_no_loop(largest)
        if any(sample.traced.operators != largest.operators for sample in samples):
            raise UnpredictableError("which of its nodes run changes with the shapes")
        self.axes = Axes([sample.plan.value_shapes for sample in self.samples])
        self._scratch_law = cache(lambda nbytes, tensors: scratch_law(nbytes, tensors, self.axes))
        self._laws: dict[Law, int] = {}
        buffers = {
            slot: Buffer(slot, request, self._number(self._law(slot)))
            for slot, request in largest.slots.items()
        }
        self.buffers = list((buffers | self._workspaces(buffers)).values())
        self.laws = list(self._laws)
        doubtful = (b.slot for b in self.buffers if b.ceiling is not None or not self.laws[b.law].exact)
        self.doubtful = tuple(sorted({_operator(largest, slot) for slot in doubtful}))
        moments = [(b.request.born, index, False) for index, b in enumerate(self.buffers)]
        moments += [(b.request.died, index, True) for index, b in enumerate(self.buffers)]
        self.events = [(index, not dies) for _, index, dies in sorted(moments)]

    def at(self, plan: Plan) -> Run | None:
        """None if the small runs do not speak for this plan."""
        if (sizes := self.axes.sizes(plan.value_shapes)) is None:
            return None
        nbytes = [law.at(sizes) for law in self.laws]
        return Run(
            self, [nbytes[b.law] for b in self.buffers], pattern_key(plan.input_shapes.values()), nbytes
        )

    def as_traced(self, sample: Sample) -> Run:
        """One small run with the very requests that it made."""
        run = Script([sample], self.patterned).at(sample.plan)
        assert run is not None
        return run

    def gives(self, sample: Sample) -> bool:
        """Whether the laws foretell a small run that they were not drawn from."""
        run = self.at(sample.plan)
        if run is None or sample.traced.operators != self.samples[0].traced.operators:
            return False
        doubtful = {buffer.slot for buffer in self.buffers if not self.laws[buffer.law].exact}
        misses = Counter[int]()
        for slot, request in sample.traced.slots.items():
            misses[slot[0]] += request.nbytes * (slot not in doubtful)
        for buffer, nbytes in zip(self.buffers, run.nbytes, strict=True):
            misses[buffer.slot[0]] -= nbytes * (buffer.slot not in doubtful)
        return max(map(abs, misses.values()), default=0) <= run.peak_bytes // 200 + _NEGLIGIBLE_BYTES

    def _number(self, law: Law) -> int:
        return self._laws.setdefault(law, len(self._laws))

    def _workspaces(self, buffers: Mapping[Slot, Buffer]) -> dict[Slot, Buffer]:
        """cuDNN picks a method for each shape. Some copy the input and the result into another layout, some
        nothing, and no small run says which it will be."""
        runs = [sample.traced for sample in self.samples]
        born = sorted((request.node, request.born) for request in runs[0].requests if request.stream)
        workspaces = {}
        for node, each in enumerate(runs[0].nodes if born and len(runs) > 1 else ()):
            if not each.operator.endswith(_CONVOLUTIONS):
                continue
            shapes = [[run.nodes[node].inputs[0], run.nodes[node].outputs[0].shape] for run in runs]
            terms = (self._tensor_term(each.outputs[0].bits, series) for series in zip(*shapes, strict=True))
            moment, slot = born[max(bisect_left(born, (node + 1,)) - 1, 0)][1], (node, "other", 0)
            request = Request(0, False, 1, moment, moment, node, node, False)
            buffer = buffers.get(slot) or Buffer(slot, request, self._number(constant(0)))
            workspaces[slot] = buffer._replace(ceiling=self._number(Law(tuple(filter(None, terms)))))
        return workspaces

    def _law(self, slot: Slot) -> Law:
        node, kind, position = slot
        runs = [sample.traced for sample in self.samples]
        if node == NO_NODE:
            shapes = [list(sample.plan.input_shapes.values()) for sample in self.samples]
        else:
            shapes = [[*(r.shape for r in run.nodes[node].outputs), *run.nodes[node].inputs] for run in runs]
        if kind == "output":
            bits = runs[0].nodes[node].outputs[position].bits
            if term := self._tensor_term(bits, [each[position] for each in shapes]):
                return Law((term,))
        nbytes = tuple(run.slots[slot].nbytes if slot in run.slots else 0 for run in runs)
        tensors = tuple(filter(None, map(_series, zip(*shapes, strict=False))))
        law = self._scratch_law(nbytes, tensors)
        if kind == "output" and not law.exact:
            culprit = runs[0].nodes[node]
            raise UnpredictableError(
                f"the size of the result of its {culprit.operator} node '{culprit.name}' "
                "does not follow from the model's shapes"
            )
        return law

    def _tensor_term(self, bits: int, shapes: Sequence[Shape]) -> Term | None:
        term = Term(Fraction(bits, 8), ())
        if (axes := _series(shapes)) is None:
            return None
        for axis in axes:
            if (factor := self.axes.term(axis)) is None:
                return None
            term *= factor
        return term


def _series(shapes: Sequence[Shape]) -> tuple[Series, ...] | None:
    return tuple(zip(*shapes, strict=True)) if len(set(map(len, shapes))) == 1 else None


def _operator(run: TracedRun, slot: Slot) -> str:
    return "an input" if slot[0] == NO_NODE else run.nodes[slot[0]].operator


def require_no_loop(run: TracedRun) -> None:
    if loop := next((node for node in run.nodes if node.operator in _LOOPS), None):
        raise UnpredictableError(
            f"the model has a {loop.operator}, '{loop.name}', and loops are not modelled"
        )
