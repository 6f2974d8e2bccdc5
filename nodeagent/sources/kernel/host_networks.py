"""The host's side of user-defined networks and EgressIPs, read again whenever the kernel says that it changed."""

import asyncio
from contextlib import ExitStack

from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.events import Doorbell
from nodeagent.sources.kernel.netlink import RESYNC_SECONDS
from nodeagent.sources.kernel.table_queries import read_host_networks
from nodeagent.sources.kernel.tables import Sought, sought_for

# A read takes time in proportion to the networks, and a change must last a minute to count.
REST_FOR_EACH_PORT = 0.25
LONGEST_REST = 10.0


class HostNetworksSource(PollingSource):
    woken_by_findings = False
    holds_up_reports = False

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.host_networks)
        self.period = RESYNC_SECONDS
        self._doorbell = Doorbell(self._notice, other_tables=True)
        self._listening = ExitStack()
        self._is_listening = False
        self._sought: Sought | None = None
        self._indexes: set[int] = set()
        self._reading: asyncio.Future[None] | None = None
        for slot in (board.node, board.switch):
            slot.on_change(self._reconsider)

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._listen(False)

    def wake(self, *, afresh: bool = False) -> None:
        if not afresh or self.board.host_networks.problem:  # notices keep a good reading fresh
            super().wake()

    async def look(self) -> None:
        if self._sought is None:
            if self.board.switch.settled and self.board.switch.problem:
                self.board.host_networks.fail(f"the ports of OVS are not known: {self.board.switch.problem}")
            return
        # A read that is stuck behind the kernel's lock must not be joined by one more thread at every look.
        if self._reading and not self._reading.done():
            self.wake()
        else:
            self._reading = asyncio.ensure_future(self._read(self._sought))
        await asyncio.shield(self._reading)

    async def _read(self, sought: Sought) -> None:
        ports = [port.name for port in sought.ports]
        self._listen(not sought.is_empty)
        self._doorbell.watch(ports, self._indexes, sought.egress_ips)
        try:
            found, indexes = await asyncio.to_thread(read_host_networks, sought)
        except OSError as error:
            self.period = self.settings.interval
            self.board.host_networks.fail(f"netlink could not be read: {error.strerror}")
            return
        if indexes - self._indexes:
            self.wake()  # a link's notices went unheard until its index was known
        self.period, self._indexes = RESYNC_SECONDS, indexes
        self._doorbell.watch(ports, indexes, sought.egress_ips)
        self.board.host_networks.set(found, valid_for=self.valid_for)

    def _listen(self, is_needed: bool) -> None:
        if is_needed and not self._is_listening:
            self._listening.enter_context(self._doorbell.listening())
        elif not is_needed:
            self._listening.close()
        self._is_listening = is_needed

    def _notice(self, concerns_us: bool) -> None:
        if concerns_us and self._sought:
            self.rest = min(REST_FOR_EACH_PORT * (len(self._sought.ports) + 1), LONGEST_REST)
            self.wake()

    def _reconsider(self) -> None:
        node, switch, before = self.board.node, self.board.switch, self._sought
        known = switch.value if switch.problem is None and node.settled else None
        self._sought = sought_for(node.value.node if node.value else None, known) if known else None
        if self._sought != before or self._sought is None:
            self.wake()
