"""A versioned JSON file of the state folder, which a crash, a full disk or a second daemon cannot spoil."""

import fcntl
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from nodeagent.model.facts import Value
from nodeagent.settings import Settings

MAX_BYTES = 4 << 20

log = logging.getLogger(__name__)


class Versioned(Value, frozen=True):
    format: int


class Stored(Versioned, frozen=True):
    node_name: str


T = TypeVar("T", bound=Stored)


class _Unusable(Exception):
    """The arguments are why, and the suffix under which to set the file aside, if it may be."""


class StoredFile(Generic[T]):
    def __init__(self, settings: Settings, name: str, kind: type[T], latest_format: int) -> None:
        self.path = settings.state_dir / name
        self._kind, self._latest_format = kind, latest_format
        self._node_name = settings.node_name
        self._may_write = not settings.one_shot
        self._warned = False
        self._lock: int | None = None
        self._said_it_is_taken = False

    def peek(self) -> T | None:
        """As `load`, but it leaves a bad file where it is, and says nothing."""
        try:
            return self._read()
        except _Unusable:
            return None

    def load(self) -> T | None:
        try:
            return self._read()
        except _Unusable as unusable:
            why, suffix = unusable.args
            if suffix:
                self._set_aside(why, suffix)
            else:
                self._leave_alone(why)
            return None

    def _read(self) -> T | None:
        try:
            with self.path.open("rb") as file:
                data = file.read(MAX_BYTES)
            stored_format = msgspec.json.decode(data, type=Versioned).format
            if stored_format > self._latest_format:
                raise _Unusable(f"has format {stored_format}, from a newer nodeagent", None)
            state = msgspec.json.decode(data, type=self._kind)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _Unusable(f"cannot be read: {error.strerror}", None) from None
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise _Unusable(f"is corrupt ({error})", "corrupt") from None
        if state.node_name != self._node_name:
            raise _Unusable("is another node's", "other-node")
        return state

    def save_if_ours(self, state: T) -> bool:
        """Returns whether it was, even if the disk then failed."""
        if is_ours := self.is_ours():
            self.save(state)
        return is_ours

    def is_ours(self) -> bool:
        """The folder is the first daemon's to write in, until that one ends."""
        return (self._lock is not None or self._claim()) and self._may_write

    def _claim(self) -> bool:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            folder = os.open(self.path.parent, os.O_RDONLY)
        except OSError as error:
            self._cannot_write(error)
            return False
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(folder)
            if not self._said_it_is_taken:
                log.warning("Another nodeagent keeps its state in %s. Storing nothing meanwhile.", self.path.parent)
            self._said_it_is_taken = True
            return False
        except OSError:  # this file system has no locks
            pass
        self._lock = folder
        self.load()  # sets a bad file aside, and spares a newer release's
        return True

    def save(self, state: T) -> bool:
        return self.write(self.path, msgspec.json.encode(state))

    def write(self, path: Path, content: bytes) -> bool:
        """All or nothing, to this file or one beside it. It waits for the disk, so call it in a thread."""
        if not self._may_write:
            return False
        partial = self._with_suffix("new")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except OSError as error:
            self._cannot_write(error)
            with suppress(OSError):
                partial.unlink()
            return False
        return True

    def _cannot_write(self, error: OSError) -> None:
        if not self._warned:
            log.warning("Cannot write %s: %s. A restart will forget what is new.", self.path, error.strerror)
        self._warned = True

    def _leave_alone(self, why: str) -> None:
        log.warning("%s %s. Leaving it as it is, and going on without stored state.", self.path, why)
        self._may_write = False

    def _set_aside(self, why: str, suffix: str) -> None:
        if not self._may_write:
            self._leave_alone(why)
            return
        try:
            log.warning("%s %s. Set aside as %s.", self.path, why, self.path.replace(self._with_suffix(suffix)))
        except OSError:
            self._leave_alone(why)

    def _with_suffix(self, suffix: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{suffix}")
