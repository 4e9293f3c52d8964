"""Answers drawn from plans, runs and histories: fits, growth, comparisons and remedies. No Qt."""
