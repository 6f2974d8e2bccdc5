"""Has glibc give freed memory back, so that a busy minute does not set the daemon's size for good."""

import asyncio
import ctypes
import time

from nodeagent.sources.beat import next_beat

BEATS_BETWEEN_TRIMS = 6
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


async def keep_heap_small(interval: float) -> None:
    """Until cancelled. Another C library is left as it is."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        return
    # Left to itself, glibc keeps as much as the largest buffer that was ever freed, such as a huge Pod's.
    libc.mallopt(_M_MMAP_THRESHOLD, 1 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 2 << 20)
    libc.mallopt(_M_ARENA_MAX, 1)  # or each thread that reads netlink keeps a heap of its own
    while True:
        now = time.monotonic()
        await asyncio.sleep(next_beat(now, BEATS_BETWEEN_TRIMS * interval, interval) - now)
        libc.malloc_trim(0)  # only this frees the gaps below the heap's top
