"""API objects from YAML, one at a time and within limits.

PyYAML's own loader builds a whole list before it gives any of it, and bounds nothing.
"""

import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import IO, Any

import yaml

from nodeagent.archive.limits import MIB, PastLimit, size_text
from nodeagent.archive.streams import CHUNK

MAX_DEPTH = 100
MAX_ALIASES = 10_000  # in a file
MAX_VALUES = 500_000  # in an object, with its aliases written out
MAX_OBJECT_BYTES = 16 * MIB

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TOO_DEEP = f"YAML more than {MAX_DEPTH} levels deep"
_ITEM = b"\n- "
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"-?[0-9]{1,18}")


def objects_in(path: str, content: IO[bytes], marks: Collection[str] = ()) -> Iterator[Any]:
    """A list's items, or the document itself. Raises ValueError at damage, after the objects before it.

    With `marks`, an item in whose text none of them occurs may be left out unparsed.
    """
    chunks = iter(partial(content.read, CHUNK), b"")
    try:
        yield from _Parser(path, _sieved(chunks, marks) if marks else chunks).objects()
    except yaml.YAMLError as error:
        if "nesting depth" in str(error):  # libyaml reads ahead, and can meet a limit of its own first
            raise PastLimit(path, _TOO_DEEP) from None
        place = None if marks else getattr(error, "problem_mark", None)  # what was left out shifts the lines
        raise ValueError(f"it is not YAML{f' from line {place.line + 1} on' if place else ''}") from None


def _sieved(chunks: Iterator[bytes], marks: Collection[str]) -> Iterator[bytes]:
    """`oc` starts each item with a dash in the first column."""
    sought = [b"&", *(mark.encode() for mark in marks)]  # a later item may need an anchor
    rest = b""
    for chunk in chunks:
        start, *items = (rest + chunk).split(_ITEM)
        rest = _ITEM + items.pop() if items else b""
        pieces = [start, *(_ITEM + item for item in items if any(mark in item for mark in sought))]
        if len(rest) > CHUNK:
            pieces, rest = [*pieces, rest], b""
        if text := b"".join(pieces):
            yield text
    yield rest


class _Parser:
    def __init__(self, path: str, chunks: Iterator[bytes]) -> None:
        self._path = path
        self._chunks = chunks
        self._bytes = self._values = self._aliases = 0
        self._anchors: dict[str, tuple[Any, int]] = {}  # each with its number of values
        self._next: Any = _Loader(self).get_event  # type: ignore[arg-type]

    def read(self, size: int) -> bytes:
        data = next(self._chunks, b"")  # the parser takes more than it asks for
        self._bytes += len(data)
        if self._bytes > MAX_OBJECT_BYTES:
            raise PastLimit(self._path, f"an object of more than {size_text(MAX_OBJECT_BYTES)}")
        return data

    def objects(self) -> Iterator[Any]:
        while event := self._next():
            if isinstance(event, yaml.MappingStartEvent):
                yield from self._document()
            elif isinstance(event, yaml.NodeEvent) and self._value(event, 0) is not None:
                raise ValueError("it holds no API object")

    def _document(self) -> Iterator[Any]:
        fields, is_list = {}, False
        last: list[Any] = []  # a cut leaves a part of it, so it waits until the list is known to be whole
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key, event = self._key(event, 1), self._next()
            is_list |= key == "items"
            if key == "items" and isinstance(event, yaml.SequenceStartEvent):
                while not isinstance(event := self._next(), yaml.SequenceEndEvent):
                    yield from last
                    last = [self._value(event, 2)]
                    self._end_object()
            else:
                fields[key] = self._value(event, 1)
        if not is_list:
            yield fields
        elif "kind" not in fields:  # it follows the items, and a file cut at a line's end is still YAML
            raise ValueError("it is cut short")
        yield from last

    def _end_object(self) -> None:
        if not self._anchors:  # what has an anchor stays in memory
            self._bytes = 0
        self._values = 0

    def _key(self, event: Any, depth: int) -> str:
        key = self._value(event, depth)
        if isinstance(key, dict | list):
            raise ValueError("it holds no API object")
        return str(key)

    def _value(self, event: Any, depth: int) -> Any:
        kind, before = type(event), self._values
        self._values += 1
        value: Any
        if kind is yaml.ScalarEvent:
            value = event.value
            if not event.style:
                value = int(value) if _INTEGER.fullmatch(value) else _CONSTANTS.get(value, value)
        elif kind is yaml.AliasEvent:
            return self._aliased(event.anchor)
        elif depth >= MAX_DEPTH:
            raise PastLimit(self._path, _TOO_DEEP)
        elif kind is yaml.MappingStartEvent:
            value = {}
            while type(inner := self._next()) is not yaml.MappingEndEvent:
                key = self._key(inner, depth + 1)
                value[key] = self._value(self._next(), depth + 1)
        else:
            value = []
            while type(inner := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(inner, depth + 1))
        if self._values > MAX_VALUES:
            raise self._too_many_values()
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _aliased(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise ValueError("it has a YAML alias that stands for nothing, or for itself")
        value, values = self._anchors[anchor]
        self._aliases += 1
        self._values += values
        if self._aliases > MAX_ALIASES:
            raise PastLimit(self._path, f"more than {MAX_ALIASES} YAML aliases")
        if self._values > MAX_VALUES:
            raise self._too_many_values()
        return value

    def _too_many_values(self) -> PastLimit:
        return PastLimit(self._path, f"more than {MAX_VALUES} values in one object, counting YAML aliases in full")
