"""Answers drawn from plans and histories: scaling, growth laws, comparisons and traces. No Qt, no device."""
