"""The settings that a tuning tries.

All turn the memory pattern off. With it, a shape's second run asks for one block that seldom fits a region
that is there, so what the arena holds would depend on which shapes happen to repeat.
"""

from dataclasses import dataclass, replace

from arenascope import format_bytes
from arenascope_app.monitor.runtime import AnyModel, Values
from arenascope_app.monitor.spec import Shapes
from arenascope_app.monitor.target import Target
from arenascope_app.ort.settings import CPU, SHRINKAGE, STRATEGY, Settings, full_name, parse_settings
from arenascope_app.ort.snippets import FilledInput

FIRST_REGION = "initial_chunk_size_bytes"

_MIB = 1 << 20
_LARGEST_FIRST_REGION = 2047 * _MIB  # the setting is a 32-bit number
_ROOM_FOR_GAPS = (1.02, 1.2, 1.4)

_NO_PATTERN = {"enable_mem_pattern": "false"}
_EXACT = {STRATEGY: "kSameAsRequested"}
_SPLIT = {"max_dead_bytes_per_chunk": "4096"}  # by default a request may keep a chunk of twice its size
_SMALL_STEPS = {"max_power_of_two_extend_bytes": str(_MIB)}  # by default a full arena doubles
_LEAN_CONVOLUTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "cudnn_conv_use_max_workspace": "0"}
_SEARCHED = {*_NO_PATTERN, *_EXACT, *_SPLIT, *_SMALL_STEPS, SHRINKAGE, FIRST_REGION}


@dataclass(frozen=True)
class Candidate:
    title: str
    target: Target
    warm_up: tuple[FilledInput, ...] = ()  # the inputs of one run before the traffic
    model: AnyModel | None = None  # another file for the same inputs

    @property
    def settings(self) -> Settings:
        return parse_settings(
            full_name(self.target.provider), self.target.options, optimize=self.target.optimize
        )


def warm_up_at(model: AnyModel, shapes: Shapes, values: Values) -> tuple[FilledInput, ...]:
    """Empty where an input cannot be written as a few lines."""
    filled = [FilledInput.like(*pair) for pair in model.make_inputs(shapes, values=values).items()]
    return tuple(filter(None, filled)) if all(filled) else ()


def _candidate(
    base: Target, title: str, options: dict[str, str], warm_up: tuple[FilledInput, ...] = ()
) -> Candidate:
    kept = {key: value for key, value in base.options if key not in _SEARCHED}
    target = replace(base, options=tuple({**kept, **_NO_PATTERN, **options}.items()))
    return Candidate(f"memory pattern off{title}", target, warm_up)


def scout(base: Target) -> Candidate:
    """It wastes least in chunks, so its peak says what the traffic needs, and which request needs it."""
    return _candidate(base, ", exact regions", _exact(base))


def plain(base: Target) -> Candidate:
    return _candidate(base, "", {})


def one_region(base: Target, need: int, held: int) -> list[Candidate]:
    """Free neighbours merge only within a region, so one of the right size serves any order of requests.

    `need` and `held` are the scout's. Smallest first. Only the CPU provider's arena can be given a first
    size from Python.
    """
    step = _MIB if need > 8 * _MIB else 64 << 10
    guesses = (held, *(int(need * room) for room in _ROOM_FOR_GAPS))
    sizes = sorted({max(-(-guess // step), 1) * step for guess in guesses})
    return [
        _candidate(
            base, f", one region of {format_bytes(size)}", {FIRST_REGION: str(size), **_SPLIT, **_SMALL_STEPS}
        )
        for size in sizes
        if base.provider == CPU and size <= _LARGEST_FIRST_REGION
    ]


def exact_regions(base: Target, warm_up: tuple[FilledInput, ...]) -> list[Candidate]:
    """Without a warm-up or shrinkage, exact regions would pile up as larger requests come."""
    exact = _exact(base)
    found = []
    if warm_up:
        found.append(_candidate(base, ", exact regions, a warm-up", exact, warm_up))
        if base.provider != CPU:
            title = ", exact regions, lean convolutions, a warm-up"
            found.append(_candidate(base, title, exact | _LEAN_CONVOLUTIONS, warm_up))
    return [*found, _candidate(base, ", exact regions, shrinkage", {**exact, SHRINKAGE: "true"})]


def _exact(base: Target) -> dict[str, str]:
    return _EXACT | (_SPLIT if base.provider == CPU else {})
