"""What can go wrong with the child, and which error each of ONNX Runtime's messages stands for."""

import re

import arenascope
from arenascope_app.ort.settings import CPU, short_name

_NO_MEMORY = re.compile(
    r"Failed to allocate|Available memory of \d+ is smaller|bad.alloc|out of (device )?memory"
    r"|ALLOC_FAILED|MemoryError",
    re.IGNORECASE,
)
_DEVICE_FAULT = re.compile(r"CUDA failure|CUDA error|device (is |was )?lost|DXGI_ERROR", re.IGNORECASE)
_NO_PROVIDER = re.compile(
    r"EP_FAIL|did not start|finds no device|Failed to load (shared )?library|LoadLibrary failed"
)
_SOURCE_PLACE = re.compile(
    r"\S+\.(?:cc|h|cu):\d+ (?:[^()]*?::[^()]*\([^()]*\)(?: const)?(?: \[with [^\]]*\])?|\S+) "
)
_STATUS = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+ \S+ \[E:onnxruntime:\w*, |\x1b\[[\d;]*m")


class UnavailableError(arenascope.Error):
    """The interpreter, ONNX Runtime in it, or the provider is missing or does not start."""


class ChildLostError(arenascope.SessionError):
    """The child crashed or hung, and is gone. Only a new one helps."""


def refusal_to_open(message: str, logged: str, provider: str, subject: str) -> arenascope.Error:
    """`logged` has the cause where the Python bindings gave up on a provider without raising."""
    if _NO_MEMORY.search(message):
        return arenascope.OutOfMemoryError(
            f"Out of memory: ONNX Runtime says: {_plain(message)}", shortage="weights"
        )
    if _NO_PROVIDER.search(message) or _DEVICE_FAULT.search(message):
        cause = _plain(logged if logged and "did not start" in message else message)
        return UnavailableError(f"The {short_name(provider)} provider does not start: {cause}")
    if "provider option" in message:
        return arenascope.InputError(
            f"The {short_name(provider)} provider refuses an option: {_plain(message)}"
        )
    return arenascope.ModelError(f"ONNX Runtime cannot open {subject}: {_plain(message)}")


def refusal_to_run(message: str, provider: str) -> arenascope.Error:
    if _NO_MEMORY.search(message):
        words = f"Out of memory: ONNX Runtime says: {_plain(message)}"
        return arenascope.OutOfMemoryError(words, shortage="host" if provider == CPU else "driver")
    if _DEVICE_FAULT.search(message):
        return ChildLostError(f"ONNX Runtime's device failed: {_plain(message)}")
    return arenascope.InputError(f"ONNX Runtime refuses these inputs: {_plain(message)}")


def _plain(message: str) -> str:
    """Without status codes, and places in ONNX Runtime's source."""
    return " ".join(_SOURCE_PLACE.sub("", _STATUS.sub("", message[:4000])).split()).rstrip(".") + "."
