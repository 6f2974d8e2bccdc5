"""What the daemon keeps across restarts, in one file of the state folder."""

import time

from msgspec.structs import replace

from nodeagent.agent.stored_file import Stored, StoredFile
from nodeagent.model.facts import ApiService, CanaryPod, Fact, NodeLookup
from nodeagent.model.snapshot import Memory
from nodeagent.settings import Settings
from nodeagent.trace.dead_tunnels import DeadTunnel

FORMAT = 1
SAVE_AT_LEAST_EVERY = 60.0  # so that the stored Node's age is known to within this


class State(Stored, frozen=True):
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
        return replace(self.memory, standing={}, object_uids={}, deleted_objects=(), process_ids={})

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
        # OVS may have been restarted meanwhile too, which adds to the lost upcalls.
        return replace(self.usable_memory(log_window), standing=unwatched, lost_upcalls=None)


class StateFile(StoredFile[State]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "state.json", State, FORMAT)
