"""Rewrites of a graph that hold at every shape. They run once for each model and mode."""

from arenascope.passes.prepare import Prepared, as_written, prepare

__all__ = ["Prepared", "as_written", "prepare"]
