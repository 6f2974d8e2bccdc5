"""Records in the format that OVS and OVN share, wherever in a line they stand."""

import re
from collections.abc import Iterator
from typing import NamedTuple

LEVELS = "INFO|WARN|ERR|EMER|DBG"
_LEVEL = re.compile(rf"\|({LEVELS})\|")
_MODULE = re.compile(r"(\w+)(?:\(([\w-]+)\))?$", re.ASCII)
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


def records(line: str) -> Iterator[Record]:
    """None in the further lines of a message, which have no header. Two where a crash tore the first."""
    start, level = 0, _LEVEL.search(line)
    while level:
        following = _LEVEL.search(line, level.end())
        before, _, origin = line[start : level.start()].rpartition("|")
        prefix, _, sequence = before.rpartition("|")
        if module := _MODULE.search(origin[-_MAX_MODULE:]):
            yield Record(
                prefix or before or origin,
                int(sequence) if sequence.isdecimal() and len(sequence) <= _MAX_SEQUENCE else None,
                module[1],
                module[2] or "",
                level[1],
                line[level.start() : following.start() if following else None].rstrip(),
            )
        start, level = level.end(), following
