"""Ways to wait that keep thousands of agents from acting at the same moment, and one agent from acting too often."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress


class Backoff:
    """Full jitter: a wait is anywhere from nothing up to a ceiling that doubles."""

    def __init__(self, first: float = 1.0) -> None:
        self._first = first
        self.failures = 0

    def next(self, ceiling: float) -> float:
        self.failures += 1
        return random.uniform(0, min(ceiling, self._first * 2 ** min(self.failures - 1, 16)))

    def reset(self) -> None:
        self.failures = 0


def about(seconds: float) -> float:
    """Between two thirds of it and all of it."""
    return random.uniform(seconds * 2 / 3, seconds)


async def pause(seconds: float, woken: asyncio.Event) -> bool:
    """Sleep unless woken, and say whether it was."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await woken.wait()
    was_woken = woken.is_set()
    woken.clear()
    return was_woken


class Coalescer:
    """Runs an action at once when asked, but then not again until it has rested."""

    def __init__(self, action: Callable[[], None], rest: float) -> None:
        self._action = action
        self._rest = rest
        self._resting: asyncio.TimerHandle | None = None
        self.pending = False

    def ask(self) -> None:
        self.pending = self._resting is not None
        if not self.pending:
            self._resting = asyncio.get_running_loop().call_later(self._rest, self._rested)
            self._action()

    def cancel(self) -> None:
        if self._resting:
            self._resting.cancel()
        self._resting, self.pending = None, False

    def _rested(self) -> None:
        self._resting = None
        if self.pending:
            self.ask()
