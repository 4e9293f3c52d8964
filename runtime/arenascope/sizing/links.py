"""Dimensions that are one and the same, although the file gives them names of their own."""

import re
from collections.abc import Collection, Mapping

from arenascope.inputs.resolver import Case
from arenascope.inputs.signature import Signature
from arenascope.sizing.sizer import Sizer

# As exporters number them: unk__12, DynamicDimension.0, s77, x_dim0, input_dynamic_axes_1.
_PLACEHOLDER = re.compile(r"\d_*$")


def linked_to(sizer: Sizer, case: Case, name: str, varied: Collection[str]) -> list[str]:
    """The other dimensions that must equal `name`, or that meet it in a broadcast."""
    signature, defaults = case.binding.signature, sizer.resolver.defaults().sizes
    if name not in defaults:
        return []
    fixed = {label for each in case.given.arrays for label in signature.inputs[each].axes or ()}
    alike = [
        other
        for other in signature.free
        if other not in varied and other not in fixed and _may_be_one(signature, defaults, name, other)
    ]
    if not alike:
        return []
    same_axis = [other for other in alike if _axes(signature, name) & _axes(signature, other)]
    # Above 1, which would broadcast against anything.
    resting, moved = (max(defaults[name], 1) * times for times in (2, 3))

    def takes(moving: Collection[str], others: Collection[str]) -> bool:
        sizes = {**defaults, **dict.fromkeys((name, *others), resting), **dict.fromkeys(moving, moved)}
        return sizer.accepts(case, sizes)

    pool = next((group for group in (alike, same_axis) if takes((), group)), [])
    group = next((group for group in ([], same_axis, pool) if takes((name, *group), pool)), [])
    for other in group:
        if takes((name, *(fewer := [each for each in group if each != other])), pool):
            group = fewer
    # A dimension with a name of its own meaning may be 1 on purpose.
    return [
        other
        for other in group
        if _is_nameless(name, other)
        or case.binding.dimensions[other] != 1
        or not takes((name, *(each for each in group if each != other)), ())
    ]


def _may_be_one(signature: Signature, defaults: Mapping[str, int], name: str, other: str) -> bool:
    shared_axes = _axes(signature, name) & _axes(signature, other)
    equal = defaults.get(other) == defaults[name] or (defaults.get(other) == 1 and bool(shared_axes))
    return equal and (_is_nameless(name, other) or 0 in shared_axes)


def _is_nameless(name: str, other: str) -> bool:
    """Whether nothing in their names says that the two are different things."""
    return any(map(_PLACEHOLDER.search, (name, other))) or all(
        "batch" in each.lower() for each in (name, other)
    )


def _axes(signature: Signature, dimension: str) -> set[int]:
    return {axis for _, axis in signature.places(dimension)}
