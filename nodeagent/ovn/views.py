"""A view is the few rows that one fact rests on. A monitor keeps it current, or a saved database fills it once."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct

from nodeagent.ovn.rows import R, Row, atoms, one_copy_each, reader

MAX_ROWS = 30_000  # of one table in one view
# That one query names. It is enough for the routes to 2,000 peers in two families.
MAX_UUIDS = 8_192
# How often the rows that came may change the queries: a router, its ports, and what those name.
MAX_STEPS = 3
_NO_ROW = "00000000-0000-0000-0000-000000000000"

T = TypeVar("T")
Condition = tuple[str, str, Any]  # a column, a function such as "==" or "includes", and a value
SavedTables = Mapping[str, Mapping[str, Mapping[str, Any]]]  # by name, then by UUID, in the notation of RFC 7047


def has_pair(column: str, key: str, value: str) -> Condition:
    return column, "includes", ["map", [[key, value]]]


def has_uuid(uuid: str) -> Condition:
    return "_uuid", "==", ("uuid", uuid)


def named(names: Iterable[str]) -> tuple[Condition, ...]:
    return tuple(("name", "==", name) for name in names)


class Query(NamedTuple):
    """The rows that meet any of the conditions, or else those with the UUIDs, or else all."""

    row: type[Row]
    any_of: tuple[Condition, ...] = ()
    uuids: tuple[str, ...] | None = None  # only the first MAX_UUIDS are read

    @property
    def is_whole(self) -> bool:
        return len(self.uuids or ()) <= MAX_UUIDS

    def where(self) -> list[Any]:
        if self.uuids is None:
            return list(self.any_of) or [True]
        # Not `false` for none: a monitor's conditions then name the same column for as long as it lives.
        return [has_uuid(uuid) for uuid in self.uuids[:MAX_UUIDS] or (_NO_ROW,)]

    def select(self, tables: SavedTables) -> dict[str, Mapping[str, Any]]:
        """As a server would."""
        rows = tables[self.row.table]
        if self.uuids is not None:
            return {uuid: rows[uuid] for uuid in self.uuids[:MAX_UUIDS] if uuid in rows}
        return {uuid: row for uuid, row in rows.items() if not self.any_of or any(_meets(row, *c) for c in self.any_of)}


def _meets(row: Mapping[str, Any], column: str, function: str, value: Any) -> bool:
    if function == "includes":
        return column in row and all(pair in row[column][1] for pair in value[1])
    sought = list(value) if isinstance(value, tuple) else value
    return (atoms(row.get(column, "")) == atoms(sought)) == {"==": True, "!=": False}[function]


class _RowUpdate(Struct):
    initial: Any = None
    insert: Any = None
    modify: Any = None


_decode_tables = msgspec.json.Decoder(dict[str, dict[str, Raw]]).decode
_decode_row = msgspec.json.Decoder(_RowUpdate).decode


class View(ABC, Generic[T]):
    def __init__(self) -> None:
        self._tables: dict[str, dict[str, Any]] = defaultdict(dict)

    @abstractmethod
    def queries(self) -> tuple[Query, ...]:
        """One for each of its tables, always in the same order. Which rows they pick may depend on `rows`."""

    @abstractmethod
    def fact(self) -> T:
        """It is asked for only when the rows answer the present queries."""

    def rows(self, row: type[R]) -> dict[str, R]:
        """By UUID."""
        return self._tables[row.table]

    def clear(self) -> None:
        self._tables.clear()

    def apply(self, updates: Raw) -> None:
        """What a monitor sent. Raises ValueError if that makes no sense, or is too much."""
        readers = {query.row.table: reader(query.row) for query in self.queries()}
        text = one_copy_each(uuid for query in self.queries() for uuid in query.uuids or ())
        for table, changes in _decode_tables(updates).items():
            if table not in readers:
                raise ValueError("a table that was not asked for")
            rows = self._tables[table]
            while changes:  # a row at a time: decoded whole, a first dump would take many times its size
                uuid, raw = changes.popitem()
                update = _decode_row(raw)
                if (new := update.insert if update.initial is None else update.initial) is not None:
                    rows[text(uuid)] = readers[table].read(new, None, text)
                elif uuid not in rows:
                    raise ValueError("a change to a row that it never sent")
                elif update.modify is not None:
                    rows[uuid] = readers[table].read(update.modify, rows[uuid], text)
                else:
                    del rows[uuid]
            if len(rows) > MAX_ROWS:
                raise ValueError(f"over {MAX_ROWS} rows")

    def load(self, tables: SavedTables) -> T:
        """The fact of a saved database that has the `columns` of this view. Raises ValueError as `apply` does."""
        asked: tuple[Query, ...] = ()
        for _ in range(MAX_STEPS):
            before, asked = asked, self.queries()
            for query in (query for query in asked if query not in before):
                read = reader(query.row).read
                self._tables[query.row.table] = {uuid: read(row) for uuid, row in query.select(tables).items()}
        return self.fact()


def columns(*views: View[Any]) -> dict[str, set[str]]:
    """By table, all that must be kept of a saved database to `load` these."""
    needed: dict[str, set[str]] = {}
    for query in (query for view in views for query in view.queries()):
        needed.setdefault(query.row.table, set()).update(reader(query.row).columns, (c[0] for c in query.any_of))
    return needed
