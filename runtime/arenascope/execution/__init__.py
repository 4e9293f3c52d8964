"""Running schedules on a device: weights, arena, recordings, transfers and refusals."""
