"""The daemon's log, written so that a reader that stalls cannot stall the daemon."""

import logging
import os
import queue
import sys
import threading
from contextlib import suppress

MAX_WAITING_LINES = 200
FLUSH_PATIENCE = 2.0


class LogWriter(logging.Handler):
    """A thread does the writing. While it is stuck, new lines are dropped and counted."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._waiting = queue.Queue[bytes | threading.Event](MAX_WAITING_LINES)
        self._dropped = 0
        threading.Thread(target=self._write_all, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        gap = f"({self._dropped} lines were dropped, as nothing read this log)\n" if self._dropped else ""
        try:
            self._waiting.put_nowait(f"{gap}{self.format(record)}\n".encode(errors="backslashreplace"))
        except queue.Full:
            self._dropped += 1
        else:
            self._dropped = 0

    def flush(self) -> None:
        """`logging` calls this at exit."""
        written = threading.Event()
        with suppress(queue.Full):
            self._waiting.put(written, timeout=FLUSH_PATIENCE)
            written.wait(FLUSH_PATIENCE)

    def _write_all(self) -> None:
        while True:
            item = self._waiting.get()
            if isinstance(item, threading.Event):
                item.set()
                continue
            # Not through sys.stderr, whose lock a stuck write would hold against Python's own exit.
            with suppress(OSError):
                while item:
                    item = item[os.write(self._descriptor, item) :]


def log_without_waiting() -> None:
    """Takes the place of the root logger's handler, in the same format."""
    root, writer = logging.getLogger(), LogWriter(2)
    for handler in root.handlers:
        writer.setFormatter(handler.formatter)
    root.handlers = [writer]
    logging.captureWarnings(True)
    sys.unraisablehook = lambda lost: root.error("Exception ignored in %r", lost.object, exc_info=lost.exc_value)
