"""What checks return, and the report that is built from it."""

from collections.abc import Collection
from datetime import UTC, datetime
from enum import Flag, auto
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from nodeagent.model.facts import Value
from nodeagent.model.facts.traces import Ending
from nodeagent.model.reasons import Reason

Severity = Literal["info", "warning", "critical"]
Status = Literal["ok", "warning", "critical", "unknown"]
CheckStatus = Literal["ok", "failing", "unknown", "skipped"]
Scope = Literal["node", "control-plane"]
Evidence = dict[str, str | int]

REPORT_SCHEMA = 1
MAX_SUBJECTS = 10  # of one finding
ONLY_DEFAULT_NETWORK = frozenset({"default"})
_END_OF_9999 = 253_402_300_799
SEVERITY_RANK: dict[Severity, int] = {"info": 0, "warning": 1, "critical": 2}
EXIT_STATUS: dict[Status, int] = {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}


class Subject(Value, frozen=True):
    """What a fault is about. A field that is empty means all of that kind, or that it is not known which."""

    pods: frozenset[str] = frozenset()  # namespace/name
    ports: frozenset[str] = frozenset()  # OVN's logical ports
    peers: frozenset[str] = frozenset()  # node names
    families: frozenset[int] = frozenset()  # 4 and 6
    packets: frozenset[str] = frozenset()  # their destination addresses, as they were sent
    networks: frozenset[str] = ONLY_DEFAULT_NETWORK  # by OVN's names for them

    def overlaps(self, other: "Subject") -> bool:
        """Whether they share something in each respect that both name."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return all(not mine or not theirs or mine & theirs for mine, theirs in pairs)

    def is_within(self, others: Collection["Subject"]) -> bool:
        """Whether together they take in all that this is about. One that names nothing in a respect takes in all."""
        respects = zip(astuple(self), *map(astuple, others), strict=True)
        return bool(others) and all(not all(theirs) or not mine.difference(*theirs) for mine, *theirs in respects)


class Trait(Flag):
    """What sets a case apart from others of its reason, where that changes what it explains."""

    NO_POD = auto()  # the program is down because its pod is gone
    UNROUTED = auto()  # the host has no route to the address in question
    SPARES_NEW_PORTS = auto()  # no pod's port waits for what was refused
    NAMED_BY_OVNKUBE = auto()  # a saved log has an exit of ovnkube whose error points to it


NO_TRAITS = Trait(0)


class Drop(Value, frozen=True):
    """How the trace of a probe's packet ended."""

    symptom: Reason  # the probe's own finding
    ending: Ending
    bridge: str | None = None


class Observation(Value, frozen=True):
    """A fault as one check sees it, before it is weighed against the others."""

    reason: Reason
    severity: Severity
    summary: str
    evidence: Evidence = {}  # also fills the placeholders in the reason's commands
    first_seen: float | None = None  # for evidence with times of its own, such as log lines
    last_seen: float | None = None
    presumed: bool = False  # counts only while a failing probe has no other cause
    about: Subject = Subject()
    scope: Scope | None = None  # where the facts put the fault elsewhere than its runbook does
    may_be_ours: bool = False  # it is not blamed on the node, but nothing has cleared the node either
    past: bool = False  # it was logged, and nothing shows that it still stands
    # The table of causes reads these, and never the evidence, whose words are free to change.
    program: str | None = None  # the daemon or container, where the reason covers several
    traits: Trait = NO_TRAITS
    drop: Drop | None = None


class Outcome(Value, frozen=True):
    status: CheckStatus
    detail: str
    observations: tuple[Observation, ...] = ()
    not_tried: tuple[str, ...] = ()  # kinds of traffic, in the words of the verdict line


class NextStep(Struct, frozen=True):
    text: str
    command: str | None
    where: Literal["node", "cluster"]
    disruptive: bool


class Affected(Struct, frozen=True):
    """One subject of a finding. It can be better off than the finding's worst, or have another cause."""

    kind: Literal["pod", "port", "peer", "network"]
    name: str
    network: str | None  # None: all of them
    severity: Severity
    explained_by: Reason | None


class Finding(Struct, frozen=True):
    reason: Reason
    severity: Severity
    scope: Scope
    explained_by: Reason | None
    summary: str
    evidence: Evidence
    next_steps: tuple[NextStep, ...]
    since: datetime
    last_seen: datetime
    subjects: tuple[Affected, ...] = ()  # the worst first
    more_subjects: int = 0


class CheckResult(Struct, frozen=True):
    name: str
    status: CheckStatus
    detail: str


class Hop(Struct, frozen=True):
    name: str
    state: Literal["good", "broken", "unknown"]
    reason: Reason | None = None  # what broke it


class Path(Struct, frozen=True):
    name: str
    hops: tuple[Hop, ...]


class HistoryEntry(Struct, frozen=True, omit_defaults=True):
    time: datetime
    change: Literal["appeared", "cleared", "node_uid", "node_subnet"]
    reason: str | None
    severity: Severity | None
    summary: str
    count: int = 1  # above 1, it is the latest of so many such changes
    first_time: datetime | None = None  # of the first of those


class Report(Struct, frozen=True, kw_only=True):
    schema: int = REPORT_SCHEMA
    node: str
    time: datetime
    status: Status
    node_status: Status
    findings: tuple[Finding, ...]
    checks: tuple[CheckResult, ...]
    paths: tuple[Path, ...] = ()
    history: tuple[HistoryEntry, ...] = ()  # the last few entries, oldest first
    not_tried: tuple[str, ...] = ()  # kinds of traffic that the status says nothing about


def moment(timestamp: float) -> datetime:
    """Clamped, as a log line or an edited snapshot can hold any time."""
    return datetime.fromtimestamp(int(min(max(timestamp, 0), _END_OF_9999)), UTC)
