"""From a graph, a run and a target to placed steps. Nothing here needs a device.

Of the fused steps in file order, the same on demand, and the unfused steps, the lowest live peak wins. Where
views keep spent parts of a tensor alive at that peak, they are copied out. The largest tensors are placed
first, each into the tightest gap; where that wastes room, those that stuck out go earlier in further rounds.

A value that must be read back ends a segment, and planning resumes with the live tensors pinned. A plan
without a session closes the same segments: by `foresight`, by `ceiling`, or else by ending as partial.
"""

from arenascope.planning import slices  # noqa: F401 - registers its operators
from arenascope.planning.planner import Planner
from arenascope.planning.run import Run
from arenascope.planning.schedule import Schedule
from arenascope.planning.target import Target

__all__ = ["Planner", "Run", "Schedule", "Target"]
