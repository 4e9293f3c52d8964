"""Lets a matmul or convolution write straight into the concatenation that its result is copied to."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from arenascope.cancellation import check_cancelled
from arenascope.fusion.flow import Flow
from arenascope.fusion.views import as_written
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage
from arenascope.kernels.elementwise import Elementwise
from arenascope.kernels.epilogue import Contraction


def joined_in_place(
    steps: Sequence[Step], kept: Collection[Storage], by_rows: Collection[Storage] = ()
) -> list[Step]:
    """This saves copies but brings the whole to life with its first part, so the peak may go either way.

    The storages `by_rows` get one part each time that the steps are repeated.
    """
    flow = Flow(steps, kept)
    for at, copy in enumerate(steps):
        check_cancelled()
        source = copy.copied if type(copy) is Elementwise else None
        link = source and flow.link(source.storage)
        writer = flow.steps[link[0]] if link else None
        if not source or not link or not isinstance(writer, Contraction) or not writer.out.is_whole:
            continue
        part = copy.writes[0]
        out = as_written(part, source, writer.out.shape)
        assembled = part.storage in by_rows or flow.is_assembled(part.storage)
        if out and assembled and writer.accepts(out, writer.epilogue):
            flow.merge(link[0], replace(writer, out=out), [at])
    return list(flow.steps.values())
