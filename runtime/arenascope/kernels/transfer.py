"""Copies between the device's memory and the host's. Fusion leaves them alone: the bus wants long runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.elementwise import Elementwise
from arenascope.kernels.launch import GROUP_SIZE
from arenascope.kernels.operations import domain_of
from arenascope.units import ceil_div

_BYTES_AT_ONCE = 16
_IN_FLIGHT = 4  # as in fetch.comp
_MOST_GROUPS = 32  # so few that lavapipe's limit on loops still allows 4 GiB


@dataclass(eq=False, kw_only=True)
class Transfer(Elementwise):
    """Of any view."""

    primitive = "transfer"
    evaluable = False

    @property
    def overwritable(self) -> tuple[Tensor, ...]:
        return ()


@dataclass(eq=False, kw_only=True)
class Fetch(Step):
    """All of a weight, whatever its type. The padding behind both storages takes the last, whole piece."""

    primitive = "fetch"

    weight: Tensor
    out: Tensor

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.weight,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        count = ceil_div(self.out.nbytes, _BYTES_AT_ONCE)
        groups = min(ceil_div(count, GROUP_SIZE * _IN_FLIGHT), _MOST_GROUPS)
        params = {"source": self.weight, "result": self.out, "count": count, "stride": groups * GROUP_SIZE}
        yield Dispatch("fetch", (groups, 1, 1), params)


def transferred(b: Builder, x: Tensor, *, to_host: bool) -> Tensor:
    source = x.unbroadcast()
    out = b.on_device(source.shape, x.dtype)
    out.storage.on_host = to_host
    b.emit(Transfer(out=out, expression=source, domain=domain_of(x.dtype)))
    return out.expand(x.shape)
