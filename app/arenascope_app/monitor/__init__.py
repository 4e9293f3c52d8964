"""The run queue, its snapshots, their files and the verdict on them. Nothing here imports Qt."""
