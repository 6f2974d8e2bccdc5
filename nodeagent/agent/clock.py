"""Notices steps of the node's clock, by comparing it with the monotonic one."""

import time
from collections import deque

from nodeagent.model.snapshot import ClockStep

LEAST_STEP = 2.0  # no rule of timing turns on less
MAX_STEPS = 16


class Clock:
    def __init__(self) -> None:
        self.steps: deque[ClockStep] = deque(maxlen=MAX_STEPS)
        self._started_at = self._read_at = time.monotonic()
        self._lead = time.time() - self._read_at

    @property
    def watched_for(self) -> float:
        return round(self._read_at - self._started_at, 3)

    def read(self) -> float:
        last, self._read_at, now = self._read_at, time.monotonic(), time.time()
        before, self._lead = self._lead, now - self._read_at
        if abs(self._lead - before) >= LEAST_STEP:
            self.steps.append(ClockStep(self._lead - before, after=last + self._lead, before=now))
        return now
