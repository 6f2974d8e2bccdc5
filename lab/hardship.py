"""Hard times for the agent's own process, on a node where nothing is wrong."""

import os
import resource
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

_MOST_PAUSES = 400


@contextmanager
def starved(pid: int, pause: float = 1.5, turn: float = 0.004) -> Iterator[None]:
    """As at a small CPU request on full CPUs: short turns, far apart. Signals do it without burning a CPU."""
    ended = Event()

    def take_turns() -> None:
        for _ in range(_MOST_PAUSES):
            os.kill(pid, signal.SIGSTOP)
            ended.wait(pause)
            os.kill(pid, signal.SIGCONT)
            if ended.wait(turn):
                return

    with ThreadPoolExecutor(max_workers=1) as thread:
        taking_turns = thread.submit(take_turns)
        try:
            yield
        finally:
            ended.set()
            taking_turns.result()


@contextmanager
def out_of_descriptors(pid: int, spare: int = 0) -> Iterator[None]:
    """The limit is on a descriptor's number, and a new one gets the lowest that is free."""
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    folder = f"/proc/{pid}/fd"
    in_use = {int(name) for name in os.listdir(folder) if os.path.lexists(f"{folder}/{name}")}
    free = [number for number in range(len(in_use) + spare + 1) if number not in in_use]
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (free[spare], limits[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
