"""Connections that last for one trace. Each request is charged to its daemon's account at the gate."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sized
from typing import NamedTuple, TypeVar

from nodeagent.model.facts import VSWITCHD
from nodeagent.model.text import duration
from nodeagent.ovn.rows import R
from nodeagent.ovn.views import Condition
from nodeagent.settings import Settings
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.daemon import FORBIDDEN_HINT
from nodeagent.sources.ovs.rpc import Closed, Command, Connection, Nonsense, Refused
from nodeagent.sources.trace.gate import Gate, Party
from nodeagent.trace.datapath import KERNEL_DATAPATH, datapath_name, port_names
from nodeagent.trace.packet import Packet
from nodeagent.trace.wiring import CannotTrace

MAX_ANSWER = 2 << 20  # a healthy trace has about 45 kB
LEAST_PATIENCE = 3.0

S = TypeVar("S", bound=Sized)


class _Ceiling(NamedTuple):
    """The most seconds of work that a request can have been. The rest of the wait was for other work, or for a CPU.

    The rates are over twice those of an unoptimised build.
    """

    fixed: float
    each: float  # character or row of the answer
    unread: float  # if the answer was too large, or never came


_TRACE = _Ceiling(0.015, 0.25e-6, 10.0)
_PORT_LIST = _Ceiling(0.015, 1e-6, 0.1)
_CONNECTIONS = 0.06, 18e-6  # for the walk, and for each entry of the table
_SELECT = _Ceiling(0.015, 100e-6, 0.25)
_SEARCH = _Ceiling(1.0, 100e-6, 1.0)


class Resting(CannotTrace):
    """Another request was costly, which says nothing of this packet."""


class _Daemon:
    """Every failure is a CannotTrace. One that ends the connection is final, so a frozen daemon is awaited once."""

    def __init__(self, settings: Settings, gate: Gate, party: Party, name: str, place: sockets.Place) -> None:
        self._settings = settings
        self._account = gate.account(name)
        self._party = party
        self._name = name
        self._place = place
        self._connection: Connection | None = None
        self._failure: str | None = None

    def rule_out(self, why: str) -> None:
        self._failure = why

    @property
    def has_time_left(self) -> bool:
        return not self._account.wait(self._party)

    def close(self) -> None:
        """A request that is under way keeps the connection, since only its answer shows that the daemon is free."""
        connection, self._connection = self._connection, None
        if connection and self._account.request and self._account.is_awaited:
            self._account.request.add_done_callback(lambda _: connection.close())
        elif connection:
            connection.close()

    async def _ask(self, question: Callable[[Connection], Awaitable[S]], ceiling: _Ceiling) -> S:
        patience = max(LEAST_PATIENCE, self._settings.probe_timeout)
        if self._failure is None:
            if self._account.is_awaited:
                raise Resting(f"{self._name} has not answered an earlier request yet")
            if rest := self._account.rest:
                raise CannotTrace(f"{self._name} was slow to answer, and is left alone for {duration(rest)}")
            try:
                self._connection = self._connection or self._place.connect(self._settings, MAX_ANSWER)
                request = asyncio.create_task(self._charged(question(self._connection), ceiling))
                request.add_done_callback(lambda done: done.cancelled() or done.exception())  # nobody may be waiting
                self._account.request = request
                return await asyncio.wait_for(asyncio.shield(request), patience)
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

    async def _charged(self, asking: Awaitable[S], ceiling: _Ceiling) -> S:
        began, most = time.monotonic(), ceiling.unread
        try:
            answer = await asking
            most = ceiling.fixed + ceiling.each * len(answer)
            return answer
        finally:
            self._account.charge(self._party, min(time.monotonic() - began, most))


class Vswitchd(_Daemon):
    def __init__(self, settings: Settings, gate: Gate, party: Party) -> None:
        super().__init__(settings, gate, party, VSWITCHD, sockets.VSWITCHD)
        self.datapath = KERNEL_DATAPATH  # br-int's, once its ports have been listed

    async def port_names(self) -> dict[str, str]:
        listing = await self._ask(lambda connection: connection.ask_text(Command.DATAPATHS), _PORT_LIST)
        self.datapath = datapath_name(listing)
        return port_names(listing)

    async def count_connections(self) -> int:
        """Only the userspace datapath knows."""
        text = await self._ask(lambda each: each.ask_text(Command.CONNECTION_COUNT, self.datapath), _PORT_LIST)
        try:
            return int(text)
        except ValueError:
            raise CannotTrace("OVS does not say how many connections it tracks") from None

    async def connections(self, zone: int, in_table: int) -> str:
        most = _CONNECTIONS[0] + _CONNECTIONS[1] * in_table
        return await self._ask(lambda each: each.dump_connections(self.datapath, zone), _Ceiling(most, 0, most))

    async def trace(self, packet: Packet) -> str:
        return await self._ask(lambda connection: connection.trace(packet), _TRACE)


class Database(_Daemon):
    def __init__(
        self, settings: Settings, gate: Gate, party: Party, name: str, place: sockets.Place, schema: str
    ) -> None:
        super().__init__(settings, gate, party, name, place)
        self._schema = schema
        if wait := self._account.wait(party):
            self.rule_out(f"{name} has had its share of requests for the next {duration(wait)}")

    async def select(self, row: type[R], *conditions: Condition) -> dict[str, R]:
        return await self._ask(lambda connection: connection.select(self._schema, row, *conditions), _SELECT)

    async def select_any(self, row: type[R], conditions: Iterable[Condition]) -> dict[str, R]:
        wheres = [[condition] for condition in conditions]
        return await self._ask(lambda connection: connection.select_any(self._schema, row, wheres), _SELECT)

    async def search(self, row: type[R], *conditions: Condition) -> list[str]:
        """The UUIDs alone, from a table so large that a search is costly even if it finds little."""
        schema = self._schema
        return list(
            await self._ask(lambda connection: connection.select(schema, row, *conditions, blank=True), _SEARCH)
        )

    async def first(self, row: type[R], condition: Condition) -> R:
        for found in (await self.select(row, condition)).values():
            return found
        raise CannotTrace(f"{self._name} has no {row.table} row for {condition[2]}")
