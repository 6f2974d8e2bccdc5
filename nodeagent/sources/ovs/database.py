"""The one connection to a database, and the monitors that keep its views current."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Raw

from nodeagent.model.text import printable
from nodeagent.ovn.rows import reader
from nodeagent.ovn.views import MAX_STEPS, Query, View
from nodeagent.settings import Settings
from nodeagent.sources.board import Board, Slot
from nodeagent.sources.ovs.daemon import DaemonSource
from nodeagent.sources.ovs.rpc import Command, Connection, Refused

# Making a fact takes time in proportion to its rows, so the changes of this many seconds are posted together.
GATHER_CHANGES = 0.1
# A changed query makes the server go through the whole table. Resting this many times as long keeps that to 2%.
REST_FACTOR = 50
LONGEST_REST = 15.0  # an answer that took longer was slow for other reasons

T = TypeVar("T")


class Monitor(Generic[T]):
    """Keeps one view current on a connection. An error in its rows costs only its own fact."""

    def __init__(self, view: View[T], slot: Slot[Any], shape: Callable[[T], object] = lambda fact: fact) -> None:
        """`shape` adds what the rows alone do not say."""
        self.view = view
        self.slot = slot
        self.problem: str | None = None
        self.has_news = False
        self._name = type(view).__name__
        self._shape = shape
        self._asked: tuple[Query, ...] = ()
        self._has_optional_tables = True
        self._fact: T | None = None

    @property
    def is_behind(self) -> bool:
        """The rows that came call for others."""
        return self.problem is None and self._asked != self._queries()

    def runs_on(self, connection: Connection) -> bool:
        return connection.is_monitoring(self._name)

    async def start(self, connection: Connection, database: str, on_change: Callable[[], None]) -> None:
        def take(updates: Raw) -> None:
            try:
                if self.problem is None:
                    self.has_news = True
                    self.view.apply(updates)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                self._give_up(f"sent what cannot be read: {printable(str(error), 200)}")
            on_change()

        self.stop(connection)
        for self._has_optional_tables in (True, False):
            self.problem, queries = None, self._queries()
            requests = {q.row.table: {"columns": reader(q.row).columns, "where": q.where()} for q in queries}
            try:
                await connection.monitor(self._name, database, requests, take)
            except Refused as error:
                self._give_up(f"answered with an error: {error}")
                if any(query.row.is_optional for query in queries):
                    continue
            self._asked = queries
            break
        await self.catch_up(connection)

    async def catch_up(self, connection: Connection) -> None:
        """The server sends the rows that come and go before it answers."""
        for _ in range(MAX_STEPS):
            if not self.is_behind:
                return
            queries = self._queries()
            changes = {query.row.table: [{"where": query.where()}] for query in queries if query not in self._asked}
            try:
                await connection.ask(Command.CHANGE_MONITOR, self._name, self._name, changes)
            except Refused as error:
                self._give_up(f"answered with an error: {error}")
            self._asked, self.has_news = queries, True

    def stop(self, connection: Connection) -> None:
        connection.cancel_monitor(self._name)
        self.view.clear()
        self._asked, self._fact = (), None

    def value(self) -> object:
        """Half an answer would show rows as missing, so the last whole one stands. None if there was none."""
        if self.has_news and self._asked and not self.is_behind:
            self._fact, self.has_news = self.view.fact(), False
        return None if self._fact is None else self._shape(self._fact)

    def _queries(self) -> tuple[Query, ...]:
        return tuple(query for query in self.view.queries() if self._has_optional_tables or not query.row.is_optional)

    def _give_up(self, problem: str) -> None:
        self.problem = problem
        self.view.clear()


class DatabaseSource(DaemonSource):
    """Changes and a death are seen at once. Only a freeze waits for the beat, and a frozen database does not change."""

    database: ClassVar[str]

    def __init__(self, settings: Settings, board: Board, liveness: Slot[Any], *monitors: Monitor[Any]) -> None:
        contents = (monitor.slot for monitor in monitors if monitor.slot is not liveness)
        super().__init__(settings, board, liveness, *contents)
        self.monitors = monitors
        self._rested_at = 0.0
        self._gathering: asyncio.TimerHandle | None = None
        self._resting: asyncio.TimerHandle | None = None

    def is_wanted(self, monitor: Monitor[Any]) -> bool:
        return True

    async def converse(self, connection: Connection) -> None:
        await connection.ask(Command.ECHO)
        # All that are behind catch up together, so that one whose queries keep changing starves no other.
        began = time.monotonic()
        if began >= self._rested_at and (behind := [each for each in self._running(connection) if each.is_behind]):
            for monitor in behind:
                await monitor.catch_up(connection)
            ended = time.monotonic()
            self._rested_at = ended + min(REST_FACTOR * (ended - began), LONGEST_REST)
        for monitor in self.monitors:
            if not self.is_wanted(monitor):
                monitor.stop(connection)
            elif monitor.problem or not monitor.runs_on(connection):
                await monitor.start(connection, self.database, lambda: self._gather(connection))
            if self.is_wanted(monitor):  # that may have changed meanwhile
                self.post(monitor)
        self._post_changes(connection)

    def _running(self, connection: Connection) -> list[Monitor[Any]]:
        return [monitor for monitor in self.monitors if monitor.runs_on(connection) and self.is_wanted(monitor)]

    def post(self, monitor: Monitor[Any]) -> None:
        if monitor.problem:
            monitor.slot.fail(f"{self.name} {monitor.problem}")
        elif (value := monitor.value()) is not None:
            monitor.slot.set(value, valid_for=self.valid_for)

    def _gather(self, connection: Connection) -> None:
        if self._gathering is None:
            self._gathering = asyncio.get_running_loop().call_later(GATHER_CHANGES, self._post_changes, connection)

    def _post_changes(self, connection: Connection) -> None:
        for timer in filter(None, (self._gathering, self._resting)):
            timer.cancel()
        self._gathering = self._resting = None
        running = self._running(connection)
        for monitor in running:
            if monitor.has_news:
                self.post(monitor)
        if any(monitor.is_behind for monitor in running):
            self._resting = asyncio.get_running_loop().call_later(self._rested_at - time.monotonic(), self.wake)
