"""What holds in every test: Vulkan is validated, Qt needs no display, and the user's files stay untouched.

Where the validation layer is not installed, set ARENASCOPE_VALIDATION=0.
"""

import logging
import os
import shutil
import tempfile
from pathlib import Path

import pytest

_USER_FOLDERS = ("ARENASCOPE_CACHE_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


def pytest_configure(config):
    os.environ.setdefault("ARENASCOPE_VALIDATION", "1")
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    home = tempfile.mkdtemp(prefix="arenascope-tests-")
    for variable in _USER_FOLDERS:
        os.environ[variable] = str(Path(home, variable.lower()))
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))


class _Collector(logging.Handler):
    def __init__(self):
        super().__init__()
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())


@pytest.fixture(scope="session")
def _validation_log():
    """It outlasts the tests, so a message from a shared fixture fails the test next to it."""
    collector = _Collector()
    logger = logging.getLogger("arenascope.validation")
    logger.addHandler(collector)
    yield collector.messages
    logger.removeHandler(collector)
    _fail_on(collector.messages)


@pytest.fixture(autouse=True)
def validation_messages(_validation_log):
    """Any message from the Vulkan validation layer fails the test."""
    yield _validation_log
    _fail_on(_validation_log)


def _fail_on(log):
    messages = list(dict.fromkeys(log))
    log.clear()
    if messages:
        pytest.fail("The Vulkan validation layer reported:\n" + "\n\n".join(messages[:5]), pytrace=False)
