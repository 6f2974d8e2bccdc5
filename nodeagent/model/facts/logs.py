"""What the daemons have logged."""

from nodeagent.model.facts.fact import Value
from nodeagent.model.facts.ovs import PortRecord


class LogEvent(Value, frozen=True):
    """The lines of one catalogue entry about one subject, since their writer last started."""

    kind: str
    subject: str  # a bridge, port, peer or namespace/pod; empty where the entry has none
    count: int
    first_seen: float
    last_seen: float
    message: str  # the latest one, clipped
    fields: dict[str, str] = {}
    suppressed: int = 0  # at most this many more fell to the writer's rate limit
    healed: bool = False  # a later line says that it is over
    relapsed_at: float | None = None  # when it came back after that


class Log(Value, frozen=True):
    origin: str  # a path, or the journal
    events: tuple[LogEvent, ...] = ()
    claimed_management_port: PortRecord | None = None  # ovn-controller's last `Claiming` line, however old
    read_since: float | None = None  # set where the log held too much to read the whole window
    short_runs: tuple[LogEvent, ...] = ()  # too few lines to be a fault by themselves, though they can explain one
    ends_at: float | None = None  # the last line of a saved log, which may have been collected before the rest
    is_disk_full: bool = False
