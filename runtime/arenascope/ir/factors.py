"""Which numbers an optimization may multiply together, or apply at another point of a computation."""

_MODERATE = 2.0**16


def is_moderate(factor: float) -> bool:
    """Applied earlier or later, any other factor would move the point where ordinary values overflow."""
    return 1 / _MODERATE <= abs(factor) <= _MODERATE


def joint_factor(first: float, second: float) -> float | None:
    """One factor that does what these two do in turn, if there is one."""
    return first * second if 1 in (first, second) or (is_moderate(first) and is_moderate(second)) else None
