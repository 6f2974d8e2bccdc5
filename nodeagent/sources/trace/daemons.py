"""Connections that last for one trace."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from nodeagent.model.text import duration
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.peer import FORBIDDEN_HINT
from nodeagent.sources.ovs.rpc import Closed, Condition, Connection, Nonsense, Refused
from nodeagent.trace.packet import Packet
from nodeagent.trace.wiring import CannotTrace

MAX_ANSWER = 2 << 20  # a healthy trace has about 45 kB
LEAST_PATIENCE = 3.0
CENTRAL = "this node has no OVN databases of its own"

T = TypeVar("T")


def has_central_databases(board: Board) -> bool:
    """A control-plane node then has their sockets, but they hold the whole cluster and must not be given more load."""
    remote = board.switch.value.southbound_remote if board.switch.value else None
    return bool(remote and not remote.startswith("unix:"))


class _Daemon:
    """Every failure is a CannotTrace. One that ends the connection is final, so a frozen daemon is awaited once."""

    def __init__(self, settings: Settings, name: str, place: sockets.Place) -> None:
        self._settings = settings
        self._name = name
        self._place = place
        self._connection: Connection | None = None
        self._failure: str | None = None

    def rule_out(self, why: str) -> None:
        self._failure = why

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    async def _ask(self, question: Callable[[Connection], Awaitable[T]]) -> T:
        patience = max(LEAST_PATIENCE, self._settings.probe_timeout)
        if self._failure is None:
            try:
                self._connection = self._connection or self._connect()
                async with asyncio.timeout(patience):
                    return await question(self._connection)
            except Refused as error:
                raise CannotTrace(f"{self._name} answered with an error: {error}") from None
            except Nonsense as error:
                self.close()  # a smaller answer may still be readable
                raise CannotTrace(f"{self._name} sent what cannot be read: {error}") from None
            except (TimeoutError, BlockingIOError):
                self._failure = f"{self._name} did not answer within {duration(patience)}"
            except Closed:
                self._failure = f"{self._name} closed the connection"
            except PermissionError:
                self._failure = f"no permission to reach {self._name}. {FORBIDDEN_HINT.rstrip('.')}"
            except OSError as error:
                self._failure = f"cannot reach {self._name}: {error.strerror or error}"
            self.close()
        raise CannotTrace(self._failure)

    def _connect(self) -> Connection:
        problem = OSError(f"it has no socket in the usual places. If it is elsewhere, give {self._place.option}")
        for folder in self._place.folders(self._settings):
            for path in sockets.find(folder, self._place.name):
                try:
                    return Connection(path, lambda: None, MAX_ANSWER)
                except (ConnectionRefusedError, FileNotFoundError):
                    problem = OSError("it is not running")
        raise problem


class Vswitchd(_Daemon):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "ovs-vswitchd", sockets.VSWITCHD)

    async def trace(self, packet: Packet) -> str:
        return await self._ask(lambda connection: connection.trace(packet))


class Database(_Daemon):
    def __init__(self, settings: Settings, name: str, place: sockets.Place, schema: str) -> None:
        super().__init__(settings, name, place)
        self._schema = schema

    async def select(self, table: str, row: type[T], *conditions: Condition) -> list[T]:
        return await self._ask(lambda connection: connection.select(self._schema, table, row, *conditions))

    async def first(self, table: str, row: type[T], condition: Condition) -> T:
        rows = await self.select(table, row, condition)
        if not rows:
            raise CannotTrace(f"{self._name} has no {table} row for {condition[2]}")
        return rows[0]
