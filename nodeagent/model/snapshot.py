"""Everything that one diagnosis depends on, so that a saved one gives the same report anywhere."""

from typing import Literal

from nodeagent.model.facts import Facts, Value
from nodeagent.model.report import Evidence, HistoryEntry, Report, Severity

NameOrigin = Literal["given", "certificate", "hostname"]
_ROUNDING = 1.0  # the kubelet and ovnkube write whole seconds


class Thresholds(Value, frozen=True, omit_defaults=False):
    log_window: float = 600.0
    pod_grace: float = 120.0


class Event(Value, frozen=True):
    """Something that only a comparison with the past shows. It expires like a log line."""

    time: float
    severity: Severity
    summary: str
    evidence: Evidence = {}


class Standing(Value, frozen=True):
    since: float
    severity: Severity
    checks: tuple[str, ...] = ()  # those that found it
    elsewhere: bool = False  # it is the control plane's fault, or a symptom of one
    unseen_since: float | None = None  # from then on its checks could not run, or the agent did not
    lapsed: bool = False  # the agent was away for so long that the fault may have gone and come back
    rests_on: tuple[str, ...] = ()  # the facts without which it would not have been found


class Memory(Value, frozen=True):
    """What earlier looks left behind. Keys that are reasons are plain text, so that any release can read them."""

    standing: dict[str, Standing] = {}
    events: dict[str, Event] = {}
    history: tuple[HistoryEntry, ...] = ()

    cluster_uid: str | None = None
    revision: int | None = None
    node_uid: str | None = None
    node_revision: int | None = None
    node_subnets: tuple[str, ...] = ()
    object_uids: dict[str, str] = {}  # the last that each tracked object had
    deleted_objects: tuple[str, ...] = ()

    uplinks: tuple[str, ...] = ()
    lost_upcalls: int | None = None
    process_ids: dict[str, int] = {}
    restarts: dict[str, int] = {}

    given_up: dict[str, Event] = {}  # by object: what the running ovnkube has left wrong, however long ago


class ClockStep(Value, frozen=True):
    """The node's clock was set, between two looks. Their times are by the clock as the step left it."""

    by: float
    after: float
    before: float


class Snapshot(Value, frozen=True):
    node_name: str
    time: float
    facts: Facts
    thresholds: Thresholds = Thresholds()
    memory: Memory = Memory()
    name_origin: NameOrigin = "given"
    cluster_clock_offset: float = 0.0  # the API's clock less the node's
    in_cluster: bool = True  # False: no sign of a cluster, so nothing was sent
    booted_at: float | None = None
    clock_steps: tuple[ClockStep, ...] = ()  # oldest first
    watched_for: float | None = None  # seconds since the agent started. It knows of no step before that
    kernel_release: str | None = None
    collection_took: float = 0.0  # an archive's facts may be this much older than its time

    @property
    def cluster_time(self) -> float:
        return self.time + self.cluster_clock_offset

    def by_present_clock(self, timestamp: float) -> float:
        """A time that was written on this node, corrected for the steps of its clock since.

        After a step back two moments have the same time, and the later is taken.
        """
        correction, until = 0.0, self.time
        for step in reversed(self.clock_steps):
            if step.after - _ROUNDING <= timestamp <= until + _ROUNDING:
                break
            correction, until = correction + step.by, step.before - step.by
        return timestamp + correction if timestamp <= until + _ROUNDING else timestamp

    def age(self, timestamp: float) -> float:
        """Of a time that was written on this node. A plain difference would count a step of the clock too."""
        return self.time - self.by_present_clock(timestamp)

    def is_recent(self, timestamp: float) -> bool:
        """Within the log window. Either way round, so that a clock set back cannot pin a finding."""
        return abs(self.time - timestamp) < self.thresholds.log_window


class Assessment(Value, frozen=True):
    snapshot: Snapshot
    report: Report
    memory: Memory  # for the next snapshot
