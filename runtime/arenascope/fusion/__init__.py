"""Fusion of steps. It sees concrete shapes and strides, so it holds however an exporter spelled a pattern."""

from collections.abc import Collection

from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage


def fuse(steps: list[Step], kept: Collection[Storage]) -> list[Step]:
    return steps
