"""How the views write dimensions, shares and the parts of the arena."""

from collections.abc import Mapping

PARTS = {
    "input": ("Inputs", "The model's inputs, from their upload to their last reader."),
    "output": ("Outputs", "The model's outputs, from the step that writes them to the read-back."),
    "intermediate": ("Intermediates", "Results that one step writes and a later one reads."),
    "scratch": ("Scratch", "Working memory that a kernel needs for one step."),
    "cache": ("Cache", "The state that stays on the device from run to run, such as keys and values."),
    "gaps": ("Gaps", "Room that the run needs at other steps, or that lies between tensors."),
    "idle": ("Idle", "Capacity that the arena has beyond this run's need."),
}
"""Each part of the arena, by its theme colour: its name and what it counts."""


def dimensions_text(dimensions: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in dimensions.items())


def share_text(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def short_name(name: str) -> str:
    """For a label with little room. PyTorch ends nearly every tensor's name in the same way."""
    return " ".join(name.split()).removesuffix("_output_0")


def brief(count: int) -> str:
    """A size for a tick: exact up to a million, and from there three digits, as in `537M`."""
    if count < 1_000_000:
        return f"{count:,}"
    power = min(4, (len(str(count)) - 1) // 3)
    scaled = count / 1000**power
    return f"{scaled:.0f}{'MGT'[power - 2]}" if scaled >= 100 else f"{scaled:.3g}{'MGT'[power - 2]}"
