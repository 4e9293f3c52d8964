"""Runs that follow one another and share state: which outputs feed which inputs, and whole generations."""
