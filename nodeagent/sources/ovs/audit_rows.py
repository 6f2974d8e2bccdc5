"""What the audits ask of one database, on the connection of its views: rows, and which rows have changed."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from nodeagent.ovn.rows import reader
from nodeagent.ovn.views import Query
from nodeagent.sources.ovs.database import DatabaseSource
from nodeagent.sources.ovs.rpc import Closed, Command, Connection, Refused

_MONITOR = "changes"
MAX_MARKS = 5_000
MAX_UPDATE = 256 << 10  # a larger one is not decoded, and counts as a change of everything
_MARK_BITS = 0xFFFF_FFFF  # two marks that collide cost one needless reading

# The server's seconds for a row, for its UUID alone, and for a row that it passes over, on the benchmark's large node.
# The time that an answer takes is no measure: on a busy node, most of it is spent waiting for a core.
_ROW, _BLANK_ROW, _PASSED_ROW = 50e-6, 10e-6, 0.1e-6


class _Table(Struct):
    columns: dict[str, Raw]


class _Schema(Struct):
    tables: dict[str, _Table]


_decode_schema = msgspec.json.Decoder(_Schema).decode
_decode_tables = msgspec.json.Decoder(dict[str, Raw]).decode


def mark(table: str, word: str) -> int:
    return hash((table, word)) & _MARK_BITS


def marks_of(query: Query, uuids: dict[str, Any]) -> Iterator[int]:
    """Each update that changes the answer has one of these: a row's UUID, or the value that a new row is picked by."""
    table = query.row.table
    yield from (mark(table, uuid) for uuid in query.uuids or uuids)
    for _, function, value in () if query.uuids is not None else query.any_of or [("", "", "")]:
        word = value[1] if isinstance(value, tuple) else value
        # An update leaves out a column that has its default. The empty word stands for any change of the table.
        yield mark(table, word if function == "==" and isinstance(word, str) and word.isascii() else "")


class AuditedDatabase:
    def __init__(self, source: DatabaseSource, columns: dict[str, set[str]]) -> None:
        self._source = source
        self._name = source.database
        self._columns = columns
        self._connection: Connection | None = None
        self._changes: set[int] | None = None
        self._lacking: dict[str, set[str]] = {}  # of those columns, in this server's schema
        self.rows_known = 0  # stands for the size of the tables that a search goes through
        self.credit = 0.0  # seconds of the server's time, which reading uses up

    @property
    def is_connected(self) -> bool:
        return bool(self._connection and not self._connection.ended)

    async def follow(self) -> bool:
        """Whether it had to begin anew. Raises what a request does."""
        if self.is_connected:
            return False
        self._connection, self._changes = self._source.connection, None
        if self._connection is None:
            raise Closed
        await self._monitor(self._connection)
        return True

    async def _monitor(self, connection: Connection) -> None:
        """The server would refuse it whole for one column that it lacks. It hangs up when its schema changes."""
        await connection.ask(Command.SCHEMA, self._name, read=self._note_schema)
        present = {table: sorted(columns - self._lacking[table]) for table, columns in self._columns.items()}
        tables = {table: {"columns": names, "select": {"initial": False}} for table, names in present.items() if names}
        if not connection.is_monitoring(_MONITOR):  # a request that was given up may have been answered since
            await connection.monitor(_MONITOR, self._name, tables, self._note)

    def _note_schema(self, body: Raw) -> None:
        tables = _decode_schema(body).tables
        self._lacking = {
            table: columns.difference(tables[table].columns if table in tables else ())
            for table, columns in self._columns.items()
        }

    def stop(self) -> None:
        if self._connection:
            self._connection.cancel_monitor(_MONITOR)
        self._connection = self._changes = None

    def take_changes(self) -> set[int] | None:
        """The marks of all since the last call. None if anything may have changed."""
        changes, self._changes = self._changes, set()
        return changes

    async def read(self, query: Query, *, blank: bool = False) -> dict[str, Any]:
        assert self._connection
        row = query.row
        if (
            lacking := self._lacking.get(row.table, set())
            .intersection(reader(row).columns)
            .difference(row.newer_columns)
        ):
            raise Refused(f"{self._name} has no column {min(lacking)} in {row.table}")
        rows = await self._connection.read(self._name, query, blank=blank)
        self.credit -= len(rows) * (_BLANK_ROW if blank else _ROW) + len(query.any_of) * self.rows_known * _PASSED_ROW
        return rows

    def _note(self, update: Raw) -> None:
        if self._changes is None or len(update) > MAX_UPDATE or len(self._changes) > MAX_MARKS:
            self._changes = None
            return
        for table, rows in _decode_tables(update).items():
            words = {"", *bytes(rows).decode(errors="replace").split('"')}
            self._changes.update(mark(table, word) for word in words)
