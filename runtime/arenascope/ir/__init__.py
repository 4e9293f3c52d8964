"""What the layers pass to each other: graphs, tensors, steps and dispatches."""
