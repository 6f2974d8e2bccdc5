"""The OVN daemons that a node runs for itself from OpenShift 4.14: its two databases and ovn-northd."""

import time
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from nodeagent.model.facts import Daemon, Northd, OvnDatabase, Southbound, Translations
from nodeagent.model.facts.traces import SNAT_HANDOVER
from nodeagent.ovn import tables
from nodeagent.ovn.heartbeat import HeartbeatView
from nodeagent.ovn.northbound import NetworksView, PeerSubnetsView, TranslationsView
from nodeagent.ovn.southbound import PeerAddressesView, SouthboundView
from nodeagent.ovn.switch import CENTRAL, has_central_databases
from nodeagent.settings import Settings
from nodeagent.sources.board import Board, Slot
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.daemon import DaemonSource
from nodeagent.sources.ovs.database import DatabaseSource, Monitor
from nodeagent.sources.ovs.rpc import Command, Connection, Refused

# A death is seen at once. Only a freeze waits for the beat.
INTERVALS_IN_A_BEAT = 3
MAX_LOST_SOURCES = 512


class NorthdSource(DaemonSource):
    name = "ovn-northd"
    place = sockets.NORTHD

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.northd)
        self.beat = INTERVALS_IN_A_BEAT * settings.interval

    async def converse(self, connection: Connection) -> None:
        status = ""
        with suppress(Refused):  # an error is an answer too
            status = await connection.ask_text(Command.STATUS)
        self.board.northd.set(Northd("answering", paused="paused" in status), valid_for=self.valid_for)

    def describe(self, trouble: Daemon) -> Daemon:
        return Northd(trouble.state, trouble.detail, trouble.silent_for)


class _OvnDatabaseSource(DatabaseSource):
    def __init__(
        self,
        settings: Settings,
        board: Board,
        health: Slot[OvnDatabase],
        heartbeat: HeartbeatView,
        *,
        anywhere: tuple[Monitor[Any], ...] = (),
        own_zone: tuple[Monitor[Any], ...],
    ) -> None:
        """The monitors of `own_zone` are kept off a central database."""
        super().__init__(settings, board, health, Monitor(heartbeat, health, self._answering), *anywhere, *own_zone)
        self.beat = INTERVALS_IN_A_BEAT * settings.interval
        self._health = health
        self._own_zone = own_zone
        self._is_central: bool | None = None  # None until Open vSwitch has been asked
        self._last = OvnDatabase("answering")
        board.switch.on_change(self._switch_changed)

    def _switch_changed(self) -> None:
        before, self._is_central = self._is_central, has_central_databases(self.board.switch.value)
        if before != self._is_central:
            self.slots = tuple(monitor.slot for monitor in self.monitors if self.is_wanted(monitor))
            for monitor in self._own_zone if self._is_central else ():
                monitor.slot.mark_absent(CENTRAL)
            self.wake()

    def is_wanted(self, monitor: Monitor[Any]) -> bool:
        return self._is_central is False or monitor not in self._own_zone

    def describe(self, trouble: Daemon) -> Daemon:
        return OvnDatabase(trouble.state, trouble.detail, trouble.silent_for)

    def _answering(self, seen: OvnDatabase) -> OvnDatabase:
        if seen.heartbeat != self._last.heartbeat:
            self._last = replace(self._last, heartbeat=seen.heartbeat, previous_heartbeat=self._last.heartbeat)
        if self._health.value and self._health.value.state != "answering":
            self._last = replace(self._last, recovered_at=time.time())
        return self._last


class NorthboundSource(_OvnDatabaseSource):
    reads = ("peer_addresses",)
    name = "the northbound database"
    place = sockets.NORTHBOUND
    database = tables.NORTHBOUND

    def __init__(self, settings: Settings, board: Board) -> None:
        monitors = (
            Monitor(TranslationsView(settings.node_name), board.translations, self._dated),
            Monitor(NetworksView(), board.networks),
            Monitor(PeerSubnetsView(), board.peer_subnets, self._with_unrouted_peers),
        )
        heartbeat = HeartbeatView(tables.NorthboundGlobal)
        super().__init__(settings, board, board.northbound_database, heartbeat, own_zone=monitors)
        self._changed_at: float | None = None
        self._endpoints: tuple[str, ...] | None = None
        board.api_service.on_change(self._endpoints_changed)

    def _with_unrouted_peers(self, routed: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """A peer whose route is lost is still pinged, for as long as it has a chassis."""
        before, chassis = self.board.peer_subnets.value or [], self.board.peer_addresses.value or {}
        if before is routed:
            return routed
        families = {(peer, ":" in subnet) for peer, subnet in routed}
        lost = [(peer, subnet) for peer, subnet in before if peer in chassis and (peer, ":" in subnet) not in families]
        listed = sorted(routed + lost) if lost else routed
        return before if lost and listed == before else listed

    def _dated(self, found: Translations) -> Translations:
        before = self.board.translations.value
        if before and before.api_balancers != found.api_balancers:
            self._changed_at = time.time()
        lost = before.lost_sources if before else ()
        if before and (gone := set(before.snat_sources or ()).difference(found.snat_sources or ())):
            now = time.time()
            recent = (each for each in lost if now - each[1] < SNAT_HANDOVER)
            lost = (*recent, *((source, now) for source in sorted(gone)))[-MAX_LOST_SOURCES:]
        return replace(found, changed_at=self._changed_at, lost_sources=lost)

    def _endpoints_changed(self) -> None:
        """ovnkube hears of the change when the agent does, and needs a moment to follow it."""
        service, translations = self.board.api_service, self.board.translations
        if service.value and service.problem is None:
            before, self._endpoints = self._endpoints, service.value.backends
            if before not in (None, self._endpoints):
                self._changed_at = time.time()
                if translations.value and translations.problem is None:
                    translations.set(self._dated(translations.value), valid_for=self.valid_for)


class SouthboundSource(_OvnDatabaseSource):
    reads = ("api_service",)
    name = "the southbound database"
    place = sockets.SOUTHBOUND
    database = tables.SOUTHBOUND

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(
            settings,
            board,
            board.southbound_database,
            HeartbeatView(tables.SouthboundGlobal),
            anywhere=(Monitor(SouthboundView(settings.node_name), board.southbound, self._as_needed),),
            own_zone=(Monitor(PeerAddressesView(), board.peer_addresses),),
        )

    def _as_needed(self, found: Southbound) -> Southbound:
        """OVN's backends for the API count only while the API cannot itself say where its servers are."""
        return found if self.board.api_service.problem else replace(found, load_balancers={})
