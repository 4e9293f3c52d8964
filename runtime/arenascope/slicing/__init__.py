"""Cuts stretches of a graph into slices that give the same results in less memory."""

from arenascope.slicing.ground import Crossing, Ground, Side
from arenascope.slicing.stretch import Cut, Division, Range, Slicing, Stretch
from arenascope.slicing.trail import stretch_of

__all__ = ["Crossing", "Cut", "Division", "Ground", "Range", "Side", "Slicing", "Stretch", "stretch_of"]
