"""Follows an axis through a graph, by the lanes that its operators declare."""

from arenascope.axes.course import Course, MixingError, Passage, Place, follow
from arenascope.axes.survey import Survey, UnknownSizesError, Values, trace, trace_node

__all__ = [
    "Course",
    "MixingError",
    "Passage",
    "Place",
    "Survey",
    "UnknownSizesError",
    "Values",
    "follow",
    "trace",
    "trace_node",
]
