"""The rows of an OVSDB file, standalone or clustered: ovsdb(5)."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import msgspec
from msgspec import Raw, Struct

from nodeagent.archive.limits import MIB, size_text
from nodeagent.ovn.names import pod_of_port
from nodeagent.ovn.rows import atoms
from nodeagent.ovn.tables import PortBinding, SwitchPort

MAX_RECORD = 512 * MIB

_HEADER = re.compile(rb"OVSDB (JSON|CLUSTER) (\d{1,12}) ([0-9a-f]{40})\n")
NONSENSE = (msgspec.DecodeError, LookupError, TypeError, ValueError, AttributeError, RecursionError)
_PORT_NAMES = {SwitchPort.table: "name", PortBinding.table: "logical_port"}

Columns = Mapping[str, Collection[str]]  # by table
Rows = dict[str, dict[str, Any]]  # by UUID; the values are in the notation of RFC 7047


@dataclass
class Database:
    tables: dict[str, Rows]
    written_at: float | None = None  # of the last transaction that was read
    problem: str | None = None  # why the rest of the file was not
    changed_at: dict[str, float] = field(default_factory=dict)  # of each row, by its UUID. 0 if the file cannot tell
    deleted_at: dict[str, float] = field(default_factory=dict)  # when each table last lost a row, and each pod a port

    def rows(self, table: str) -> Collection[dict[str, Any]]:
        return self.tables[table].values()


class _Table(Struct):
    columns: dict[str, dict[str, Any]]


class _Schema(Struct):
    name: str
    tables: dict[str, _Table]


class _RaftRecord(Struct):
    index: int | None = None
    prev_data: tuple[_Schema | None, dict[str, Raw] | None] | None = None
    data: tuple[_Schema | None, dict[str, Raw] | None] | None = None


class _Transaction(Struct):
    """Cut down to the wanted columns. With a schema, it replaces the whole database."""

    schema: _Schema | None
    changes: dict[str, dict[str, dict[str, Any] | None]]
    is_difference: bool
    time: float | None


def read_database(content: IO[bytes], name: str, columns: Columns) -> Database:
    """Raises ValueError if not even its start can be read."""
    replay = _Replay(name, columns, Database({table: {} for table in columns}))
    log: list[tuple[int, _Transaction]] = []  # a Raft log can take back its last entries, so they wait
    try:
        for kind, record in _records(content):
            if kind == b"CLUSTER":
                entry = msgspec.json.decode(record, type=_RaftRecord)
                while log and entry.index is not None and log[-1][0] >= entry.index:
                    log.pop()
                if data := entry.prev_data or entry.data:
                    log.append((entry.index or 0, replay.cut_down(*data)))
            elif replay.schema is None:
                replay.apply(replay.cut_down(msgspec.json.decode(record, type=_Schema), {}))
            else:
                replay.apply(replay.cut_down(None, msgspec.json.decode(record, type=dict[str, Raw])))
    except (_Unreadable, *NONSENSE) as error:
        replay.stop(error)
    try:
        for _, transaction in log:
            replay.apply(transaction)
    except (_Unreadable, *NONSENSE) as error:
        replay.stop(error)
    if replay.schema is None:
        raise ValueError(replay.database.problem or "it is empty")
    return replay.database


class _Unreadable(Exception):
    pass


def _records(content: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    problem = "it is not an OVSDB file"
    while line := content.readline(100):
        if not (header := _HEADER.fullmatch(line)):
            raise _Unreadable(problem)
        if int(header[2]) > MAX_RECORD:
            raise _Unreadable(f"it has a record of more than {size_text(MAX_RECORD)}")
        record = content.read(int(header[2]))
        if len(record) < int(header[2]):
            raise _Unreadable("it is cut short")
        problem = "it has a damaged record"
        if hashlib.sha1(record, usedforsecurity=False).hexdigest().encode() != header[3]:
            raise _Unreadable(f"{problem}, or was edited")
        yield header[1], record


@dataclass
class _Replay:
    name: str
    columns: Columns
    database: Database
    schema: _Schema | None = None

    def stop(self, error: Exception) -> None:
        self.database.problem = str(error) if isinstance(error, _Unreadable) else "it has a record that makes no sense"

    def cut_down(self, schema: _Schema | None, tables: dict[str, Raw] | None) -> _Transaction:
        tables, changes = tables or {}, {}
        for table in tables.keys() & self.columns.keys():
            rows = msgspec.json.decode(tables[table], type=dict[str, dict[str, Raw] | None])
            changes[table] = {uuid: self._wanted(table, row) for uuid, row in rows.items()}
        time = msgspec.json.decode(tables["_date"], type=float) / 1000 if "_date" in tables else None
        is_difference = "_is_diff" in tables and msgspec.json.decode(tables["_is_diff"], type=bool)
        return _Transaction(schema, changes, is_difference, time)

    def _wanted(self, table: str, row: dict[str, Raw] | None) -> dict[str, Any] | None:
        if row is None:
            return None
        return {column: msgspec.json.decode(row[column]) for column in self.columns[table] if column in row}

    def apply(self, transaction: _Transaction) -> None:
        if transaction.schema:
            if transaction.schema.name != self.name:
                raise _Unreadable(f"it is not a database of {self.name}")
            self.schema = transaction.schema
            if transaction.changes:  # a conversion that has no data keeps the rows
                self.database.tables = {table: {} for table in self.columns}
        # A backup, a compaction and a conversion begin the file anew, with all rows in one record of their own time.
        is_dated = self.database.written_at is not None and transaction.schema is None
        time = (transaction.time or 0.0) if is_dated else 0.0
        for table, changes in transaction.changes.items():
            rows = self.database.tables[table]
            for uuid, change in changes.items():
                self.database.changed_at[uuid] = time
                if change is None:
                    self.database.deleted_at[table] = self.database.changed_at.pop(uuid)
                    if pod := pod_of_port(str(rows.pop(uuid, {}).get(_PORT_NAMES.get(table, "")))):
                        self.database.deleted_at[pod] = time
                elif transaction.is_difference and uuid in rows:
                    row = rows[uuid]
                    row |= {name: self._changed(table, name, row.get(name), value) for name, value in change.items()}
                else:
                    rows.setdefault(uuid, {}).update(change)
        self.database.written_at = transaction.time or self.database.written_at

    def _changed(self, table: str, column: str, before: Any, difference: Any) -> Any:
        assert self.schema
        kind = self.schema.tables[table].columns[column]["type"]
        if isinstance(kind, str) or kind.get("max", 1) == 1 or before is None:
            return difference
        if "value" in kind:
            pairs = {_hashable(key): [key, value] for key, value in before[1]}
            for pair in difference[1]:
                if pairs.pop(_hashable(pair[0]), None) != pair:
                    pairs[_hashable(pair[0])] = pair
            return ["map", list(pairs.values())]
        members = {_hashable(atom): atom for atom in atoms(before)}
        for atom in atoms(difference):
            if members.pop(_hashable(atom), None) is None:
                members[_hashable(atom)] = atom
        return ["set", list(members.values())]


def _hashable(atom: Any) -> Any:
    return atom[1] if isinstance(atom, list) else atom
