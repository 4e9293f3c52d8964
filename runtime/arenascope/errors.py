"""The errors that the runtime raises. Each message says what happened and what to do."""

from collections.abc import Mapping
from typing import Literal

Shortage = Literal["weights", "arena", "tensor", "driver", "host"]


class Error(Exception):
    """The base of every error that Arenascope raises."""


class ModelError(Error):
    """The file is no ONNX model, is damaged, or uses something that is not supported.

    `unsupported` is set where the file may well be sound, so that another runtime is worth a try.
    """

    def __init__(self, *args: object, unsupported: bool = False) -> None:
        super().__init__(*args)
        self.unsupported = unsupported


class InputError(Error):
    """The shapes or values given are not ones that the model can take."""


class CancelledError(Error):
    """The caller's cancel event was set. The session stays usable."""


class SessionError(Error):
    """The device or the session failed."""


class AdapterError(SessionError):
    """No usable Vulkan adapter matches the request."""


class DeviceLostError(SessionError):
    """The driver gave up on the device. Only a new session helps."""


class OutOfMemoryError(SessionError):
    """Something does not fit. `shortage` says what, `fitting` names the nearest dimensions that do.

    `make_fit_helps` is set where a plan shows that the same request runs within the limit under `make_fit`.
    """

    def __init__(
        self,
        message: str,
        *,
        shortage: Shortage = "driver",
        needed_bytes: int | None = None,
        limit_bytes: int | None = None,
        fitting: Mapping[str, int] | None = None,
        make_fit_helps: bool = False,
    ) -> None:
        super().__init__(message)
        self.make_fit_helps = make_fit_helps
        self.shortage = shortage
        self.needed_bytes = needed_bytes
        self.limit_bytes = limit_bytes
        self.fitting = fitting


class ShapeError(InputError):
    """An operator refused its operands' shapes. Internal: `Model` rewords it in terms of dimensions.

    `found` and `expected` are the two sizes that disagreed, where there are such.
    """

    def __init__(self, message: str, *, found: int | None = None, expected: int | None = None) -> None:
        super().__init__(message)
        self.found = found
        self.expected = expected


def disagreeing_sizes(error: Error | None) -> tuple[int, ...]:
    """The two sizes that an operator could not reconcile, or nothing."""
    if isinstance(error, ShapeError) and error.found is not None and error.expected is not None:
        return int(error.found), int(error.expected)
    return ()
