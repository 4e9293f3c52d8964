"""Rewrites of a graph that hold at every shape. They run once for each model and mode.

Weights are the constants that meet input values, and all above 4,096 elements. A computation on weights alone
is folded only if its result is no larger than what it frees, so tied and quantized weights keep their size.
It is carried out during the upload.
"""

from arenascope.passes.prepare import Keep, Prepared, as_written, prepare

__all__ = ["Keep", "Prepared", "as_written", "prepare"]
