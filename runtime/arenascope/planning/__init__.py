"""From a prepared graph and shapes to placed steps. Nothing here needs a device."""

from arenascope.planning.schedule import Schedule
from arenascope.planning.scheduler import Execute, schedule

__all__ = ["Execute", "Schedule", "schedule"]
