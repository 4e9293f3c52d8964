"""The primitives: which shader carries each out, and what it reads and writes."""
