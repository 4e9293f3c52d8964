"""How far two files' outputs are apart, when ONNX Runtime runs both on the same inputs."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arenascope import InputError, Model, ModelError, OutOfMemoryError
from arenascope_app.monitor.process_memory import free_host_bytes
from arenascope_app.monitor.runtime import Values
from arenascope_app.monitor.target import Target
from arenascope_app.ort.client import OrtClient
from arenascope_app.ort.errors import ChildLostError
from arenascope_app.ort.model_file import file_of
from arenascope_app.ort.settings import CPU

Outputs = Mapping[str, NDArray[Any]]

_HOST_SHARE = 5  # ONNX Runtime takes several times what a plan does, and the outputs are kept
_STEPS_DOWN = (1, 32, 64)
_ROUNDING = 1e-3  # of float32, in other orders of summing
_COARSE_ROUNDING = 3e-2  # of 16-bit floats, of TF32 on a GPU, and where results are quantized
_NARROW = ("float16", "bfloat16", "int8", "uint8")


def difference(wanted: Outputs, found: Outputs) -> float:
    """The largest, as a share of its output's largest magnitude. Of integers, the share that differ."""
    return max((_difference(array, found[name]) for name, array in wanted.items()), default=0.0)


def _difference(wanted: NDArray[Any], found: NDArray[Any]) -> float:
    if wanted.shape != found.shape:
        return math.inf
    if wanted.dtype.kind in "biu" or not wanted.size:
        return float(np.mean(wanted != found)) if wanted.size else 0.0
    wanted, found = wanted.astype(np.float32, copy=False), found.astype(np.float32, copy=False)
    finite = np.isfinite(wanted)
    if not np.array_equal(wanted[~finite], found[~finite], equal_nan=True):
        return math.inf
    gap = np.abs(wanted[finite] - found[finite]).max(initial=0)
    return float(np.nan_to_num(gap and gap / np.abs(wanted[finite]).max(), nan=math.inf, posinf=math.inf))


@dataclass
class Witness:
    """Runs files at `shapes`: one near the user's that the original can take, and one of other sizes."""

    model: Model
    sizes: Mapping[str, int]
    target: Target
    values: Values
    cancel: Event
    shapes: list[dict[str, int]] = field(default_factory=list)

    def difference_of(self, changed: Model, *, last_token: bool) -> float:
        wanted = self._wanted[0]
        (found,) = self._outputs(changed, self.shapes[:1])
        return difference(_as_kept(wanted, found) if last_token else wanted, found)

    def confirm(self, final: Model, unsliced: Model, *, last_token: bool) -> tuple[float, float]:
        """The differences of `final` from the original, and from `unsliced`, which must be only rounding."""
        wanted = self._wanted
        found = list(self._outputs(final, self.shapes))
        alike = wanted if unsliced is self.model else list(self._outputs(unsliced, self.shapes))
        own = max(map(difference, alike, found))
        is_narrow = any(each.dtype in _NARROW for each in unsliced.weights(optimize=False))
        if own > (_COARSE_ROUNDING if is_narrow or self.target.provider != CPU else _ROUNDING):
            if max(map(difference, alike, list(self._outputs(unsliced, self.shapes)))) > own / 4:
                raise InputError(
                    f"The outputs of {self.model.name} vary from run to run, so a new file cannot be "
                    "compared with it, and none is written. Give input values that make it repeatable."
                )
            raise ModelError(
                f"In slices, the outputs of {self.model.name} differ by {own:.1e} of their size, which is "
                "more than rounding, so no file is written. Please report this, with the model."
            )
        return max(map(difference, map(_as_kept, wanted, found) if last_token else wanted, found)), own

    @cached_property
    def _wanted(self) -> list[Outputs]:
        halvings = 0
        while True:
            tried, self.shapes = self.shapes, self._shapes(halvings)
            try:
                return list(self._outputs(self.model, self.shapes))
            except (OutOfMemoryError, ChildLostError):
                if self.shapes == tried:
                    raise
                halvings = 2 * halvings + 1

    def _shapes(self, halvings: int) -> list[dict[str, int]]:
        sizes, room = dict(self.sizes), free_host_bytes() // _HOST_SHARE
        while (self._need(sizes) or 0) > room or halvings > 0:
            names = sorted((name for name in sizes if sizes[name] > 1), key=lambda name: -sizes[name])
            smaller = next(filter(self._need, ({**sizes, name: sizes[name] // 2} for name in names)), None)
            if smaller is None:
                break
            sizes, halvings = smaller, halvings - 1
        uneven = dict(sizes)
        for name in sizes:
            fewer = ({**uneven, name: sizes[name] - step} for step in _STEPS_DOWN if sizes[name] > step)
            uneven = next(filter(self._need, fewer), uneven)
        return [sizes, *[uneven] * (uneven != sizes)]

    def _outputs(self, model: Model, shapes: list[dict[str, int]]) -> Iterator[Outputs]:
        target = self.target
        with OrtClient(target.python, self.cancel) as client:
            client.open(
                file_of(model), target.provider, target.options, optimize=target.optimize, cancel=self.cancel
            )
            for each in shapes:
                feeds = self.model.make_inputs(each, values=self.values)
                yield client.run(feeds, fetch=True, cancel=self.cancel).outputs

    def _need(self, sizes: Mapping[str, int]) -> int | None:
        """None where the model does not take them."""
        with suppress(InputError):
            return self.model.plan(sizes, optimize=False, values=self.values, cancel=self.cancel).arena_bytes
        return None


def _as_kept(wanted: Outputs, found: Outputs) -> Outputs:
    return {name: x if x.shape == found[name].shape else x[:, -1:] for name, x in wanted.items()}
