"""While the API's VIP fails: the MACs that the gateway router has learnt, and those that work for the host."""

import asyncio
from contextlib import closing

from nodeagent.model import topology
from nodeagent.model.addresses import literal_address, split_host_port
from nodeagent.model.facts.audits import LearntMac
from nodeagent.model.text import printable
from nodeagent.ovn.names import Names
from nodeagent.ovn.rows import Row
from nodeagent.ovn.tables import SOUTHBOUND
from nodeagent.ovn.views import Query
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.queries import neighbour_macs
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.rpc import Closed, Nonsense, Refused

INTERVALS_IN_A_BEAT = 12  # while the VIP works. Its probes wake it


class _MacBinding(Row, frozen=True):
    table = "MAC_Binding"
    logical_port: str = ""
    ip: str = ""
    mac: str = ""


class MacBindingSource(PollingSource):
    reads = ("kernel", "networks", "southbound_database", "way_out")
    holds_up_reports = False
    woken_by_findings = False
    rest = 0.5

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.learnt_macs)
        for slot in (board.api_paths, board.canary):
            slot.on_change(self._probes_changed)

    def _probes_changed(self) -> None:
        if self.board.learnt_macs.value or self._servers():
            self.wake()

    def _servers(self) -> list[str]:
        """Those that answer the host, which proves the kernel's MACs for them. None while the VIP works."""
        paths, canary = self.board.api_paths.value, self.board.canary.value
        if paths is None or all(probe is None or probe.ok for probe in (*paths.vips, canary.vip if canary else None)):
            return []
        hosts = (split_host_port(probe.target)[0] for probe in paths.backends if probe.ok)
        return [str(ip) for ip in map(literal_address, hosts) if ip]

    async def look(self) -> None:
        board, servers = self.board, self._servers()
        self.period = self.settings.interval * (1 if servers else INTERVALS_IN_A_BEAT)
        link = topology.gateway_link(board.kernel.value) if board.kernel.value else None
        south = board.southbound_database.value
        if not (servers and link) or board.networks.value is None:  # a central database is left alone
            board.learnt_macs.set((), valid_for=self.valid_for)
        elif not (south and south.state == "answering"):
            board.learnt_macs.fail("the southbound database does not answer")
        else:
            try:
                board.learnt_macs.set(await self._read(link.name, servers), valid_for=self.valid_for)
            except (OSError, Closed, Nonsense, Refused) as error:
                board.learnt_macs.fail(f"the learnt MACs could not be read: {printable(str(error), 200)}")

    async def _read(self, link: str, servers: list[str]) -> tuple[LearntMac, ...]:
        """The kernel is not made to ask, since the router would learn from the answer too."""
        working = await asyncio.to_thread(neighbour_macs, link, servers)
        if len(working) < len(servers) and (way_out := self.board.way_out.value):  # some are beyond the next hop
            working |= {hop.probe.target: hop.mac for hop in way_out.next_hops if hop.mac}
        if not working:
            return ()
        port = Names(self.settings.node_name).external_router_port
        with closing(sockets.SOUTHBOUND.connect(self.settings)) as connection:
            rows = await connection.read(SOUTHBOUND, Query(_MacBinding, tuple(("ip", "==", ip) for ip in working)))
        own = sorted((row.ip, uuid, row.mac) for uuid, row in rows.items() if row.logical_port == port)
        return tuple(LearntMac(ip, mac.lower(), working[ip], uuid) for ip, uuid, mac in own if ip in working)
