"""The OVN daemons that a node runs for itself from OpenShift 4.14: its two databases and ovn-northd."""

import time
from contextlib import suppress
from typing import ClassVar

import msgspec
from msgspec import Raw, Struct

from nodeagent.model.facts import Daemon, Northd, OvnDatabase
from nodeagent.settings import Settings
from nodeagent.sources.board import Board, Slot
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.peer import PeerSource
from nodeagent.sources.ovs.rows import Map, changed_map
from nodeagent.sources.ovs.rpc import Command, Connection, Refused

HEARTBEAT = "e2e_timestamp"
# A death is seen at once. Only a freeze waits for the beat.
INTERVALS_IN_A_BEAT = 3


class _Global(Struct):
    options: Map | None = None


_decode_updates = msgspec.json.Decoder(dict[str, dict[str, dict[str, _Global | None]]]).decode


class NorthdSource(PeerSource):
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


class _DatabaseSource(PeerSource):
    database: ClassVar[str]
    table: ClassVar[str]

    def __init__(self, settings: Settings, board: Board, slot: Slot[OvnDatabase]) -> None:
        super().__init__(settings, board, slot)
        self.beat = INTERVALS_IN_A_BEAT * settings.interval
        self._slot = slot
        self._options: dict[str, str] = {}
        self._heartbeat: float | None = None
        self._previous_heartbeat: float | None = None
        self._recovered_at: float | None = None

    async def converse(self, connection: Connection) -> None:
        if connection.is_monitoring(self.table):
            await connection.ask(Command.ECHO)
        else:
            self._options = {}
            await connection.monitor(self.table, self.database, {self.table: {"columns": ["options"]}}, self._take)
        self._post()

    def describe(self, trouble: Daemon) -> Daemon:
        return OvnDatabase(trouble.state, trouble.detail, trouble.silent_for)

    def _take(self, updates: Raw) -> None:
        for row in _decode_updates(updates).get(self.table, {}).values():
            for change in row.values():
                self._options = changed_map(self._options, change.options, (HEARTBEAT,)) if change else {}
        text = self._options.get(HEARTBEAT, "")
        heartbeat = float(text) if text.isdecimal() and len(text) < 12 else None
        if heartbeat != self._heartbeat:
            self._previous_heartbeat, self._heartbeat = self._heartbeat, heartbeat
        self._post()

    def _post(self) -> None:
        if self._slot.value and self._slot.value.state != "answering":
            self._recovered_at = time.time()
        state = OvnDatabase(
            "answering",
            heartbeat=self._heartbeat,
            previous_heartbeat=self._previous_heartbeat,
            recovered_at=self._recovered_at,
        )
        self._slot.set(state, valid_for=self.valid_for)


class NorthboundHealthSource(_DatabaseSource):
    name = "the northbound database"
    place = sockets.NORTHBOUND_BESIDE_SOUTHBOUND
    database, table = "OVN_Northbound", "NB_Global"

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.northbound_database)


class SouthboundHealthSource(_DatabaseSource):
    name = "the southbound database"
    place = sockets.SOUTHBOUND_BESIDE_NORTHBOUND
    database, table = "OVN_Southbound", "SB_Global"

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.southbound_database)
