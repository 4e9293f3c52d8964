"""Joins the allocator's calls to the nodes of a profile, by their times."""

import json
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

from arenascope_app.ort.client import AllocatorCall, Traced
from arenascope_app.prediction.errors import UnpredictableError
from arenascope_app.prediction.records import NEVER, NO_NODE, Node, Request, Result, Trace, TracedRun

Event = Mapping[str, Any]

_KERNEL = "_kernel_time"
_BITS = {"float": 32, "double": 64, "bool": 8}
_CLIPPED_US = 1  # a profile rounds both the start and the length of an event down


def attribute(traced: Traced) -> Trace:
    events = sorted(json.loads(traced.profile, strict=False), key=lambda event: (event["ts"], -event["dur"]))
    if any(event["name"] == "profile_truncated" for event in events):
        raise UnpredictableError("its small runs have more nodes than a profile holds")
    runs = [event for event in events if event["name"] == "model_run" and event["cat"] == "Session"]
    starts = [run["ts"] for run in runs]
    kernels: list[list[Event]] = [[] for _ in range(len(runs) + 1)]
    calls: list[list[AllocatorCall]] = [[] for _ in range(len(runs) + 1)]
    for event in events:
        if event["cat"] == "Node" and event["name"].endswith(_KERNEL):
            kernels[bisect_right(starts, event["ts"])].append(event)
    for call in traced.calls:
        calls[bisect_right(starts, call.us)].append(call)
    return Trace(
        _requests(calls[0], [], float("inf")),
        tuple(
            TracedRun(tuple(map(_node, own)), _requests(asked, own, _end(run)))
            for run, own, asked in zip(runs, kernels[1:], calls[1:], strict=True)
        ),
    )


def _requests(calls: Sequence[AllocatorCall], kernels: Sequence[Event], end: float) -> tuple[Request, ...]:
    starts = [kernel["ts"] for kernel in kernels]
    parents: list[int] = []

    def around(node: int, us: float) -> int:
        """The node, or the nearest of the Ifs that it is in, that is still running."""
        while node != NO_NODE and _end(kernels[node]) < us:
            node = parents[node]
        return node

    for position, kernel in enumerate(kernels):
        parents.append(around(position - 1, _end(kernel)))
    requests: list[Request] = []
    alive: dict[int, int] = {}
    for moment, call in enumerate(calls):
        if call.nbytes:
            node = around(bisect_right(starts, call.us) - 1, call.us)
            alive[call.address] = len(requests)
            requests.append(
                Request(call.nbytes, call.reserved, call.stream, moment, NEVER, node, NO_NODE, True)
            )
        elif (place := alive.pop(call.address, None)) is not None:
            scope = around(requests[place].node, call.us)
            requests[place] = requests[place]._replace(died=moment, scope=scope, returned=call.us > end)
    return tuple(requests)


def _end(event: Event) -> float:
    return float(event["ts"] + event["dur"] + _CLIPPED_US)


def _node(kernel: Event) -> Node:
    details = kernel["args"]
    inputs = (shape for each in details.get("input_type_shape", ()) for shape in each.values())
    outputs = (pair for each in details.get("output_type_shape", ()) for pair in each.items())
    return Node(
        kernel["name"].removesuffix(_KERNEL),
        details["op_name"],
        tuple(map(tuple, inputs)),
        tuple(Result(_bits(dtype), tuple(shape)) for dtype, shape in outputs),
    )


def _bits(dtype: str) -> int:
    width = re.search(r"\d+", dtype)
    return int(width[0]) if width else _BITS.get(dtype, 0)
