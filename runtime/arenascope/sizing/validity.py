"""Which sizes of one dimension a model takes, found by trying them."""

from collections.abc import Callable

from arenascope.units import ceil_div

IsValid = Callable[[int], bool]

_STEPS = (1, 2, 3, 4, 5, 8, 16, 32, 64, 128, 256, 512, 1024)
_MAX_DIVISOR = 1024

# The sizes that confirm a step, each as (times the valid size, plus so many steps). A network that rounds as
# it halves also takes a run of sizes just above or below each multiple, so the best proof looks at both
# sides. The others serve near a limit.
_CONFIRMATIONS = (
    ((1, 1), (1, 2), (1, 5), (2, -1)),
    ((1, 1), (1, 2), (1, 5)),
    ((1, -1), (1, -2), (1, -5)),
    ((1, 1),),
    ((1, -1),),
)


def find_step(is_valid: IsValid, good: int) -> int | None:
    """The smallest stride from the valid size `good` that keeps to valid sizes. None if there is no other."""
    divisors = [divisor for divisor in range(1, min(good, _MAX_DIVISOR) + 1) if good % divisor == 0]
    steps = sorted({*_STEPS, *divisors, *([good] if good else [])})
    for confirmations in _CONFIRMATIONS:
        for step in steps:
            sizes = [times * good + count * step for times, count in confirmations]
            # Size 1 broadcasts against any size, so it proves no step unless it is the neighbour.
            if min(sizes) > (step > 1) and all(is_valid(size) for size in sizes):
                return step
    return None


def last_valid(is_valid: IsValid, good: int, bad: int, step: int) -> int:
    """The valid size furthest from `good` on the way to `bad`, in strides of `step`."""
    stride = step if bad > good else -step
    low, high = 0, ceil_div(abs(bad - good), step)
    reach = 1
    while high - low > 1:
        # Limits are usually near and `bad` may be astronomic, so the search widens from `good`.
        middle = min(low + reach, (low + high) // 2)
        if is_valid(good + middle * stride):
            low, reach = middle, reach * 8
        else:
            high = middle
    return good + low * stride
