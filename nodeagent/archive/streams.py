"""Byte streams that are read once, from start to end."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

CHUNK = 128 * 1024
HEAD = tarfile.BLOCKSIZE
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)

# Gives at most so many bytes, and none only at the end.
Read = Callable[[int], bytes]


class Stream(io.RawIOBase):
    """Damage is reported and ends the stream, so that whoever reads it keeps what came before."""

    def __init__(self, read: Read, damaged: Callable[[Exception], None]) -> None:
        self._read: Read | None = read
        self._damaged = damaged
        self._ahead = b""
        self._position = 0

    def head(self) -> bytes:
        """The next bytes, enough to tell a format by, without using them up."""
        while len(self._ahead) < HEAD and (more := self._more(HEAD)):
            self._ahead += more
        return self._ahead

    def put_back(self, data: bytes) -> None:
        self._ahead = data + self._ahead
        self._position -= len(data)

    def some(self, most: int = CHUNK) -> bytes:
        if self._ahead:
            data, self._ahead = self._ahead[:most], self._ahead[most:]
        else:
            data = self._more(min(most, CHUNK)) if most else b""
        self._position += len(data)
        return data

    def exactly(self, size: int) -> bytes:
        """Fewer only at the end."""
        pieces = []
        while piece := self.some(size):
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def part(self, size: int) -> Read:
        """The next so many bytes."""
        end = self._position + size

        def read(most: int) -> bytes:
            data = self.some(min(most, end - self._position))
            if not data and self._position < end:
                raise EOFError
            return data

        return read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.some(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def tell(self) -> int:
        return self._position

    def _more(self, most: int) -> bytes:
        try:
            return self._read(most) if self._read else b""
        except READ_ERRORS as error:
            self._read = None
            self._damaged(error)
            return b""


def problem_of(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "it is cut short"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return f"it is damaged: {error}"
