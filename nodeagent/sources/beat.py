"""One jittered beat for all that runs on the interval.

Waking with cold caches costs more than most looks do, so the sources wake together. Agents on different nodes do not.
"""

import random

JITTER = 0.1
_PHASE = random.random()
# A beat is off by up to half the jitter, so the gap between two is off by up to all of it.
_WOBBLES = [random.uniform(-JITTER / 2, JITTER / 2) for _ in range(61)]


def next_beat(last: float, period: float, interval: float) -> float:
    """The monotonic time of the last beat within `period` of `last`. A period under the interval is kept exactly."""
    if period < interval:
        return last + period
    number = int((last + period) / interval - _PHASE + JITTER)
    return (number + _PHASE + _WOBBLES[number % len(_WOBBLES)]) * interval
