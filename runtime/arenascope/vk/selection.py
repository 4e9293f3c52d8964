"""Which adapter and which memory to use. Pure functions of what the driver describes."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from arenascope.errors import AdapterError
from arenascope.stats import Adapter, Heap

KINDS = ("discrete", "integrated", "virtual", "other", "software")
"""In order of preference. Heap sizes do not enter: a shared heap is often the larger and the slower."""


@dataclass(frozen=True)
class MemoryType:
    """A way to allocate from a heap. `special` ones (protected, lazy, for debugging) are never used."""

    heap: int
    device_local: bool = False
    host_visible: bool = False
    host_coherent: bool = False
    host_cached: bool = False
    special: bool = False


def choose_adapter(adapters: Sequence[Adapter], request: int | str | None = None) -> Adapter:
    """The adapter that `request` names: an index, a kind or part of a name. By default, the best usable.

    Among several that match, discrete comes before integrated before software, then the larger memory.
    """
    matching = _matching(adapters, request)
    if not matching:
        listing = "; ".join(f"{adapter.index}: {adapter.name} ({adapter.kind})" for adapter in adapters)
        raise AdapterError(f"No adapter matches {request!r}. This machine has: {listing or 'none'}.")
    best = min(matching, key=lambda a: (bool(a.missing_features), KINDS.index(a.kind), -a.memory_bytes))
    if best.missing_features:
        usable = [f"{adapter.index}: {adapter.name}" for adapter in adapters if not adapter.missing_features]
        other = f", or choose another adapter ({'; '.join(usable)})" if usable else ""
        raise AdapterError(
            f"{best.name} lacks {', '.join(best.missing_features)}, which running a model needs. "
            f"Update its driver{other}."
        )
    return best


def _matching(adapters: Sequence[Adapter], request: int | str | None) -> list[Adapter]:
    if request is None:
        return list(adapters)
    if isinstance(request, Integral):
        return [adapter for adapter in adapters if adapter.index == request]
    if not isinstance(request, str):
        return []
    wanted = request.strip().casefold()
    if wanted in KINDS:
        return [adapter for adapter in adapters if adapter.kind == wanted]
    # "4090" is part of a name, but "1" is an index even where a driver's version holds that digit.
    if wanted.isdecimal() and len(wanted) < 3:
        return _matching(adapters, int(wanted))
    return [adapter for adapter in adapters if wanted in adapter.name.casefold()]


def device_memory_types(
    types: Sequence[MemoryType], heaps: Sequence[Heap], *, integrated: bool = False
) -> list[int]:
    """The types for weights and arena, best first, all in the largest heap that is the adapter's own.

    A card's small host-visible window is device-local too, and system memory would falsify the figures.
    An integrated GPU has nothing but system memory, of which its driver may call only a sliver device-local.
    """
    own = [i for i, kind in enumerate(types) if (kind.device_local or integrated) and not kind.special]
    if not own:
        return []
    heap = max((types[i].heap for i in own), key=lambda at: (heaps[at].size_bytes, heaps[at].device_local))
    return sorted((i for i in own if types[i].heap == heap), key=lambda i: types[i].host_visible)


def staging_memory_types(types: Sequence[MemoryType]) -> list[int]:
    """The types for transfers, best first. The host reads uncached memory many times slower."""
    mappable = [i for i, t in enumerate(types) if t.host_visible and t.host_coherent and not t.special]
    return sorted(mappable, key=lambda index: (not types[index].host_cached, types[index].device_local))
