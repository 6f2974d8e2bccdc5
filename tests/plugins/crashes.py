"""A check that crashes is reported as `unknown`, which many a test would accept. Here it fails the test."""

import logging
import subprocess

import pytest

from lab.agent import CRASHED_CHECK
from nodeagent.diagnosis import assess

_crashes = []


class Listener(logging.Handler):
    def emit(self, record):
        if CRASHED_CHECK.search(text := self.format(record)):
            _crashes.append(text)


def pytest_configure(config):
    """Listens to this process, and to each command whose output a test collects. `Agent` reads the daemon's log."""
    communicate = subprocess.Popen.communicate

    def communicate_and_listen(*arguments, **options):
        outputs = communicate(*arguments, **options)
        errors = outputs[1].decode(errors="replace") if isinstance(outputs[1], bytes) else outputs[1]
        if errors and CRASHED_CHECK.search(errors):
            _crashes.append(errors)
        return outputs

    patches = pytest.MonkeyPatch()
    patches.setattr(subprocess.Popen, "communicate", communicate_and_listen)
    config.add_cleanup(patches.undo)
    assess.log.addHandler(Listener())


@pytest.fixture
def crashed_checks():
    """For a test that crashes a check on purpose: the log entries so far, which it must take out of the list."""
    return _crashes


def fail_on_crashes():
    try:
        return (yield)
    finally:
        crashes = _crashes.copy()
        _crashes.clear()
        assess._logged_crashes.clear()  # or only the first test to meet a crash would hear of it
        if crashes:
            pytest.fail("\n".join(crashes), pytrace=False)


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = pytest.hookimpl(wrapper=True)(fail_on_crashes)
