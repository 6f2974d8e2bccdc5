"""What a node keeps of the times when it was not `ok`. They are stored: a new field goes last, with a default."""

from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

INCIDENTS_SCHEMA = 1
Trouble = Literal["unknown", "warning", "critical"]
TROUBLE_RANK: dict[Trouble, int] = {"unknown": 0, "warning": 1, "critical": 2}
Time = Annotated[datetime, Meta(tz=True)]
_SECOND = timedelta(seconds=1)


class Span(NamedTuple):
    """A time as exactly as it was given: 02:10 is a whole minute."""

    start: datetime
    length: timedelta = _SECOND

    @property
    def end(self) -> datetime:
        return self.start + self.length


class KeptSnapshot(Struct, frozen=True):
    id: int
    time: Time
    status: Trouble
    size: int  # in bytes, packed


class Incident(Struct, frozen=True):
    """A stretch of time in which the status was not `ok`, and the first cause stayed the same."""

    start: Time
    end: Time  # unless it has ended, when it was last seen
    state: Literal["ongoing", "ended", "unwatched"]  # unwatched: it still stood when the agent stopped
    severity: Trouble  # the worst
    reason: str | None  # None while the status is `unknown`
    summary: str
    snapshots: tuple[KeptSnapshot, ...] = ()  # oldest first

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    def lasts_until(self, time: datetime) -> bool:
        return self.end >= time or self.state == "ongoing"

    def snapshot_for(self, time: datetime) -> KeptSnapshot | None:
        earlier = [kept for kept in self.snapshots if kept.time <= time]
        return earlier[-1] if earlier else next(iter(self.snapshots), None)


class NodeIncidents(Struct, frozen=True, kw_only=True):
    schema: int = INCIDENTS_SCHEMA
    node: str
    kept_since: Time  # nothing is known of the time before
    incidents: tuple[Incident, ...] = ()  # oldest first
    dropped: int = 0  # to make room
    only_in_memory: bool = False  # the state folder cannot be written
    clock_offset: float = 0.0  # the API's clock less the node's

    def at(self, span: Span) -> Incident | None:
        """The one that filled most of the span. A start that is copied from `history` names its own incident."""

        def fit(incident: Incident) -> tuple[bool, timedelta]:
            if span.length <= _SECOND and incident.start >= span.start:
                return True, incident.length
            return False, min(incident.end, span.end) - max(incident.start, span.start)

        standing = (each for each in self.incidents if each.start < span.end and each.lasts_until(span.start))
        return max(standing, key=fit, default=None)
