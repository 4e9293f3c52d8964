"""Work, counted in lines of Python, which a busy machine does not change."""

import sys


class WorkCounter:
    def __enter__(self):
        self.lines, self._before = 0, sys.gettrace()
        sys.settrace(self._count)
        return self

    def __exit__(self, *_):
        sys.settrace(self._before)

    def _count(self, *_):
        self.lines += 1
        return self._count


def work_of(job):
    with WorkCounter() as counter:
        job()
    return counter.lines
