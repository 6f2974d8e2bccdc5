"""Whether ovnkube and Multus answer, where the agent can reach them. A GET changes nothing in either."""

import asyncio
import errno
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import ClassVar

from nodeagent.model.facts import Daemon
from nodeagent.own_troubles import fair_timeout
from nodeagent.settings import Settings, is_deleted
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board, Slot

HEALTH_PORT = 10256
INTERVALS_IN_A_BEAT = 3  # while it answers
_REQUEST = b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n"
_MAX_ANSWER = 4096
_HINT = "in a container, mount the host's folder under --host-root"
# A server that has stopped accepting fills its queue, and one that is dying drops what it has accepted.
_SILENCE = (errno.EAGAIN, errno.ENOTCONN, errno.ECONNRESET, errno.EPIPE)

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _ServerSource(PollingSource):
    name: ClassVar[str]
    sockets: ClassVar[tuple[str, ...]]

    def __init__(self, settings: Settings, board: Board, slot: Slot[Daemon]) -> None:
        super().__init__(settings, board, slot)
        self._slot = slot
        self._socket: Path | None = None  # once it has been seen
        self._has_answered = False
        self._silent_since: float | None = None

    async def look(self) -> None:
        self.period = INTERVALS_IN_A_BEAT * self.settings.interval
        try:
            paths = (self.settings.host_path(path) for path in self.sockets)
            self._socket = next((path for path in paths if path.exists()), self._socket)
            # Outside OpenShift, Multus makes the mounted folder anew at each start, and may do so in a crash loop.
            if self._socket and is_deleted(self._socket.parent):
                self._socket = None
            if self._socket:
                self._post(await self._ask(asyncio.open_unix_connection(self._socket)), str(self._socket))
            else:
                await self._look_without_socket()
        except OSError as error:
            self._slot.fail(f"cannot ask {self.name}: {error.strerror or error}")

    async def _look_without_socket(self) -> None:
        self._slot.mark_absent(f"{self.name} has no socket at {self.sockets[0]}", _HINT)

    async def _ask(self, connecting: Awaitable[_Streams]) -> bytes | None:
        """The start of its answer, which is empty if it gave none. None if nothing listens."""
        writer = None
        try:
            async with fair_timeout(self.settings.probe_timeout):
                reader, writer = await connecting
                try:
                    writer.write(_REQUEST)
                    return await reader.read(_MAX_ANSWER)
                finally:
                    writer.close()
        except (ConnectionRefusedError, FileNotFoundError):
            return None
        except OSError as error:
            # The kernel takes a connection even for a frozen server, unless one of its tables is full.
            if isinstance(error, TimeoutError) and writer is None:
                raise TimeoutError("the kernel takes no connection on loopback") from None
            if isinstance(error, TimeoutError) or error.errno in _SILENCE:
                return b""
            raise

    def _post(self, answer: bytes | None, where: str) -> None:
        if answer:
            self._has_answered, self._silent_since = True, None
            self._slot.set(Daemon("answering", where), valid_for=self.valid_for)
            return
        self._silent_since = self._silent_since or time.monotonic()
        silent_for = max(round(time.monotonic() - self._silent_since, 1), 0.1)
        if answer is None:
            daemon = Daemon("dead", f"nothing listens on {where}", silent_for if self._has_answered else 0.0)
        else:
            daemon = Daemon("frozen", where, silent_for)
        self._slot.set(daemon, valid_for=self.valid_for)
        self.period = self.settings.interval


class OvnkubeSource(_ServerSource):
    name = "ovnkube"
    sockets = ("/run/ovn-kubernetes/cni/ovn-cni-server.sock",)

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.ovnkube)

    async def _look_without_socket(self) -> None:
        """Only OpenShift turns the health port on, and elsewhere kube-proxy may have it."""
        answer = await self._ask(asyncio.open_connection("127.0.0.1", HEALTH_PORT))
        if self._has_answered or (answer and b'"lastUpdated"' in answer and b'"nodeEligible"' not in answer):
            self._post(answer, f"its health port {HEALTH_PORT}")
        else:
            self._slot.mark_absent(f"ovnkube has no CNI socket in view, and has not answered on port {HEALTH_PORT}")


class MultusSource(_ServerSource):
    name = "Multus"
    sockets = ("/run/multus/socket/multus.sock", "/run/multus/multus.sock")

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.multus)
