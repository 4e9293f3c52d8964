"""What a model takes: its dimensions, their defaults, generated inputs, and why a shape is refused."""
