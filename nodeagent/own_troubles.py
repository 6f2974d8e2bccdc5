"""The agent's own troubles, which must not pass for the node's: too little CPU, and no file descriptors."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager

from nodeagent.model.text import duration

NO_DESCRIPTORS = "the agent itself is out of file descriptors"
NO_DESCRIPTORS_HINT = "raise its limit on open files, or the node's fs.file-max"
_SPARE_DESCRIPTORS = 8
_TICKS, _LONGEST_TICK = 20, 0.1
_TIMER_SLACK = 0.005  # an idle machine's timers are this late too


class OwnTrouble(Exception):
    """Takes the place of a failure that may be the agent's own. The arguments are the problem and its remedy."""


class Stopwatch:
    """Tells the time in which the agent could have taken an answer from the time in which it was not running.

    It ticks only while something is awaited, so it costs an idle agent nothing.
    """

    def __init__(self, patience: float, on_expiry: Callable[[], None] = lambda: None) -> None:
        """`on_expiry` is called once, when the agent has been attentive for `patience` seconds."""
        self.attentive = 0.0
        self.late = 0.0
        self._patience = patience
        self._on_expiry = on_expiry
        self._loop = asyncio.get_running_loop()
        self._wind(self._loop.time())

    @property
    def has_expired(self) -> bool:
        return self.attentive >= self._patience

    def stop(self) -> None:
        self._timer.cancel()

    def require_fair(self) -> None:
        """An exchange takes many turns of the event loop, and an agent this late may not have had them."""
        if self.late > self.attentive:
            raise OwnTrouble(
                f"the agent itself ran {duration(self.late)} late, so a timeout proves nothing",
                "raise its CPU request, or find what fills the node's CPUs",
            )

    def _wind(self, now: float) -> None:
        step = _LONGEST_TICK if self.has_expired else min(self._patience / _TICKS, _LONGEST_TICK)
        self._timer = self._loop.call_at(now + step, self._tick, now, step)

    def _tick(self, wound_at: float, step: float) -> None:
        now, had_expired = self._loop.time(), self.has_expired
        on_time = min(now - wound_at, step + _TIMER_SLACK)
        self.attentive += on_time
        self.late += now - wound_at - on_time
        self._wind(now)
        if self.has_expired and not had_expired:
            self._on_expiry()


@asynccontextmanager
async def fair_timeout(seconds: float) -> AsyncIterator[None]:
    """As `asyncio.timeout`, for a wait whose failure would be blamed on the node.

    The agent's own lateness does not count against the peer. Raises OwnTrouble in place of a doubtful failure.
    """
    try:
        async with asyncio.timeout(None) as deadline:
            stopwatch = Stopwatch(seconds, lambda: deadline.reschedule(0))
            try:
                yield
            finally:
                stopwatch.stop()
    except OSError as error:
        # The resolver reports a lack of descriptors as a name that does not exist.
        if is_lack_of_descriptors(error) or lacks_descriptors():
            raise OwnTrouble(NO_DESCRIPTORS, NO_DESCRIPTORS_HINT) from None
        if isinstance(error, TimeoutError):
            stopwatch.require_fair()
        raise


def is_lack_of_descriptors(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)


def lacks_descriptors() -> bool:
    with ExitStack() as opened:
        try:
            for _ in range(_SPARE_DESCRIPTORS):
                opened.callback(os.close, os.open("/", os.O_RDONLY))
        except OSError as error:
            return is_lack_of_descriptors(error)
    return False
