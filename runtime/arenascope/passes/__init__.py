"""Rewrites of a graph that hold at every shape. They run once for each model and mode."""

from arenascope.passes.prepare import Prepared, prepare

__all__ = ["Prepared", "prepare"]
