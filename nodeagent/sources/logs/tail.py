"""One open log file, read from the start of the window on."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from nodeagent.logs.lines import MAX_LINE, Lines
from nodeagent.logs.times import leading_time

MAX_LOOK_BACK = 32 << 20
_SAMPLE = 64 << 10  # how far to look for a line with a time
_REMEMBERED = 64


class Tail:
    """Holds its descriptor, so that it goes on seeing what is written to a file that was renamed or deleted."""

    def __init__(self, path: Path, since: float) -> None:
        self.path = path
        # A FIFO would otherwise block until it has a writer.
        self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            self._status = os.fstat(self.descriptor)
            if not stat.S_ISREG(self._status.st_mode):
                raise OSError(errno.EINVAL, "Not a regular file", str(path))
            floor = max(0, self._status.st_size - MAX_LOOK_BACK)
            self.offset = self._first_offset(since, floor)
            # None if the whole window is read.
            self.read_since = self._time_after(floor) if floor and self.offset == floor else None
        except OSError:
            self.close()
            raise
        self._lines = Lines()
        self._last_bytes = b""

    def close(self) -> None:
        os.close(self.descriptor)

    def is_at(self, path: Path) -> bool:
        return os.path.samestat(self._status, path.stat())

    def read(self) -> Iterator[str]:
        """The new whole lines, a piece at a time."""
        while True:
            known = len(self._last_bytes)
            data = os.pread(self.descriptor, known + MAX_LINE, self.offset - known)
            # Unlike its size, this also shows a file that was truncated and has grown again.
            if not data.startswith(self._last_bytes):
                self.offset, self._last_bytes, self._lines = 0, b"", Lines()
            elif len(data) == known:
                return
            else:
                self.offset += len(data) - known
                self._last_bytes = data[-_REMEMBERED:]
                yield self._lines.add(data[known:].decode(errors="replace"))

    def _first_offset(self, since: float, floor: int) -> int:
        """By bisection. It errs towards the past, and may land inside a line that is too old to matter."""
        low, high = floor, self._status.st_size
        while high - low > _SAMPLE:
            middle = (low + high) // 2
            written = self._time_after(middle)
            if written is not None and written < since:
                low = middle
            else:
                high = middle
        return low

    def _time_after(self, offset: int) -> float | None:
        lines = os.pread(self.descriptor, _SAMPLE, offset).decode(errors="replace").split("\n")[1:]
        return next(filter(None, (leading_time(line, time.time()) for line in lines)), None)
