"""Keeps hold of a program's log file through rotation, deletion and restarts."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nodeagent.sources.logs.digests import Digest
from nodeagent.sources.logs.places import Place, earlier_files, last_start
from nodeagent.sources.logs.tail import Tail

# Rotation leaves the path empty for a moment.
ROTATION_GRACE = 5.0


class LogFiles:
    def __init__(self, places: tuple[Place, ...], digest: Digest) -> None:
        self.places = places
        self.tails: list[Tail] = []  # the present file comes last, after the one that it replaced
        self.missing_since: float | None = None  # monotonic
        self._place: Place | None = None
        self._digest = digest

    def close(self) -> None:
        while self.tails:
            self.tails.pop().close()

    def locate(self) -> None:
        """Switch to the best file that can be read. Where there is none, raises the first error that it met."""
        errors = []
        for place in self.places:
            try:
                if path := place.current_file():
                    self._switch_to(path)
                    self._place, self.missing_since = place, None
                    return
            except FileNotFoundError:
                pass
            except OSError as error:
                errors.append(error)
            if self.tails and place is self._place:
                self.missing_since = self.missing_since or time.monotonic()
                if not self.is_gone:
                    break
        if errors:
            raise errors[0]

    @property
    def is_gone(self) -> bool:
        return self.missing_since is not None and time.monotonic() - self.missing_since >= ROTATION_GRACE

    def read(self) -> Iterator[None]:
        """Feed the digest with what is new, pausing after each piece."""
        # The writer keeps to a renamed file until it is told to reopen, which its first line in the new one shows.
        has_moved_on = len(self.tails) > 1 and self.tails[-1].offset > 0
        for tail in self.tails:
            for lines in tail.read():
                self._digest.read(lines)
                yield
        while len(self.tails) > (1 if has_moved_on else 2):
            self.tails.pop(0).close()

    def _switch_to(self, path: Path) -> None:
        if self.tails and self.tails[-1].is_at(path):
            return
        since = time.time() - self._digest.window
        tail = Tail(path, since)
        if not self._goes_on_in(path):
            self.close()
            self._digest.clear()
            if self._digest.outlives_restarts:
                self._open_last_start(path, since)
            if tail.offset == 0:
                self._open_rotated(path, since)
        self.tails.append(tail)

    def _goes_on_in(self, path: Path) -> bool:
        """Whether this file follows the one that is being read, with nothing between them."""
        present = self.tails[-1].path if self.tails else None
        return present == path or (
            self._digest.outlives_restarts and present is not None and present == last_start(path)
        )

    def _open_last_start(self, path: Path, since: float) -> None:
        with suppress(OSError):
            if earlier := last_start(path):
                self.tails.append(Tail(earlier, since))

    def _open_rotated(self, path: Path, since: float) -> None:
        """The window can reach back into the file that was last rotated away."""
        rotated = next((file for file in earlier_files(path) if file.name.startswith(path.name)), None)
        with suppress(OSError):
            if rotated and rotated.suffix != ".gz" and rotated.stat().st_mtime > since:
                self.tails.append(Tail(rotated, since))
