"""Changes a model for other runtimes, with standard operators alone and at every size that it takes."""

from arenascope.rewriting.rewrite import Rewrite, rewrite_of

__all__ = ["Rewrite", "rewrite_of"]
