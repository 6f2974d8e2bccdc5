"""The rows of a local southbound database that concern this node's management port and the way to the API."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Raw

from nodeagent.model import topology
from nodeagent.model.facts import PortRecord, Southbound
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.dns_balancers import DnsBalancers
from nodeagent.sources.ovs.peer import PeerSource
from nodeagent.sources.ovs.rows import Table, apply_updates, changed_map, changed_set
from nodeagent.sources.ovs.rpc import Command, Connection, Refused

DATABASE = "OVN_Southbound"
PORTS, BALANCERS = "Port_Binding", "Load_Balancer"
# Changes and a death are seen at once. Only a freeze waits for the beat, and a frozen database does not change.
INTERVALS_IN_A_BEAT = 3


def port_record(entries: Iterable[str]) -> PortRecord | None:
    """An entry of a port's `mac` column reads "MAC ADDRESS...", or is a keyword such as "unknown"."""
    split = (entry.split() for entry in sorted(entries))
    return next((PortRecord(words[0].lower(), tuple(words[1:])) for words in split if words and ":" in words[0]), None)


class SouthboundSource(PeerSource):
    reads = ("api_service",)
    name = "the southbound database"
    place = sockets.SOUTHBOUND

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, None, board.southbound)
        self.beat = INTERVALS_IN_A_BEAT * settings.interval
        self._ports = Table[tuple[str, ...]]((), lambda entries, row: changed_set(entries, row.mac))
        self._balancers = Table[dict[str, str]]({}, lambda vips, row: changed_map(vips, row.vips))
        self._dns = DnsBalancers(settings.node_name, self._post_unless_conversing)
        self._conversing = False

    async def converse(self, connection: Connection) -> None:
        self._conversing = True
        if connection.is_monitoring(PORTS):
            await connection.ask(Command.ECHO)
        else:
            self._ports.rows.clear()
            self._balancers.rows.clear()
            port = topology.management_port_id(self.settings.node_name)
            await self._monitor(connection, PORTS, "mac", [["logical_port", "==", port]])
        await self._follow_balancers(connection)
        await self._dns.follow(connection, DATABASE)
        self._conversing = False
        self._post()

    async def _follow_balancers(self, connection: Connection) -> None:
        """They are wanted only while the API cannot itself say where its servers are."""
        wanted = self.board.api_service.problem is not None
        if wanted and not connection.is_monitoring(BALANCERS):
            # Their owner is not copied from the northbound database, which leaves ovnkube's names to go by.
            node = self.settings.node_name
            scopes = ("cluster", f"node_switch_{node}", f"node_router+switch_{node}")
            any_of = [["name", "==", f"Service_default/kubernetes_TCP_{scope}"] for scope in scopes]
            with suppress(Refused):  # an old schema has no such table
                await self._monitor(connection, BALANCERS, "vips", any_of)
        elif not wanted and connection.is_monitoring(BALANCERS):
            await connection.cancel_monitor(BALANCERS)
            self._balancers.rows.clear()

    async def _monitor(self, connection: Connection, table: str, column: str, any_of: list[list[str]]) -> None:
        await connection.monitor(table, DATABASE, {table: {"columns": [column], "where": any_of}}, self._take)

    def _take(self, updates: Raw) -> None:
        apply_updates(updates, {PORTS: self._ports, BALANCERS: self._balancers})
        self._post_unless_conversing()

    def _post_unless_conversing(self) -> None:
        # Half an answer would settle the slot, and the search for the API would go on without the backends.
        if not self._conversing:
            self._post()

    def _post(self) -> None:
        record = port_record(entry for port in self._ports for entry in port)
        backends = {
            vip: tuple(filter(None, targets.split(","))) for vips in self._balancers for vip, targets in vips.items()
        }
        self.board.southbound.set(
            Southbound(record, backends, dns_backends=self._dns.backends()), valid_for=self.valid_for
        )
