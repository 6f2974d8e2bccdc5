"""The audits' connection to one database. It keeps no row, only a trace of which ones have changed."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from nodeagent.ovn.views import MAX_ROWS, Query, has_uuid
from nodeagent.settings import Settings
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.rpc import Connection, Nonsense

ROWS_AT_ONCE = 200  # so that no request holds the server for more than a few milliseconds
MAX_MARKS = 5_000
MAX_UPDATE = 256 << 10  # a larger one is not decoded, and counts as a change of everything
_MARK_BITS = 0xFFFF_FFFF  # two marks that collide cost one needless reading

_decode_tables = msgspec.json.Decoder(dict[str, Raw]).decode


def _mark(table: str, word: str) -> int:
    return hash((table, word)) & _MARK_BITS


def marks_of(query: Query, uuids: dict[str, Any]) -> Iterator[int]:
    """Each update that changes the answer has one of these: a row's UUID, or the value that a new row is picked by."""
    table = query.row.table
    yield from (_mark(table, uuid) for uuid in query.uuids or uuids)
    for _, function, value in () if query.uuids is not None else query.any_of or [("", "", "")]:
        word = value[1] if isinstance(value, tuple) else value
        # An update leaves out a column that has its default. The empty word stands for any change of the table.
        yield _mark(table, word if function == "==" and isinstance(word, str) and word.isascii() else "")


class AuditedDatabase:
    def __init__(self, name: str, place: sockets.Place, columns: dict[str, set[str]]) -> None:
        self._name = name
        self._place = place
        self._columns = columns
        self._connection: Connection | None = None
        self._changes: set[int] | None = None

    async def connect(self, settings: Settings) -> bool:
        """Whether that took a new connection. Raises OSError, and what a request does."""
        if self._connection and not self._connection.ended:
            return False
        self.close()
        problem: OSError = FileNotFoundError("it has no socket")
        for path in (path for each in self._place.folders(settings) for path in sockets.find(each, self._place.name)):
            try:
                self._connection = Connection(path, lambda: None)
            except OSError as error:
                problem = error
                continue
            tables = {
                table: {"columns": sorted(columns), "select": {"initial": False}}
                for table, columns in self._columns.items()
            }
            if tables:
                await self._connection.monitor("changes", self._name, tables, self._note)
            return True
        raise problem

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._changes = None

    def take_changes(self) -> set[int] | None:
        """The marks of all since the last call. None if anything may have changed."""
        changes, self._changes = self._changes, set()
        return changes

    async def read(self, query: Query) -> dict[str, Any]:
        assert self._connection
        wheres = [[each] for each in query.any_of] or [[]]
        if query.uuids is not None:
            wheres = [[has_uuid(uuid)] for uuid in query.uuids]
        rows: dict[str, Any] = {}
        for first in range(0, len(wheres), ROWS_AT_ONCE):
            rows |= await self._connection.select_any(self._name, query.row, wheres[first : first + ROWS_AT_ONCE])
        if len(rows) > MAX_ROWS:
            raise Nonsense(f"over {MAX_ROWS} rows")
        return rows

    def _note(self, update: Raw) -> None:
        if self._changes is None or len(update) > MAX_UPDATE or len(self._changes) > MAX_MARKS:
            self._changes = None
            return
        for table, rows in _decode_tables(update).items():
            words = {"", *bytes(rows).decode(errors="replace").split('"')}
            self._changes.update(_mark(table, word) for word in words)
