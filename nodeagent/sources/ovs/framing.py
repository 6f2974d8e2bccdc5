"""Cuts a stream into JSON objects. OVSDB's JSON-RPC puts no length or separator between them (RFC 7047, section 4)."""

import re
from collections.abc import Iterator

MAX_MESSAGE = 16 << 20

_BRACE = re.compile(rb"[{}]")


class Framer:
    """Looks at each byte once, however the stream is cut up."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit or MAX_MESSAGE
        self._message = bytearray()
        self._depth = 0
        self._quotes = 0  # odd inside a string
        self._escaping = False  # the last chunk ended in the middle of an escape

    def feed(self, chunk: bytes) -> Iterator[bytearray]:
        """Yield the messages that this chunk completes. Raises ValueError for what cannot become one."""
        # With its escapes blanked out, every quote that is left begins or ends a string.
        plain = b"_" + chunk[1:] if self._escaping else chunk
        plain = plain.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaping = plain.endswith(b"\\")
        taken = counted = 0
        for brace in _BRACE.finditer(plain):
            self._quotes += plain.count(b'"', counted, brace.end())
            counted = brace.end()
            if self._quotes % 2:
                continue
            self._depth += 1 if brace[0] == b"{" else -1
            if self._depth <= 0:
                self._keep(chunk[taken:counted])
                message, self._message, self._depth, taken = self._message, bytearray(), 0, counted
                yield message
        self._quotes += plain.count(b'"', counted)
        if self._depth:
            self._keep(chunk[taken:])
        elif chunk[taken:].strip():
            raise ValueError("text that is not a JSON object")

    def _keep(self, part: bytes) -> None:
        if len(self._message) + len(part) > self._limit:
            raise ValueError(f"a message of over {self._limit >> 20} MiB")
        self._message += part
