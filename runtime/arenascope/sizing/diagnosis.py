"""Says in terms of dimensions why a model refuses some sizes, by trying others."""

from collections.abc import Callable, Mapping

from arenascope.inputs.signature import sizes_text
from arenascope.sizing.validity import IsValid, find_step, last_valid
from arenascope.units import round_up

Accepts = Callable[[Mapping[str, int]], bool]
Period = Callable[[str, Mapping[str, int]], int]

_RULES_STATED = 3
_MAX_WINDOW = 256  # a longer cycle is not planned size by size


def broken_rules(
    accepts: Accepts, refused: Mapping[str, int], defaults: Mapping[str, int], period: Period
) -> list[str]:
    """Such as "height must be a multiple of 32". Empty where no dimension can be blamed."""
    if refused == defaults or refused.keys() != defaults.keys() or not accepts(defaults):
        return []
    culprits, nearest = _blame(accepts, refused, defaults)
    return [
        _rule(accepts, name, refused[name], nearest, defaults, period(name, nearest))
        for name in culprits[:_RULES_STATED]
    ]


def _blame(
    accepts: Accepts, refused: Mapping[str, int], defaults: Mapping[str, int]
) -> tuple[list[str], dict[str, int]]:
    """The dimensions at fault, and valid sizes that differ from the refused ones only in those."""
    changed = [name for name in refused if refused[name] != defaults[name]]
    # Where going back in any of several would do, the one that moved furthest is the likeliest cause.
    for name in sorted(changed, key=lambda name: -abs(refused[name] - defaults[name])):
        if accepts(nearest := {**refused, name: defaults[name]}):
            return [name], nearest
    culprits, nearest = [], dict(defaults)
    for name in changed:
        if accepts({**nearest, name: refused[name]}):
            nearest[name] = refused[name]
        else:
            culprits.append(name)
    return culprits, nearest


def _rule(
    accepts: Accepts, name: str, bad: int, nearest: dict[str, int], defaults: Mapping[str, int], period: int
) -> str:
    def is_valid(size: int) -> bool:
        return accepts({**nearest, name: size})

    good = nearest[name]
    step = find_step(is_valid, good)
    if step is None:
        twins = [other for other, size in nearest.items() if size == good and other != name]
        if twins and accepts({**nearest, **dict.fromkeys((name, *twins), bad)}):
            return f"{name} must equal {' and '.join(twins)}, which is {good}"
        return f"{name} must be {good}"

    if period > step and (rule := _windows_text(is_valid, good, bad, period)):
        return f"{name} must be {rule}"
    below = bad - (bad - good) % step
    if neighbours := [size for size in (below, below + step) if below != bad and size > 0 and is_valid(size)]:
        examples = " or ".join(map(str, neighbours))
        return f"{name} must be {_steps_text(is_valid, good, step)}, such as {examples}"

    limit = last_valid(is_valid, good, bad, step)
    onward = 1 if bad > good else -1
    for _ in range(step - 1):  # the sizes next to a step may be valid too
        if limit + onward < 0 or not is_valid(limit + onward):
            break
        limit += onward
    beyond = max(limit + onward * step, 0)
    others = {other: size for other, size in nearest.items() if size != defaults[other]}
    shared = others and (accepts({**defaults, name: beyond}) or not accepts({**defaults, name: limit}))
    bound = f"can be at most {limit}" if bad > good else f"must be at least {limit}"
    return f"{name} {bound}" + (f" with {sizes_text(others)}" if shared else "")


def _steps_text(is_valid: IsValid, good: int, step: int) -> str:
    if good % step:
        return f"{good % step} more than a multiple of {step}"
    sides = [side for side, size in (("below", good - 1), ("above", good + 1)) if size > 1 and is_valid(size)]
    return f"a multiple of {step}" + (f" (or just {' or '.join(sides)} one)" if sides else "")


def _windows_text(is_valid: IsValid, good: int, bad: int, period: int) -> str | None:
    """Where a model takes runs of sizes in each cycle. None unless `bad` lies in a gap between them."""
    if period > _MAX_WINDOW or not is_valid(bad + (good - bad) % period):
        return None
    above = next(filter(is_valid, range(bad + 1, bad + period)))
    below = next(filter(is_valid, range(bad - 1, max(bad - period, 1), -1)), None)
    if below is None:
        return None
    last = next(size for size in range(above, above + period) if not is_valid(size + 1))
    multiple = round_up(above, period)
    if above < last and multiple <= last and last - period == below:
        rule = f"from {multiple - above} below to {last - multiple} above a multiple of {period}"
    else:
        rule = f"one of the sizes that the model takes, which repeat every {period}"
    return f"{rule}, such as {below} or {above}"
