"""Rows as a conditional monitor sends them: RFC 7047, section 5.1, and ovsdb-server(7), section 4.1.14.

A new row leaves out the columns that have their default. A changed row holds only differences.
"""

from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nodeagent.model.text import printable

MAX_MEMBERS = 100_000  # of a set or a map
MAX_VALUE = 1 << 20  # in a map. The backends of a VIP are one value

# A set of one may be sent as its only member.
_Set = str | tuple[Literal["set", "uuid"], str | list[str | tuple[Literal["uuid"], str]]]
_Number = int | bool | tuple[Literal["set"], list[int | bool]]
_Map = tuple[Literal["map"], list[tuple[str, str]]]


class Row(Struct, frozen=True, gc=False):
    """What is kept of a table's row. Only the columns that its fields name are asked for.

    A field's default says what its column holds: `()` a set, `{}` a map, a number or a boolean one of those, and
    anything else at most one string or UUID. `key` makes a field of one value of a map.
    """

    table: ClassVar[str]
    is_optional: ClassVar[bool] = False  # an old schema has no such table
    newer_columns: ClassVar[tuple[str, ...]] = ()  # that an old schema lacks. No request may name them


R = TypeVar("R", bound=Row)
Text = Callable[[str], str]


def key(column: str, name: str) -> Any:
    """None where the map has no such key."""
    return msgspec.field(default=None, name=f"{column}:{name}")


def one_copy_each(known: Iterable[str]) -> Text:
    """Rows repeat each other's UUIDs and words."""
    seen = {each: each for each in known}
    return lambda sent: seen.get(sent) or seen.setdefault(sent, printable(sent))


class Reader(Generic[R]):
    """Makes rows of one type from the notation of RFC 7047. Raises ValueError for what does not fit the type."""

    def __init__(self, row: type[R]) -> None:
        self._blank = row()
        self._whole: list[tuple[str, str, object]] = []  # a column, its field, and that field's default
        self._keyed: dict[str, dict[str, str]] = {}  # the fields of a map, by their keys
        notations = {}
        for field in msgspec.structs.fields(row):
            (column, _, key), default = field.encode_name.partition(":"), getattr(self._blank, field.name)
            notations[column] = _notation(key, default)
            if key:
                self._keyed.setdefault(column, {})[key] = field.name
            else:
                self._whole.append((column, field.name, default))
        self.columns = tuple(notations)
        self._sent = msgspec.defstruct("Sent", [(column, kind | None, None) for column, kind in notations.items()])

    def read(self, columns: object, before: R | None = None, text: Text = printable) -> R:
        """`columns` is decoded JSON: a whole row, or how it differs from `before`. `text` makes each string safe."""
        sent, row, changes = msgspec.convert(columns, self._sent), before or self._blank, {}
        for column, field, default in self._whole:
            if (value := getattr(sent, column)) is not None:
                changes[field] = _changed(getattr(row, field), value, default, text)
        for column, fields in self._keyed.items():
            for key, value in pairs[1] if (pairs := getattr(sent, column)) else ():
                if key in fields:  # a pair that is sent again has gone
                    safe = text(value)
                    changes[fields[key]] = None if safe == getattr(row, fields[key]) else safe
        return replace(row, **changes)


@cache
def _readers(row: type[Row]) -> Reader[Any]:
    return Reader(row)


def reader(row: type[R]) -> Reader[R]:
    return _readers(row)


def _notation(key: str, default: object) -> Any:
    return _Map if key or isinstance(default, dict) else _Number if isinstance(default, int) else _Set


def _changed(before: Any, sent: Any, default: object, text: Text) -> Any:
    if isinstance(default, dict):
        return _changed_map(before, sent[1])
    if isinstance(default, tuple):  # the difference holds the members that came and those that went
        return _bounded(tuple(sorted(set(before).symmetric_difference(_members(sent, text)))))
    # A column of at most one value is sent whole.
    return text(sent) if isinstance(sent, str) else next(iter(_members(sent, text)), default)


def _members(column: Any, text: Text) -> list[Any]:
    atoms = column[1] if isinstance(column, tuple) else column
    plain = (atom[1] if isinstance(atom, tuple) else atom for atom in (atoms if isinstance(atoms, list) else [atoms]))
    return [text(atom) if isinstance(atom, str) else atom for atom in plain]


def _changed_map(before: dict[str, str], difference: list[tuple[str, str]]) -> Collection[str]:
    """The difference holds new pairs, new values, and the pairs that went."""
    after = dict(before)
    for name, text in difference:
        name, value = printable(name), printable(text, MAX_VALUE)
        if after.pop(name, None) != value:
            after[name] = value
    return _bounded(after)


def _bounded(members: Collection[str]) -> Collection[str]:
    if len(members) > MAX_MEMBERS:
        raise ValueError(f"a column of over {MAX_MEMBERS} members")
    return members


def atoms(value: Any) -> list[Any]:
    """The members of a column that is still in the notation of RFC 7047."""
    is_set = isinstance(value, list) and len(value) == 2 and value[0] == "set" and isinstance(value[1], list)
    return list(value[1]) if is_set else [value]
