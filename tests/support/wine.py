"""Marks for what Wine cannot show. On Windows itself such a test runs."""

import os

import pytest


def not_under_wine(reason):
    return pytest.mark.skipif("WINECONFIGDIR" in os.environ, reason=f"under Wine {reason}")
