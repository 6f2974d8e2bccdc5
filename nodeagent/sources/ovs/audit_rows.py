"""The audits' connection to one database. It keeps a trace of which rows have changed."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from nodeagent.ovn.rows import reader
from nodeagent.ovn.views import MAX_ROWS, Query, has_uuid
from nodeagent.settings import Settings
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.rpc import Command, Connection, Nonsense, Refused

ROWS_AT_ONCE = 200  # so that no request holds the server for more than a few milliseconds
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
    def __init__(self, name: str, place: sockets.Place, columns: dict[str, set[str]]) -> None:
        self._name = name
        self._place = place
        self._columns = columns
        self._connection: Connection | None = None
        self._changes: set[int] | None = None
        self._lacking: dict[str, set[str]] = {}  # of those columns, in this server's schema
        self.rows_known = 0  # stands for the size of the tables that a search goes through
        self.credit = 0.0  # seconds of the server's time, which reading uses up

    @property
    def is_connected(self) -> bool:
        return bool(self._connection and not self._connection.ended)

    async def connect(self, settings: Settings) -> bool:
        """Whether that took a new connection. Raises OSError, and what a request does."""
        if self.is_connected:
            return False
        self.close()
        problem: OSError = FileNotFoundError("it has no socket")
        for path in self._place.paths(settings):
            try:
                self._connection = Connection(path, lambda: None)
            except OSError as error:
                problem = error
                continue
            if self._columns:
                await self._monitor(self._connection)
            return True
        raise problem

    async def _monitor(self, connection: Connection) -> None:
        """The server would refuse it whole for one column that it lacks. It hangs up when its schema changes."""
        await connection.ask(Command.SCHEMA, self._name, read=self._note_schema)
        present = {table: sorted(columns - self._lacking[table]) for table, columns in self._columns.items()}
        tables = {table: {"columns": names, "select": {"initial": False}} for table, names in present.items() if names}
        await connection.monitor("changes", self._name, tables, self._note)

    def _note_schema(self, body: Raw) -> None:
        tables = _decode_schema(body).tables
        self._lacking = {
            table: columns.difference(tables[table].columns if table in tables else ())
            for table, columns in self._columns.items()
        }

    def close(self) -> None:
        if self._connection:
            self._connection.close()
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
        wheres = [[each] for each in query.any_of] or [[]]
        if query.uuids is not None:
            wheres = [[has_uuid(uuid)] for uuid in query.uuids]
        rows: dict[str, Any] = {}
        for first in range(0, len(wheres), ROWS_AT_ONCE):
            rows |= await self._connection.select_any(
                self._name, row, wheres[first : first + ROWS_AT_ONCE], blank=blank
            )
        self.credit -= len(rows) * (_BLANK_ROW if blank else _ROW) + len(query.any_of) * self.rows_known * _PASSED_ROW
        if len(rows) > MAX_ROWS:
            raise Nonsense(f"over {MAX_ROWS} rows")
        return rows

    def _note(self, update: Raw) -> None:
        if self._changes is None or len(update) > MAX_UPDATE or len(self._changes) > MAX_MARKS:
            self._changes = None
            return
        for table, rows in _decode_tables(update).items():
            words = {"", *bytes(rows).decode(errors="replace").split('"')}
            self._changes.update(mark(table, word) for word in words)
