"""ONNX Runtime's settings: from `KEY=VALUE` under its own names, to the place in its API where each goes."""

import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from arenascope import InputError

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
SHRINKAGE = "memory.enable_memory_arena_shrinkage"
STRATEGY = "arena_extend_strategy"
ENV_ALLOCATORS = "session.use_env_allocators"

Options = Mapping[str, str] | Iterable[tuple[str, str]]

_SUFFIX = "ExecutionProvider"
_SPELLINGS = {
    **{
        name.lower(): name
        for name in ("CPU", "CUDA", "Tensorrt", "WebGpu", "Dml", "ROCM", "MIGraphX", "CoreML")
    },
    "openvino": "OpenVINO",
    "directml": "Dml",
    "trt": "Tensorrt",
}
_SWITCHES = {"true": True, "1": True, "on": True, "false": False, "0": False, "off": False}
_FLAGS = ("enable_mem_pattern", "enable_cpu_mem_arena")
_COUNTS = ("intra_op_num_threads", "inter_op_num_threads")
CHOICES = {
    "graph_optimization_level": {
        "ORT_DISABLE_ALL": 0,
        "ORT_ENABLE_BASIC": 1,
        "ORT_ENABLE_EXTENDED": 2,
        "ORT_ENABLE_ALL": 99,
    },
    "execution_mode": {"ORT_SEQUENTIAL": 0, "ORT_PARALLEL": 1},
    STRATEGY: {"kNextPowerOfTwo": 0, "kSameAsRequested": 1},
}
_ARENA_SIZES = {  # each with the most that ONNX Runtime's field holds
    "max_mem": 2**63 - 1,
    "initial_chunk_size_bytes": 2**31 - 1,
    "max_dead_bytes_per_chunk": 2**31 - 1,
    "initial_growth_chunk_size_bytes": 2**31 - 1,
    "max_power_of_two_extend_bytes": 2**63 - 1,
}
_CONFIG_PREFIXES = ("session.", "optimization.", "mlas.", "ep.")
_MOST_THREADS = 1024
_TIMEOUT = "timeout_seconds"


@dataclass(frozen=True)
class Settings:
    """What is left out has ONNX Runtime's default."""

    provider: str = CPU
    session: dict[str, int] = field(default_factory=dict)  # attributes of SessionOptions
    config: dict[str, str] = field(default_factory=dict)  # its configuration entries
    arena: dict[str, int] = field(default_factory=dict)  # OrtArenaCfg of a CPU allocator that is registered
    shares_arena: bool = False  # with the child's other sessions
    provider_options: dict[str, str] = field(default_factory=dict)
    run: dict[str, str] = field(default_factory=dict)  # configuration entries of RunOptions
    timeout_seconds: int = 600  # ours: the longest that loading or one run may take

    @property
    def arena_device(self) -> str:
        """The provider's arena, as shrinkage names it."""
        return "cpu:0" if self.provider == CPU else f"gpu:{self.provider_options.get('device_id', 0)}"


def short_name(provider: str) -> str:
    """`CUDA` for `CUDAExecutionProvider`."""
    return provider.removesuffix(_SUFFIX)


def full_name(provider: str | None) -> str:
    """Of a provider that is given as `cuda`, `CUDA` or in full. With no name, the CPU's."""
    short = re.sub(f"{_SUFFIX}$", "", provider or CPU, flags=re.IGNORECASE)
    return _SPELLINGS.get(short.lower(), short) + _SUFFIX


def find_provider(name: str | None, available: Sequence[str]) -> str | None:
    return next((each for each in available if each.lower() == full_name(name).lower()), None)


def parse_option(text: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in text.partition("="))
    if not key or not value:
        raise InputError(f"Write KEY=VALUE, such as enable_mem_pattern=false, not {reprlib.repr(text)}.")
    return key, value


def parse_settings(provider: str = CPU, options: Options = (), *, optimize: bool = True) -> Settings:
    """`provider` is a full name. Raises InputError."""
    given = dict(options)
    timeout = _whole(_TIMEOUT, given.pop(_TIMEOUT, str(Settings.timeout_seconds)), 10**6, least=1)
    settings = Settings(provider, timeout_seconds=timeout)
    if not optimize:
        settings.session["graph_optimization_level"] = 0
    shrinkage = given.pop(SHRINKAGE, "")
    for key, value in given.items():
        _place(settings, key, value)
    if _SWITCHES.get(shrinkage.lower(), bool(shrinkage)):
        settings.run[SHRINKAGE] = shrinkage if ":" in shrinkage else _shrunk_arena(settings, shrinkage)
    if settings.arena:
        if not settings.session.get("enable_cpu_mem_arena", True):
            raise InputError(
                f"{next(iter(settings.arena))} sets up the arena, which enable_cpu_mem_arena turns off."
            )
        settings.config[ENV_ALLOCATORS] = "1"  # a session's own CPU arena cannot be configured
    return settings


def _place(settings: Settings, key: str, value: str) -> None:
    if key in _FLAGS:
        if value.lower() not in _SWITCHES:
            raise InputError(f"{key} is true or false, not {value!r}.")
        settings.session[key] = _SWITCHES[value.lower()]
    elif key in _COUNTS:
        settings.session[key] = _whole(key, value, _MOST_THREADS)
    elif key == STRATEGY:
        if settings.provider == CPU:
            settings.arena[key] = CHOICES[key][_choice(key, value)]
        else:
            settings.provider_options[key] = _choice(key, value)
    elif key in CHOICES:
        settings.session[key] = CHOICES[key][_choice(key, value)]
    elif key.startswith(_CONFIG_PREFIXES):
        settings.config[key] = value
    elif settings.provider != CPU:
        settings.provider_options[key] = value
    elif key in _ARENA_SIZES:
        settings.arena[key] = _whole(key, value, _ARENA_SIZES[key])
    else:
        known = (*_FLAGS, *_COUNTS, *CHOICES, *_ARENA_SIZES, SHRINKAGE, _TIMEOUT)
        close = get_close_matches(key, known, 1)
        advice = (
            f"Did you mean {close[0]}?" if close else f"It has {', '.join(known)}, and session.* entries."
        )
        raise InputError(f"The CPU provider has no option {key!r}. {advice}")


def _shrunk_arena(settings: Settings, value: str) -> str:
    if value.lower() not in _SWITCHES:
        raise InputError(f"{SHRINKAGE} is true, false or a device such as cpu:0, not {value!r}.")
    return settings.arena_device


def _whole(key: str, value: str, most: int, least: int = 0) -> int:
    if not (value.isdecimal() and len(value) < 20 and least <= int(value) <= most):
        raise InputError(f"{key} is a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def _choice(key: str, value: str) -> str:
    for name, number in CHOICES[key].items():
        short = name.lower().removeprefix("ort_").removeprefix("enable_")
        if value.lower() in (name.lower(), short, str(number)):
            return name
    raise InputError(f"{key} is one of {', '.join(CHOICES[key])}, not {value!r}.")
