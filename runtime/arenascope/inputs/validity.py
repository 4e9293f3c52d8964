"""Which sizes of one dimension a model takes, found by trying them."""

from collections.abc import Callable

from arenascope.errors import Error, ShapeError

IsValid = Callable[[int], bool]

_STEPS = (1, 2, 3, 4, 5, 8, 16, 32, 64, 128, 256, 512, 1024)
_MAX_DIVISOR = 1024
_CONFIRMATIONS = (1, 2, 5)


def disagreeing_sizes(error: Error | None) -> tuple[int, ...]:
    """The two sizes that an operator could not reconcile, or nothing."""
    if isinstance(error, ShapeError) and error.found is not None and error.expected is not None:
        return int(error.found), int(error.expected)
    return ()


def find_step(is_valid: IsValid, good: int) -> int | None:
    """The smallest stride from the valid size `good` that keeps to valid sizes. None if there is no other."""
    divisors = [divisor for divisor in range(1, min(good, _MAX_DIVISOR) + 1) if good % divisor == 0]
    steps = sorted({*_STEPS, *divisors, *([good] if good else [])})
    # Upwards first: networks that round up as they halve also take the few sizes just below a multiple.
    for multiples in (_CONFIRMATIONS, tuple(-count for count in _CONFIRMATIONS), (1,), (-1,)):
        for step in steps:
            sizes = [good + count * step for count in multiples]
            # Size 1 broadcasts against any size, so it proves no step unless it is the neighbour.
            if min(sizes) > (step > 1) and all(is_valid(size) for size in sizes):
                return step
    return None


def last_valid(is_valid: IsValid, good: int, bad: int, step: int) -> int:
    """The valid size furthest from `good` on the way to `bad`, in strides of `step`."""
    stride = step if bad > good else -step
    low, high = 0, -(-abs(bad - good) // step)
    reach = 1
    while high - low > 1:
        # Limits are usually near and `bad` may be astronomic, so the search widens from `good`.
        middle = min(low + reach, (low + high) // 2)
        if is_valid(good + middle * stride):
            low, reach = middle, reach * 8
        else:
            high = middle
    return good + low * stride
