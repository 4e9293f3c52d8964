"""Frees a batch that was fixed at export.

The batch is followed through every node, also where it is transposed or merged with heads or tokens, and the
sizes that spell it out are scaled. Other inputs get it on their first or second axis, if that has its size.
Constants with an equal copy for each row are repeated. Shapes that the graph reads go on telling the exported
batch, so arithmetic on them is as before.
"""

from arenascope.batching.freeing import fixed_batch, free_batch

__all__ = ["fixed_batch", "free_batch"]
