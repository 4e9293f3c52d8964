"""Which ONNX Runtime a prediction is for, and what its settings mean for the arena."""

from dataclasses import dataclass, replace
from typing import Any

from arenascope_app.ort.settings import CHOICES, CPU, CUDA, SHRINKAGE, STRATEGY, Settings, short_name
from arenascope_app.prediction.arena import ArenaRules
from arenascope_app.prediction.errors import UnpredictableError

_RULES = {
    "initial_chunk_size_bytes": "first_region_bytes",
    "initial_growth_chunk_size_bytes": "regrowth_bytes",
    "max_power_of_two_extend_bytes": "longest_step_bytes",
    "max_dead_bytes_per_chunk": "most_waste_bytes",
    "max_mem": "limit_bytes",
}
# Each of these takes memory in a way that depends on timing, or on what the card has free.
_UNMODELLED = ("enable_cuda_graph", "tunable_op_tuning_enable", "gpu_external_alloc")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """As `--provider`, `--python`, `--option` and `--no-optimize` give them."""

    provider: str | None = None
    python: str | None = None
    options: tuple[tuple[str, str], ...] = ()
    optimize: bool = True
    estimate: bool = False  # for CUDA: leave a GPU that is at hand alone, and answer as without one


def arena_rules(settings: Settings) -> ArenaRules:
    """Settings that are not named here act on the small runs, and so are in the calibration already."""
    if settings.provider not in (CPU, CUDA):
        raise UnpredictableError(
            f"the {short_name(settings.provider)} provider does not show its allocations"
        )
    if settings.provider == CPU and not settings.session.get("enable_cpu_mem_arena", True):
        raise UnpredictableError("with the arena off, it is the system's allocator that decides")
    if settings.session.get("execution_mode") == CHOICES["execution_mode"]["ORT_PARALLEL"]:
        raise UnpredictableError("in parallel execution, the order of allocations changes from run to run")
    given = settings.provider_options
    if key := next((key for key in _UNMODELLED if given.get(key, "0").lower() not in ("0", "false")), None):
        raise UnpredictableError(f"{key} is not modelled")
    rules = ArenaRules(
        exact_growth=bool(settings.arena.get(STRATEGY)) or given.get(STRATEGY) == "kSameAsRequested",
        limit_bytes=int(limit) if (limit := given.get("gpu_mem_limit", "")).isdecimal() else None,
        shrinks=settings.arena_device in settings.run.get(SHRINKAGE, "").split(";"),
    )
    sizes: dict[str, Any] = {
        rule: settings.arena[key] for key, rule in _RULES.items() if key in settings.arena
    }
    if sizes.get("limit_bytes") == 0:  # which stands for none
        del sizes["limit_bytes"]
    if 0 in (sizes.get("first_region_bytes"), sizes.get("regrowth_bytes"), sizes.get("longest_step_bytes")):
        raise UnpredictableError("an arena that grows in steps of 0 bytes is not modelled")
    return replace(rules, **sizes)
