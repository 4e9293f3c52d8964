"""Following a program that is not ours: from inside with a probe, or from outside by its memory."""
