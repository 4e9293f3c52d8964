"""Frees a batch that was fixed at export."""

from arenascope.batching.freeing import fixed_batch, free_batch

__all__ = ["fixed_batch", "free_batch"]
