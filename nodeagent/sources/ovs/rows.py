"""Rows as a conditional monitor sends them: RFC 7047, section 5.1, and ovsdb-server(7), section 4.1.14.

A new row leaves out the columns that have their default. A changed row holds only differences.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from nodeagent.model.text import printable

MAX_ROWS = 30_000  # in a table, and members in a set

T = TypeVar("T")
# A set of one may be sent as its only member.
Set = str | tuple[Literal["set", "uuid"], str | list[str | tuple[Literal["uuid"], str]]]
Map = tuple[Literal["map"], list[tuple[str, str]]]


class Row(Struct):
    """Every column that the agent monitors, in any table. None: not sent."""

    name: str | None = None
    type: str | None = None
    error: Set | None = None
    external_ids: Map | None = None
    ports: Set | None = None
    interfaces: Set | None = None
    mac: Set | None = None
    vips: Map | None = None
    options: Map | None = None
    nat: Set | None = None
    static_routes: Set | None = None
    logical_ip: str | None = None
    ip_prefix: str | None = None
    hostname: str | None = None
    chassis_name: str | None = None
    ip: str | None = None


class _RowUpdate(Struct):
    initial: Row | None = None
    insert: Row | None = None
    modify: Row | None = None


_decode_tables = msgspec.json.Decoder(dict[str, dict[str, Raw]]).decode
_decode_row = msgspec.json.Decoder(_RowUpdate).decode


class Table(Generic[T]):
    """Keeps of each row only what `change` makes of it. A new row is a change to `blank`."""

    def __init__(self, blank: T, change: Callable[[T, Row], T]) -> None:
        self.rows: dict[str, T] = {}
        self._blank = blank
        self._change = change

    def __iter__(self) -> Iterator[T]:
        return iter(self.rows.values())

    def apply(self, uuid: str, update: _RowUpdate) -> None:
        if row := update.initial or update.insert:
            self.rows[printable(uuid)] = self._change(self._blank, row)
            _check_size(self.rows)
        elif uuid not in self.rows:
            raise ValueError("a change to a row that it never sent")
        elif update.modify:
            self.rows[uuid] = self._change(self.rows[uuid], update.modify)
        else:
            del self.rows[uuid]


def apply_updates(updates: Raw, tables: dict[str, Table[Any]]) -> None:
    """A row at a time: decoded whole, a first dump would take many times its size."""
    for name, rows in _decode_tables(updates).items():
        if name not in tables:
            raise ValueError("a table that was not asked for")
        while rows:
            uuid, update = rows.popitem()
            tables[name].apply(uuid, _decode_row(update))


def members(column: Set | None) -> list[str]:
    if column is None:
        return []
    atoms = column if isinstance(column, str) else column[1]
    if isinstance(atoms, str):
        return [printable(atoms)]
    return [printable(atom if isinstance(atom, str) else atom[1]) for atom in atoms]


def pairs(column: Map) -> dict[str, str]:
    """Of a row that was sent whole."""
    return {key: printable(value) for key, value in column[1]}


def changed_set(before: tuple[str, ...], difference: Set | None) -> tuple[str, ...]:
    """The difference holds the members that came and those that went."""
    after = tuple(set(before).symmetric_difference(members(difference)))
    _check_size(after)
    return after


def changed_map(before: dict[str, str], difference: Map | None, keys: Collection[str] | None = None) -> dict[str, str]:
    """The difference holds new pairs, new values, and the pairs that went. With `keys`, no others are kept."""
    after = dict(before)
    for key, text in difference[1] if difference else ():
        if keys is None or key in keys:
            key, value = printable(key), printable(text)
            if after.pop(key, None) != value:
                after[key] = value
    _check_size(after)
    return after


def _check_size(collection: Collection[str]) -> None:
    if len(collection) > MAX_ROWS:
        raise ValueError(f"over {MAX_ROWS} rows or members")
