"""What the daemon keeps across restarts, in one file of the state folder."""

import logging
import os
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nodeagent.model.facts import ApiService, CanaryPod, Fact, NodeLookup, Value
from nodeagent.model.snapshot import Memory
from nodeagent.settings import Settings

FORMAT = 1
MAX_BYTES = 4 << 20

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

    @property
    def age(self) -> float:
        """Either way round: after the clock was set back, nobody knows how old it is."""
        return abs(time.time() - self.saved_at)

    def usable_memory(self, log_window: float) -> Memory:
        """After a long absence, what changed meanwhile is no news, and what stood then may not have stood since."""
        if self.age < log_window:
            return self.memory
        return replace(self.memory, standing={}, object_uids={}, deleted_objects=(), lost_upcalls=None, process_ids={})


class StateFile:
    def __init__(self, settings: Settings) -> None:
        self._path = settings.state_dir / "state.json"
        self._node_name = settings.node_name
        self._may_write = not settings.one_shot
        self._warned = False

    def load(self) -> State | None:
        try:
            with self._path.open("rb") as file:
                data = file.read(MAX_BYTES)
            stored_format = msgspec.json.decode(data, type=_Header).format
            if stored_format > FORMAT:
                self._leave_alone(f"has format {stored_format}, from a newer nodeagent")
                return None
            state = msgspec.json.decode(data, type=State)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            self._leave_alone(f"cannot be read: {error.strerror}")
            return None
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            self._set_aside(f"is corrupt ({error})", "corrupt")
            return None
        if state.node_name != self._node_name:
            self._set_aside("is another node's", "other-node")
            return None
        return state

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
