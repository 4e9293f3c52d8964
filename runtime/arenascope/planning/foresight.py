"""Works out on the host what a session will read back, where that follows from the caller's input values.

Only a plan without a session uses it. A session computes that value with its kernels, in the same segment.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container

import numpy as np

from arenascope.cancellation import check_cancelled, checked
from arenascope.ir.dtype import Array
from arenascope.ir.step import Step
from arenascope.ir.tensor import Kind, Storage, Tensor

_MAX_ELEMENTS = 1 << 16  # of any tensor on the way, so that planning a huge shape allocates nothing huge


class Foresight:
    """`read_input` gives the contents of the graph inputs that are `chosen`."""

    def __init__(self, chosen: Container[str], read_input: Callable[[str], Array]) -> None:
        self._chosen = chosen
        self._read_input = read_input
        self._steps: list[Step] = []
        self._writers: dict[Storage, list[int]] = defaultdict(list)
        self._flat: dict[Storage, Array] = {}

    def value(self, tensor: Tensor, steps: list[Step]) -> Array | None:
        """After the `steps` of one more segment, unfused. None unless it follows from the chosen inputs."""
        for step in checked(steps if self._chosen else []):
            for written in step.writes:
                self._writers[written.storage].append(len(self._steps))
            self._steps.append(step)
        needed = self._steps_towards(tensor.storage)
        if needed is None:
            return None
        try:
            for at in checked(needed):
                self._steps[at].evaluate(self._view)
        except IndexError:  # an index is out of range, which the run will report
            self._flat.clear()
            return None
        return self._view(tensor)

    def _steps_towards(self, wanted: Storage) -> list[int] | None:
        """Those that are yet to be evaluated, in order."""
        steps: set[int] = set()
        pending, seen = [wanted], {wanted}
        while pending:
            check_cancelled()
            storage = pending.pop()
            if storage in self._flat or storage.data is not None or not storage.nbytes:
                continue
            is_chosen = storage.kind is Kind.INPUT and storage.name in self._chosen
            if storage.kind is Kind.CACHE:
                return None
            if not (is_chosen or storage in self._writers) or math.prod(storage.shape) > _MAX_ELEMENTS:
                return None
            for at in self._writers.get(storage, ()):
                if not self._steps[at].evaluable:
                    return None
                steps.add(at)
                further = {tensor.storage for tensor in self._steps[at].reads} - seen
                seen |= further
                pending += further
        return sorted(steps)

    def _view(self, tensor: Tensor) -> Array:
        storage = tensor.storage
        if tensor.known or not tensor.size:
            return tensor.numpy()
        if storage not in self._flat:
            self._flat[storage] = (
                self._read_input(storage.name).reshape(-1)
                if storage.kind is Kind.INPUT
                else np.zeros(math.prod(storage.shape), storage.dtype.numpy)
            )
        return tensor.over(self._flat[storage])
