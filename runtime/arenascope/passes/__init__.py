"""Rewrites of a graph that hold at every shape. They run once for each model and mode."""

from arenascope.passes.prepare import Keep, Prepared, as_written, prepare

__all__ = ["Keep", "Prepared", "as_written", "prepare"]
