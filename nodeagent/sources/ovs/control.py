"""The control sockets of ovs-vswitchd and ovn-controller."""

import re
import time
from contextlib import suppress

from msgspec.structs import replace

from nodeagent.model.facts import OVN_CONTROLLER, VSWITCHD, Daemon
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.daemon import DaemonSource
from nodeagent.sources.ovs.rpc import Command, Connection, Refused

# Only dpctl/show has the lost upcalls, and it makes ovs-vswitchd ask the kernel about every port.
BEATS_BETWEEN_COUNTS = 6

_LOST = re.compile(r"\n\s{1,8}lookups: hit:\d+ missed:\d+ lost:(\d{1,20})\n")
_VERSION = re.compile(r" (\d{1,4}\.\d[\w.+~-]{0,60})", re.ASCII)


class _ControlSource(DaemonSource):
    _version: str | None = None

    def describe(self, trouble: Daemon) -> Daemon:
        """A support case about a dead daemon needs its version most."""
        return replace(trouble, version=self._version)

    async def _ask_version(self, connection: Connection) -> None:
        found = _VERSION.search(await connection.ask_text(Command.VERSION))
        self._version = found[1] if found else None


class VswitchdSource(_ControlSource):
    name = VSWITCHD
    place = sockets.VSWITCHD

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.vswitchd)
        self._lost_upcalls: int | None = None
        self._count_at = 0.0
        self._asked_on: Connection | None = None

    async def converse(self, connection: Connection) -> None:
        if self._asked_on not in (None, connection):  # a new one loses upcalls until its flows are restored
            self._lost_upcalls, self._count_at = None, time.monotonic() + BEATS_BETWEEN_COUNTS * self.beat
        self._asked_on = connection
        with suppress(Refused):  # an error is an answer too
            if time.monotonic() < self._count_at:
                await self._ask_version(connection)
            else:
                self._count_at = time.monotonic() + BEATS_BETWEEN_COUNTS * self.beat
                self._lost_upcalls = None
                counts = _LOST.findall(await connection.ask_text(Command.DATAPATHS))
                self._lost_upcalls = sum(map(int, counts)) if counts else None
        daemon = Daemon("answering", lost_upcalls=self._lost_upcalls, version=self._version)
        self.board.vswitchd.set(daemon, valid_for=self.valid_for)


class ControllerSource(_ControlSource):
    name = OVN_CONTROLLER
    place = sockets.CONTROLLER

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.ovn_controller)
        self._asked_on: Connection | None = None

    async def converse(self, connection: Connection) -> None:
        connected, is_paused = None, False
        with suppress(Refused):
            status = await connection.ask_text(Command.CONNECTION_STATUS)
            connected = {"connected": True, "not connected": False}.get(status.strip())
            # A paused one still answers, and stays connected.
            is_paused = (await connection.ask_text(Command.DEBUG_STATUS)).strip() == "paused"
        if connection is not self._asked_on:
            self._asked_on = connection
            with suppress(Refused):
                await self._ask_version(connection)
        daemon = Daemon("paused" if is_paused else "answering", southbound_connected=connected, version=self._version)
        self.board.ovn_controller.set(daemon, valid_for=self.valid_for)
