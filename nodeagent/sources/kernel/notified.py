"""What the sources share that read by netlink whenever the kernel says that something changed."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Collection
from typing import Generic, TypeVar

from nodeagent.model.addresses import Address
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board, Slot
from nodeagent.sources.kernel.events import Doorbell

RESYNC_SECONDS = 300.0

T = TypeVar("T")


class NotifiedSource(PollingSource, Generic[T]):
    # The kernel tells of its changes, and a needless read would delay the scrape that shows the finding.
    woken_by_findings = False

    def __init__(self, settings: Settings, board: Board, slot: Slot[T], doorbell: Doorbell) -> None:
        super().__init__(settings, board, slot)
        self.period = RESYNC_SECONDS
        self.doorbell = doorbell
        self._slot = slot
        self._indexes: set[int] = set()
        self._reading: asyncio.Future[None] | None = None

    @abstractmethod
    async def read(self) -> None:
        """Choose what to read, and give it to `post`."""

    def wake(self, *, afresh: bool = False) -> None:
        if not afresh or self._slot.problem:  # notices keep a good reading fresh
            super().wake()

    async def look(self) -> None:
        # A read that is stuck behind the kernel's lock must not be joined by one more thread at every look.
        if self._reading and not self._reading.done():
            self.wake()
        else:
            self._reading = asyncio.ensure_future(self.read())
        await asyncio.shield(self._reading)

    async def post(
        self, query: Callable[[], tuple[T, set[int]]], links: Collection[str], addresses: Collection[Address]
    ) -> None:
        """`query` blocks, and gives the fact and its links' indexes. Notices of those, or of these, wake the source."""
        self.doorbell.watch(links, self._indexes, addresses)
        try:
            found, indexes = await asyncio.to_thread(query)
        except OSError as error:
            self.period = self.settings.interval
            self._slot.fail(f"netlink could not be read: {error.strerror}")
            return
        if indexes - self._indexes:
            self.wake()  # a link's notices went unheard until its index was known
        self.period, self._indexes = RESYNC_SECONDS, indexes
        self.doorbell.watch(links, indexes, addresses)
        self._slot.set(found, valid_for=self.valid_for)
