"""Follows an axis through a graph, by the lanes that its operators declare."""

from arenascope.axes.course import Course, MixingError, Passage, Place, follow
from arenascope.axes.survey import Survey, UnknownSizesError, Values, inputs_of, trace, trace_node

__all__ = [
    "Course",
    "MixingError",
    "Passage",
    "Place",
    "Survey",
    "UnknownSizesError",
    "Values",
    "follow",
    "inputs_of",
    "trace",
    "trace_node",
]
