"""Bundled models and icons."""
