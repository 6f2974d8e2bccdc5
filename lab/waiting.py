"""Polling with a deadline, which a busy machine cannot upset as it would a sleep."""

import time
from collections.abc import Callable
from typing import TypeVar

from lab.errors import LabError

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 60, interval: float = 0.05) -> T:
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"Waited {timeout:g} s for {what}.")
        time.sleep(interval)
    return value
