"""Waiting for the replies to several packets."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress

_ENOUGH_BYTES = 160  # the headers, and the start of an echo's body
_PACKETS_A_TURN = 256


async def until_readable(descriptor: int, deadline: float | None = None) -> None:
    """Or until the deadline."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, readable.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await readable.wait()
    finally:
        loop.remove_reader(descriptor)


async def collect(
    channel: socket.socket, take: Callable[[bytes], None], is_complete: Callable[[], bool], deadline: float
) -> None:
    """The socket is read once more after the deadline, so that the agent's own lateness loses no reply."""
    while True:
        is_late = time.monotonic() >= deadline
        _drain(channel, take)
        if is_late or is_complete():
            return
        await until_readable(channel.fileno(), deadline)


def _drain(channel: socket.socket, take: Callable[[bytes], None]) -> None:
    for _ in range(_PACKETS_A_TURN):
        try:
            take(channel.recv(_ENOUGH_BYTES))
        except BlockingIOError:
            return
        except OSError:  # an ICMP error about one of our packets, which stays unanswered
            continue
