"""What the agent expects of a source."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from nodeagent.model.text import duration
from nodeagent.own_troubles import OwnTrouble
from nodeagent.settings import Settings
from nodeagent.sources.beat import next_beat
from nodeagent.sources.board import Board, Slot

_MAX_ABANDONED_IN_A_ROW = 3  # so that a storm of changes cannot keep every look from ending


async def until(condition: Callable[[], bool], timeout: float) -> bool:
    """For short waits on the board. Returns whether the condition came true in time."""
    deadline = time.monotonic() + timeout
    while not (met := condition()) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.004)
    return met


class Source(ABC):
    """Keeps its slots current. A one-shot runs it just as the daemon does, until all slots settle and none is busy."""

    # False for a source so slow that the daemon reports with its last word rather than wait.
    holds_up_reports = True
    # Whether a finding that comes or goes is a reason to look again.
    woken_by_findings = False
    # The slots of other sources that it reads without listening to them.
    reads: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: Settings, board: Board, *slots: Slot[Any]) -> None:
        self.settings = settings
        self.board = board
        self.slots = slots
        self.busy = False  # a report made now would miss something that is about to be posted

    @abstractmethod
    async def run(self) -> None:
        """Run until cancelled. If it raises, its slots fail and it is started again; no other source notices."""

    def wake(self, *, afresh: bool = False) -> None:  # noqa: B027
        """The one way to ask for a look. With `afresh`, nothing that the source has saved or begun will do."""

    def woken_by(self) -> list[str]:
        """The slots that it listens to."""
        slots = self.board.all_slots().items()
        return [name for name, slot in slots if self in (getattr(each, "__self__", None) for each in slot.listeners)]


class PollingSource(Source):
    """Looks every `period` seconds, and when woken."""

    woken_by_findings = True
    # Whether `afresh` abandons a look in progress, so that its caller waits for one look, not two.
    restartable = False
    # The least time between two looks, which bounds the cost of a storm of wake-ups.
    rest = 0.02

    def __init__(self, settings: Settings, board: Board, *slots: Slot[Any]) -> None:
        super().__init__(settings, board, *slots)
        self.period = settings.interval
        self.deadline = 4 * settings.probe_timeout + 2
        self.busy = True
        self._woken = asyncio.Event()
        self._looking: asyncio.Timeout | None = None
        self._abandoned = 0

    @abstractmethod
    async def look(self) -> None:
        """Read once and post the result."""

    @property
    def valid_for(self) -> float:
        return 2 * self.period + self.deadline

    def wake(self, *, afresh: bool = False) -> None:
        self.busy = True
        self._woken.set()
        may_abandon = afresh and self.restartable and self._abandoned < _MAX_ABANDONED_IN_A_ROW
        if may_abandon and self._looking and not self._looking.expired():
            self._looking.reschedule(0)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            started = loop.time()
            self.busy = True
            self._woken.clear()
            await self._look_within_deadline()
            self.busy = self._woken.is_set()
            # Counted from the look's start, so that a slow look does not slow the beat.
            # No timeout, which at every beat would cost more than many a look.
            beat = loop.call_at(next_beat(started, self.period, self.settings.interval), self._woken.set)
            try:
                await self._woken.wait()
            finally:
                beat.cancel()
            if (early := started + self.rest - loop.time()) > 0:
                await asyncio.sleep(early)

    async def _look_if_able(self) -> None:
        try:
            await self.look()
        except* OwnTrouble as troubles:
            for slot in self.slots:
                slot.fail(*troubles.exceptions[0].args)

    async def _look_within_deadline(self) -> None:
        looking = asyncio.timeout(self.deadline)
        try:
            async with looking as self._looking:
                await self._look_if_able()
        except TimeoutError:
            if looking.when() == 0:
                self._abandoned += 1
                return
            for slot in self.slots:
                slot.fail(f"no answer within {duration(self.deadline)}")
        finally:
            self._looking = None
        self._abandoned = 0
