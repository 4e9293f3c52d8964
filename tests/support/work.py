"""Work, counted in lines of Python, which a busy machine does not change."""

import sys


class _Counter:
    def __init__(self):
        self.lines = 0

    def __call__(self, frame, event, argument):
        self.lines += 1
        return self


def work_of(job):
    counter, before = _Counter(), sys.gettrace()
    sys.settrace(counter)
    try:
        job()
    finally:
        sys.settrace(before)
    return counter.lines
