"""Ends an agent that is stuck, so that it is started again.

A liveness probe cannot do that job: with a full conntrack or neighbour table, even a connection on loopback fails.
"""

import asyncio
import faulthandler
from collections.abc import Callable
from contextlib import suppress

STUCK_AFTER = 120.0
_FEEDS_PER_DEADLINE = 4
_STDERR = 2


async def end_if_stuck(is_working: Callable[[], bool], after: float = STUCK_AFTER) -> None:
    """The timer is a thread of C, which needs neither the event loop nor the GIL. It prints each thread's stack."""
    try:
        while True:
            if is_working():
                with suppress(RuntimeError):  # no thread is to be had just now
                    faulthandler.dump_traceback_later(after, exit=True, file=_STDERR)
            await asyncio.sleep(after / _FEEDS_PER_DEADLINE)
    finally:
        faulthandler.cancel_dump_traceback_later()
