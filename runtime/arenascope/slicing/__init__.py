"""Cuts stretches of a graph into slices that give the same results in less memory.

`trail` works back from one axis of a value: a node joins if all its readers want the same cut and it can give
that. `choice` finds the quickest path of such stretches by a rough model of time. A stretch becomes one node,
whose body is lowered once and recorded for each slice. Moving weights allocates anew, so they are streamed
only where slices alone would not do, or would take twice as long.
"""

from arenascope.slicing.choice import Choice, Part, Terms, choose
from arenascope.slicing.ground import Ground, Side
from arenascope.slicing.load import Effort, Load, Stay
from arenascope.slicing.options import Options
from arenascope.slicing.rewrite import SLICES, TRANSFER, Body, Result, Rewriter
from arenascope.slicing.stretch import Cut, Division, Slicing, Stretch
from arenascope.slicing.trail import stretch_like

__all__ = [
    "SLICES",
    "TRANSFER",
    "Body",
    "Choice",
    "Cut",
    "Division",
    "Effort",
    "Ground",
    "Load",
    "Options",
    "Part",
    "Result",
    "Rewriter",
    "Side",
    "Slicing",
    "Stay",
    "Stretch",
    "Terms",
    "choose",
    "stretch_like",
]
