"""Whole lines of bounded length, from text that arrives in pieces."""

import re
from collections.abc import Callable

MAX_LINE = 16 * 1024
_OVERLAP = 400
_CONTAINER_LINE = re.compile(r"\S{1,40} (stdout|stderr) ([PF]) ")


class Lines:
    def __init__(self, on_clipped: Callable[[str], None] = lambda rest: None) -> None:
        """`on_clipped` is given what is cut off a line, in pieces that overlap."""
        self._on_clipped = on_clipped
        self._overlap = ""
        self._unfinished = ""
        self._fragments: dict[str, str] = {}

    def add(self, piece: str) -> str:
        """The lines that this piece completes, each with its newline. A piece is at most MAX_LINE long."""
        first, newline, rest = piece.partition("\n")
        self._unfinished = self._extended(self._unfinished, first)
        if not newline:
            return ""
        self._overlap = ""
        end = rest.rfind("\n") + 1
        text, self._unfinished = f"{self._unfinished}\n{rest[:end]}", rest[end:]
        if self._fragments or ("P" in text and text.rfind(" P ") >= 0):  # the quickest way to find none
            return "".join(f"{self._joined(line)}\n" for line in text[:-1].split("\n"))
        return text

    def finish(self) -> str:
        """What is left when no more will come."""
        text = self.add("\n") if self._unfinished else ""
        return text + "".join(f"{self._fragments.pop(stream)}\n" for stream in list(self._fragments))

    def _extended(self, line: str, more: str) -> str:
        if len(line) + len(more) <= MAX_LINE:
            return line + more
        rest = (self._overlap or line[-_OVERLAP:]) + more
        self._on_clipped(rest)
        self._overlap = rest[-_OVERLAP:]
        return (line + more)[:MAX_LINE]

    def _joined(self, line: str) -> str:
        """A container runtime stores a line as fragments marked P, up to an F. Each leaves an empty line here."""
        header = _CONTAINER_LINE.match(line)
        if header is None:
            return line
        stream, tag = header.groups()
        if stream in self._fragments:
            line = self._extended(self._fragments.pop(stream), line[header.end() :])
        if tag == "F":
            return line
        self._fragments[stream] = line
        return ""
