"""A container's output, stored as a container runtime stores it."""

import contextlib
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import IO


class ContainerLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True)
        path.touch()

    def append(self, line: str) -> None:
        with self.path.open("a") as log:
            log.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}000+00:00 stderr F {line}\n")

    def append_klog(self, level: str, source: str, message: str) -> None:
        """Add a line as a Go program of Kubernetes would write it. The level is I, W or E."""
        self.append(f"{level}{datetime.now(UTC):%m%d %H:%M:%S.%f}    2817 {source}] {message}")

    def follow(self, stream: IO[str]) -> None:
        threading.Thread(target=self._copy, args=(stream,), daemon=True).start()

    def _copy(self, stream: IO[str]) -> None:
        # The file goes away with its node, perhaps before the last line is copied.
        with stream, contextlib.suppress(OSError):
            for line in stream:
                self.append(line.rstrip("\n"))
