"""When each storage of a segment is alive, and which ones take over a dying operand's bytes."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from arenascope.cancellation import checked
from arenascope.ir.step import Step
from arenascope.ir.symbolic import key_of, replayed
from arenascope.ir.tensor import Kind, Storage, Tensor
from arenascope.planning.repetition import Carry


@dataclass(slots=True)
class Lifetime:
    """From step `first` to step `last`, both included. -1 is before the first step.

    `storages` follow one another in the same bytes, which others may use during the `idle` spans.
    """

    storages: list[Storage]
    first: int
    last: int
    idle: tuple[tuple[int, int], ...] = ()

    @property
    def nbytes(self) -> int:
        """In the device's arena."""
        first = self.storages[0]
        return 0 if first.on_host or first.kind is Kind.CACHE else first.nbytes


def find_lifetimes(
    steps: Sequence[Step], present: Iterable[Storage], kept: Collection[Storage], *, in_place: bool
) -> list[Lifetime]:
    """`present` storages hold data before the first step, and `kept` ones must after the last."""
    last = {t.storage: at for at, step in enumerate(checked(steps)) for t in step.reads + step.writes}
    last.update(dict.fromkeys(kept, len(steps)))
    lifetimes = [Lifetime([storage], -1, last.get(storage, -1)) for storage in checked(present)]
    owner = {lifetime.storages[0]: lifetime for lifetime in checked(lifetimes)}
    states = _States([step for step in steps if type(step) is Carry])
    for at, step in enumerate(checked(steps)):
        for position, tensor in enumerate(step.writes):
            storage = tensor.storage
            if storage in owner:
                continue
            if type(step) is Carry:
                donor = step.state if step.state in owner else None
            else:
                donor = _donor(step, at, last) if in_place and position == 0 else None
                donor = donor if donor in owner and states.may_pass(donor, storage) else None
            if donor is None:
                lifetimes.append(lifetime := Lifetime([], at, at))
            elif (lifetime := owner[donor]).last < at - 1:
                lifetime.idle += ((lifetime.last + 1, at - 1),)
            owner[storage] = lifetime
            lifetime.storages.append(storage)
            lifetime.last = last[storage]
    return lifetimes


class _States:
    """The bytes of a repeated trip's state pass from result to result, but must be free for its carry."""

    def __init__(self, carries: Sequence[Carry]) -> None:
        self._carry_into = {carry.state: carry for carry in carries}
        self._carries_from = Counter(carry.reads[0].storage for carry in carries)

    def may_pass(self, donor: Storage, heir: Storage) -> bool:
        if (carry := self._carry_into.get(donor)) is None:
            return True
        source = carry.reads[0]
        if self._carries_from[heir] > (source.storage is heir and source.is_whole):
            return False
        self._carry_into[heir] = carry
        return True


def _donor(step: Step, at: int, last: dict[Storage, int]) -> Storage | None:
    """An operand that dies at this step and whose every element is read only to make the one in its place."""
    out, offered = step.writes[0], step.overwritable
    for operand in offered:
        storage = operand.storage
        if (
            storage.weight is None
            and storage.on_host == out.storage.on_host
            and last[storage] == at
            and storage.nbytes == out.storage.nbytes == out.nbytes
        ):
            views = [view for view in offered if view.storage is storage]
            uses = sum(view.storage is storage for view in step.reads + step.writes)
            if uses == len(views) and all(
                v.dtype.bits == out.dtype.bits and v.same_elements(out) for v in views
            ):
                return storage
    return None


def live_peak(lifetimes: Iterable[Lifetime], steps: int) -> int:
    """The most bytes alive at once: no placement can need less."""
    # A trace would otherwise guard the peak's place, which is no matter.
    peak: int = replayed(max, live_bytes(lifetimes, steps))
    return peak


def spent_at_peak(steps: Sequence[Step], lifetimes: Sequence[Lifetime], kept: Collection[Storage]) -> int:
    """The bytes at the peak that nothing will read again, but that share a storage with some that it will."""
    live = live_bytes(lifetimes, len(steps))
    peak = int(replayed(_first_highest, live)) - 1
    wanted: dict[Storage, list[Tensor]] = {
        storage: []
        for x in checked(lifetimes)
        if x.first < peak <= x.last and x.nbytes
        for storage in x.storages
        if storage not in kept
    }
    for step in checked(steps[max(peak, 0) :]):
        for view in step.reads:
            if view.storage in wanted:
                wanted[view.storage].append(view)
    return sum(_unread_bytes(storage, views) for storage, views in checked(wanted.items()) if views)


def _first_highest(numbers: list[int]) -> int:
    return numbers.index(max(numbers))


def _unread_bytes(storage: Storage, views: Sequence[Tensor]) -> int:
    distinct = {key_of(view.offset, *view.shape, *view.strides): view for view in views}
    return max(storage.nbytes - sum(view.unbroadcast().nbytes for view in distinct.values()), 0)


def live_bytes(lifetimes: Iterable[Lifetime], steps: int) -> list[int]:
    """From before the first step to after the last."""
    changes = [0] * (steps + 3)
    for lifetime in checked(lifetimes):
        changes[lifetime.first + 1] += lifetime.nbytes
        changes[lifetime.last + 2] -= lifetime.nbytes
        for first, last in lifetime.idle:
            changes[first + 1] -= lifetime.nbytes
            changes[last + 2] += lifetime.nbytes
    return list(accumulate(changes))
