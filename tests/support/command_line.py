import csv
import io
import json
from dataclasses import dataclass

import pytest

from arenascope_app.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def column(self, name):
        return [row[name] for row in csv.DictReader(io.StringIO(self.out, newline=""))]


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process. A traceback or an internal error fails the test."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        outcome = Outcome(status, *capsys.readouterr())
        assert "Traceback" not in outcome.err
        assert "Internal error" not in outcome.err
        return outcome

    return run
