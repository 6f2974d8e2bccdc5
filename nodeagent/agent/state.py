"""What the daemon keeps across restarts, in one file of the state folder."""

import fcntl
import logging
import os
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nodeagent.model.facts import ApiService, CanaryPod, Fact, NodeLookup, Value
from nodeagent.model.snapshot import Memory
from nodeagent.settings import Settings
from nodeagent.trace.dead_tunnels import DeadTunnel

FORMAT = 1
MAX_BYTES = 4 << 20
SAVE_AT_LEAST_EVERY = 60.0  # so that the stored Node's age is known to within this

log = logging.getLogger(__name__)


class _Header(Value, frozen=True):
    format: int


class State(_Header, frozen=True):
    node_name: str
    saved_at: float
    memory: Memory = Memory()
    node: Fact[NodeLookup] = Fact()
    api_service: Fact[ApiService] = Fact()
    canary_pod: Fact[CanaryPod] = Fact()
    dead_tunnels: tuple[DeadTunnel, ...] = ()  # for `nodeagent trace`, which sends nothing

    @property
    def is_kept_up(self) -> bool:
        """Whether a daemon still writes it."""
        return self.age < 1.5 * SAVE_AT_LEAST_EVERY

    @property
    def age(self) -> float:
        """Either way round: after the clock was set back, nobody knows how old it is."""
        return abs(time.time() - self.saved_at)

    def usable_memory(self, log_window: float) -> Memory:
        """After a long absence, what changed meanwhile is no news, and what stood then may not have stood since."""
        if self.age < log_window:
            return self.memory
        return replace(self.memory, standing={}, object_uids={}, deleted_objects=(), lost_upcalls=None, process_ids={})

    def resumed_memory(self, log_window: float) -> Memory:
        """The usable memory, with a note that nothing has watched its findings since it was stored."""
        unwatched = {
            reason: replace(
                standing,
                unseen_since=standing.unseen_since or self.saved_at,
                lapsed=standing.lapsed or self.age >= log_window,
            )
            for reason, standing in self.memory.standing.items()
        }
        return replace(self.usable_memory(log_window), standing=unwatched)


class _Unusable(Exception):
    """The arguments are why, and the suffix under which to set the file aside, if it may be."""


class StateFile:
    def __init__(self, settings: Settings) -> None:
        self._path = settings.state_dir / "state.json"
        self._node_name = settings.node_name
        self._may_write = not settings.one_shot
        self._warned = False
        self._lock: int | None = None
        self._said_it_is_taken = False

    def peek(self) -> State | None:
        """As `load`, but it leaves a bad file where it is, and says nothing."""
        try:
            return self._read()
        except _Unusable:
            return None

    def load(self) -> State | None:
        try:
            return self._read()
        except _Unusable as unusable:
            why, suffix = unusable.args
            if suffix:
                self._set_aside(why, suffix)
            else:
                self._leave_alone(why)
            return None

    def _read(self) -> State | None:
        try:
            with self._path.open("rb") as file:
                data = file.read(MAX_BYTES)
            stored_format = msgspec.json.decode(data, type=_Header).format
            if stored_format > FORMAT:
                raise _Unusable(f"has format {stored_format}, from a newer nodeagent", None)
            state = msgspec.json.decode(data, type=State)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _Unusable(f"cannot be read: {error.strerror}", None) from None
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise _Unusable(f"is corrupt ({error})", "corrupt") from None
        if state.node_name != self._node_name:
            raise _Unusable("is another node's", "other-node")
        return state

    def save_if_ours(self, state: State) -> None:
        """The folder is the first daemon's to write in, until that one ends."""
        if self._lock is not None or self._claim():
            self.save(state)

    def _claim(self) -> bool:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            folder = os.open(self._path.parent, os.O_RDONLY)
        except OSError as error:
            self._cannot_write(error)
            return False
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(folder)
            if not self._said_it_is_taken:
                log.warning("Another nodeagent keeps its state in %s. Storing nothing meanwhile.", self._path.parent)
            self._said_it_is_taken = True
            return False
        except OSError:  # this file system has no locks
            pass
        self._lock = folder
        self.load()  # sets a bad file aside, and spares a newer release's
        return True

    def save(self, state: State) -> None:
        """All or nothing. It waits for the disk, so call it in a thread."""
        if not self._may_write:
            return
        partial = self._with_suffix("new")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(msgspec.json.encode(state))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._path)
        except OSError as error:
            self._cannot_write(error)

    def _cannot_write(self, error: OSError) -> None:
        if not self._warned:
            log.warning("Cannot write %s: %s. A restart will forget what is new.", self._path, error.strerror)
        self._warned = True

    def _leave_alone(self, why: str) -> None:
        log.warning("%s %s. Leaving it as it is, and going on without stored state.", self._path, why)
        self._may_write = False

    def _set_aside(self, why: str, suffix: str) -> None:
        if not self._may_write:
            self._leave_alone(why)
            return
        try:
            log.warning("%s %s. Set aside as %s.", self._path, why, self._path.replace(self._with_suffix(suffix)))
        except OSError:
            self._leave_alone(why)

    def _with_suffix(self, suffix: str) -> Path:
        return self._path.with_name(f"{self._path.name}.{suffix}")
