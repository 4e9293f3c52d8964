"""What each runtime can run on here: Vulkan adapters for ours, providers for ONNX Runtime."""

from dataclasses import dataclass, replace
from threading import Event
from typing import NamedTuple, Protocol

import arenascope
from arenascope_app.monitor.failures import Failure, describe
from arenascope_app.monitor.target import Target
from arenascope_app.ort.client import OrtClient
from arenascope_app.ort.errors import UnavailableError
from arenascope_app.ort.settings import CUDA, short_name

_REMOTE_PROVIDERS = ("AzureExecutionProvider",)  # in every wheel, and runs no model on this machine


class Device(NamedTuple):
    key: int | str  # an adapter's index, or a provider's full name
    title: str
    selectable: bool = True


class Devices(Protocol):
    """The outcome of one search. It never changes."""

    @property
    def failure(self) -> Failure | None:
        """Why nothing was found."""

    def offered(self, target: Target) -> list[Device]: ...

    def chosen(self, target: Target) -> int | str | None: ...

    def resolve(self, target: Target) -> Target:
        """With its device found. Raises the reason why it cannot run."""


@dataclass(frozen=True)
class Adapters:
    found: tuple[arenascope.Adapter, ...] = ()
    failure: Failure | None = None

    @classmethod
    def search(cls, target: Target, cancel: Event) -> "Adapters":
        try:
            return cls(tuple(arenascope.adapters()))
        except arenascope.Error as error:
            return cls(failure=describe(error))

    def offered(self, target: Target) -> list[Device]:
        return [Device(each.index, _adapter_title(each), not each.missing_features) for each in self.found]

    def chosen(self, target: Target) -> int | None:
        return target.found_adapter.index if target.found_adapter else None

    def resolve(self, target: Target) -> Target:
        asked = target.adapter
        request = asked.index if isinstance(asked, arenascope.Adapter) else asked
        return replace(target, adapter=arenascope.choose_adapter(list(self.found), request))


@dataclass(frozen=True)
class Providers:
    found: tuple[str, ...] = ()
    version: str = ""
    python: str = ""
    failure: Failure | None = None

    @classmethod
    def search(cls, target: Target, cancel: Event) -> "Providers":
        try:
            with OrtClient(target.python, cancel) as client:
                found = tuple(each for each in client.providers if each not in _REMOTE_PROVIDERS)
                return cls(found, client.version, client.python)
        except arenascope.Error as error:
            return cls(failure=describe(error))

    def offered(self, target: Target) -> list[Device]:
        """CUDA is always there, so that a laptop can size a server."""
        wanted = (CUDA, target.provider or CUDA) if self.found else ()
        absent = [name for name in dict.fromkeys(wanted) if name not in self.found]
        return [
            *(Device(name, short_name(name)) for name in self.found),
            *(Device(n, f"{short_name(n)} ({'estimate' if n == CUDA else 'missing'})") for n in absent),
        ]

    def chosen(self, target: Target) -> str | None:
        return target.provider if self.found else None

    def estimates(self, target: Target) -> bool:
        return bool(self.found) and target.provider == CUDA and CUDA not in self.found

    def resolve(self, target: Target) -> Target:
        if target.provider not in self.found:
            name = short_name(target.provider or "")
            way_out = "Choose another, or name a Python that has it in the ONNX Runtime settings."
            raise UnavailableError(f"ONNX Runtime {self.version} has no {name} provider here. {way_out}")
        return target


def _adapter_title(adapter: arenascope.Adapter) -> str:
    """The kind comes first, so that a narrow picker still shows it."""
    lacks = f" (lacks {', '.join(adapter.missing_features)})" if adapter.missing_features else ""
    return f"{adapter.kind.capitalize()}: {adapter.name}{lacks}"
