"""Whole lines of bounded length, from text that arrives in pieces."""

import re

MAX_LINE = 16 * 1024
_CONTAINER_LINE = re.compile(r"\S{1,40} (stdout|stderr) ([PF]) ")


class Lines:
    def __init__(self) -> None:
        self.clipped = 0  # lines that were too long
        self._unfinished = ""
        self._fragments: dict[str, str] = {}

    def add(self, piece: str) -> str:
        """The lines that this piece completes, each with its newline. A piece is at most MAX_LINE long."""
        first, newline, rest = piece.partition("\n")
        # One character more than is kept, to tell that the line was too long.
        self._unfinished += first[: MAX_LINE + 1 - len(self._unfinished)]
        if not newline:
            return ""
        self.clipped += len(self._unfinished) > MAX_LINE
        end = rest.rfind("\n") + 1
        text, self._unfinished = f"{self._unfinished[:MAX_LINE]}\n{rest[:end]}", rest[end:]
        if self._fragments or ("P" in text and text.rfind(" P ") >= 0):  # the quickest way to find none
            return "".join(f"{self._joined(line)}\n" for line in text[:-1].split("\n"))
        return text

    def finish(self) -> str:
        """What is left when no more will come."""
        text = self.add("\n") if self._unfinished else ""
        return text + "".join(f"{self._fragments.pop(stream)}\n" for stream in list(self._fragments))

    def _joined(self, line: str) -> str:
        """A container runtime stores a line as fragments marked P, up to an F. Each leaves an empty line here."""
        header = _CONTAINER_LINE.match(line)
        if header is None:
            return line
        stream, tag = header.groups()
        if stream in self._fragments:
            line = (self._fragments.pop(stream) + line[header.end() :])[:MAX_LINE]
        if tag == "F":
            return line
        self._fragments[stream] = line
        return ""
