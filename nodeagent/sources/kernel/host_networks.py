"""The host's side of user-defined networks and EgressIPs, read again whenever the kernel says that it changed."""

from contextlib import ExitStack
from functools import partial

from nodeagent.model.facts import HostNetworks
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.events import Doorbell
from nodeagent.sources.kernel.notified import NotifiedSource
from nodeagent.sources.kernel.table_queries import read_host_networks
from nodeagent.sources.kernel.tables import Sought, sought_for

# A read takes time in proportion to the networks, and a change must last a minute to count.
REST_FOR_EACH_PORT = 0.25
LONGEST_REST = 10.0


class HostNetworksSource(NotifiedSource[HostNetworks]):
    holds_up_reports = False

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.host_networks, Doorbell(self._notice, other_tables=True))
        self._listening = ExitStack()
        self._is_listening = False
        self._sought: Sought | None = None
        for slot in (board.node, board.switch):
            slot.on_change(self._reconsider)

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._listen(False)

    async def read(self) -> None:
        sought, switch = self._sought, self.board.switch
        if sought is not None:
            self._listen(not sought.is_empty)
            await self.post(partial(read_host_networks, sought), [p.name for p in sought.ports], sought.egress_ips)
        elif switch.settled and switch.problem:
            self.board.host_networks.fail(f"the ports of OVS are not known: {switch.problem}")

    def _listen(self, is_needed: bool) -> None:
        if is_needed and not self._is_listening:
            self._listening.enter_context(self.doorbell.listening())
        elif not is_needed:
            self._listening.close()
        self._is_listening = is_needed

    def _notice(self, concerns_us: bool) -> None:
        if concerns_us and self._sought:
            if not self.settings.one_shot:
                self.rest = min(REST_FOR_EACH_PORT * (len(self._sought.ports) + 1), LONGEST_REST)
            self.wake()

    def _reconsider(self) -> None:
        node, switch, before = self.board.node, self.board.switch, self._sought
        known = switch.value if switch.problem is None and node.settled else None
        self._sought = sought_for(node.value.node if node.value else None, known) if known else None
        if self._sought != before or self._sought is None:
            self.wake()
