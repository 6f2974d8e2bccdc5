"""Records in the format that OVS and OVN share, wherever in a line they stand."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LEVEL = re.compile(r"\|(INFO|WARN|ERR|EMER|DBG)\|")
_MODULE = re.compile(r"(\w+)(?:\(([\w-]+)\))?$", re.ASCII)
_DROPPED = re.compile(r"(\d{1,10}) log messages", re.ASCII)
_MAX_MODULE = 64
_MAX_SEQUENCE = 20


class Record(NamedTuple):
    prefix: str  # whatever precedes the sequence number: times, a host, a program
    sequence: int | None
    module: str
    thread: str
    level: str
    text: str  # from the bar before the level on, which is where patterns are tried

    @property
    def message_start(self) -> int:
        return len(self.level) + 2

    @property
    def message(self) -> str:
        return self.text[self.message_start :]


def has_records(lines: str) -> bool:
    return _LEVEL.search(lines) is not None


def records(line: str) -> Iterator[Record]:
    """None in the further lines of a message, which have no header. Two where a crash tore the first."""
    start, level = 0, _LEVEL.search(line)
    while level:
        following = _LEVEL.search(line, level.end())
        before, _, origin = line[start : level.start()].rpartition("|")
        prefix, _, sequence = before.rpartition("|")
        if module := _MODULE.search(origin, max(0, len(origin) - _MAX_MODULE)):
            yield Record(
                prefix or before or origin,
                int(sequence) if sequence.isdecimal() and len(sequence) <= _MAX_SEQUENCE else None,
                module[1],
                module[2] or "",
                level[1],
                line[level.start() : following.start() if following else None].rstrip(),
            )
        start, level = level.end(), following


def suppressed_before(record: Record, nearby: str) -> int:
    """How many lines a rate limiter dropped. It says so just before its thread's next line, and others may cut in."""
    if record.sequence is None:
        return 0
    thread = f"({record.thread})" if record.thread else ""
    header = f"|{record.sequence - 1:05}|{record.module}{thread}|{record.level}|Dropped "
    start = nearby.rfind(header)
    number = _DROPPED.match(nearby, start + len(header)) if start >= 0 else None
    return int(number[1]) if number else 0
