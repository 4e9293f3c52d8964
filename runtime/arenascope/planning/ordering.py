"""Another order for a segment's steps, which often has a lower peak than the file's."""

from collections import Counter
from collections.abc import Collection, Sequence

from arenascope.cancellation import check_cancelled, checked, checked_sort
from arenascope.ir.step import Step
from arenascope.ir.tensor import Kind, Storage


def thrifty_order(steps: Sequence[Step], kept: Collection[Storage]) -> list[Step]:
    """Runs a step only when a result needs it, or as soon as it frees more than it takes."""
    needs = _dependencies(steps)
    followers: list[list[int]] = [[] for _ in checked(steps)]
    for at, earlier in enumerate(checked(needs)):
        for other in earlier:
            followers[other].append(at)
    touched = [
        {t.storage for t in step.reads + step.writes if t.storage.weight is None} for step in checked(steps)
    ]
    uses_left = Counter(storage for storages in checked(touched) for storage in storages)
    waiting = [len(earlier) for earlier in checked(needs)]
    unborn = {t.storage for step in checked(steps) for t in step.writes if t.storage.kind is not Kind.CACHE}
    order: dict[int, None] = {}

    def frees_memory(at: int) -> bool:
        freed = sum(s.nbytes for s in touched[at] if uses_left[s] == 1 and s not in kept)
        return freed > sum(s.nbytes for s in touched[at] if s in unborn)

    for wanted in _on_demand(steps, needs, followers):
        pending = [wanted]
        while pending:
            check_cancelled()
            at = pending.pop()
            if at in order:
                continue
            order[at] = None
            unborn -= touched[at]
            for storage in touched[at]:
                uses_left[storage] -= 1
            for follower in checked(followers[at]):
                waiting[follower] -= 1
                if not waiting[follower] and frees_memory(follower):
                    pending.append(follower)
    return [steps[at] for at in checked(order)]


def _dependencies(steps: Sequence[Step]) -> list[tuple[int, ...]]:
    writer: dict[Storage, int] = {}
    readers: dict[Storage, list[int]] = {}
    needs = []
    for at, step in enumerate(checked(steps)):
        earlier = {writer[t.storage] for t in step.reads + step.writes if t.storage in writer}
        for tensor in step.writes:
            earlier.update(readers.pop(tensor.storage, ()))
            writer[tensor.storage] = at
        for tensor in step.reads:
            readers.setdefault(tensor.storage, []).append(at)
        needs.append(tuple(earlier))
    return needs


def _on_demand(steps: Sequence[Step], needs: list[tuple[int, ...]], followers: list[list[int]]) -> list[int]:
    """Depth first from the results. Of two operands, the one with the higher passing need is made first."""
    made = [step.writes[0].storage for step in checked(steps)]
    result = [0 if storage.kind is Kind.CACHE else storage.nbytes for storage in made]
    peak = result.copy()

    def by_passing_need(group: Collection[int]) -> list[int]:
        return checked_sort(group, lambda at: (result[at] - peak[at], at)) if len(group) > 1 else [*group]

    operands = []
    for at, earlier in enumerate(checked(needs)):
        operands.append(by_passing_need(earlier))
        held = 0
        for other in operands[at]:
            peak[at] = max(peak[at], held + peak[other])
            held += result[other]
        peak[at] = max(peak[at], held + result[at])

    order: list[int] = []
    seen = set()
    ends = [at for at, later in enumerate(checked(followers)) if not later]
    stack = [(at, False) for at in reversed(by_passing_need(ends))]
    while stack:
        check_cancelled()
        at, ready = stack.pop()
        if ready:
            order.append(at)
        elif at not in seen:
            seen.add(at)
            stack.append((at, True))
            stack += [(other, False) for other in reversed(operands[at])]
    return order
