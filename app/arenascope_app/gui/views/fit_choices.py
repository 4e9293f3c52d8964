"""What the Fit tab offers to grow, and to keep free."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from arenascope import format_bytes
from arenascope_app.analysis.budget import Headroom
from arenascope_app.analysis.space import CONTEXT
from arenascope_app.monitor.runtime import AnyModel, stages_of

HEADROOMS: dict[Headroom, str] = {
    0: "no headroom",
    **{Fraction(percent, 100): f"{percent}% headroom" for percent in (5, 10, 20)},
    **{mib << 20: f"{format_bytes(mib << 20)} headroom" for mib in (256, 512, 1024)},
}


class Picture(NamedTuple):
    """Two dimensions that grow together. Without a `ratio` they keep that of the next run."""

    names: tuple[str, str]
    ratio: tuple[int, int] | None


def growth_choices(model: AnyModel, shapes: Mapping[str, int]) -> dict[str | Picture, str]:
    names = [CONTEXT, *shapes] if stages_of(model) and "prompt" in shapes else shapes
    choices: dict[str | Picture, str] = {name: name for name in names}
    if sides := next(_image_sides(model, shapes), None):
        choices[Picture(sides, (1, 1))] = "square image"
        choices[Picture(sides, (16, 9))] = "16:9 image"
        choices[Picture(sides, None)] = "image like the next run's"
    return choices


def _image_sides(model: AnyModel, shapes: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    """The width and height of each input that looks like a batch of images."""
    for each in model.inputs:
        if len(axes := each.shape or ()) == 4:
            height, width = axes[1:3] if axes[3] in (1, 3, 4) else axes[2:]
            if height != width and height in shapes and width in shapes:
                yield str(width), str(height)
