"""A rough time for a placed run, by the same model with which slices are chosen."""

from collections.abc import Sequence

from arenascope.ir.segment import LoopEnd, LoopStart, Segment
from arenascope.ir.step import Step
from arenascope.planning.streaming import REREADS
from arenascope.slicing.load import BUS_BYTES_A_SECOND, Effort


def estimated_seconds(segments: Sequence[Segment]) -> float:
    ends = [*segments[0].feeds.values(), *(result.storage for result in segments[-1].results)]
    loops = [sum(storage.nbytes * (1 + (not storage.on_host)) for storage in ends) / BUS_BYTES_A_SECOND]
    for segment in segments:
        for step in segment.steps:
            if isinstance(step, LoopStart):
                loops.append(0)
            elif isinstance(step, LoopEnd):
                trip = loops.pop()
                loops[-1] += trip * step.trips
            elif step.writes:
                effort = Effort.of(step)
                loops[-1] += max(effort.seconds, _on_the_bus(step, segment)) + effort.overhead
    return loops[0]


def _on_the_bus(step: Step, segment: Segment) -> float:
    far = [
        x.unbroadcast().nbytes if x is not step.table else step.writes[0].nbytes
        for x in (*step.reads, *step.writes)
        if x.storage.on_host or x.storage.weight in segment.streamed
    ]
    return sum(far) * (REREADS if step.products else 1) / BUS_BYTES_A_SECOND
