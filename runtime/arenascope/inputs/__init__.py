"""Turns what a caller asks for into a run: dimensions, their defaults, and generated inputs."""
