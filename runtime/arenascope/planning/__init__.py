"""From a graph, a run and a target to placed steps. Nothing here needs a device."""

from arenascope.planning import slices  # noqa: F401 - registers its operators
from arenascope.planning.planner import Planner
from arenascope.planning.run import Run
from arenascope.planning.schedule import Schedule
from arenascope.planning.target import Target

__all__ = ["Planner", "Run", "Schedule", "Target"]
