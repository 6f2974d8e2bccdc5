"""What is kept of one file."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nodeagent.logs.tally import Events, Tally
from nodeagent.model.facts import PortRecord
from nodeagent.saved_logs.clock import Clock
from nodeagent.saved_logs.places import Place

# A pasted file can hold several programs' lines, and a program runs on only for as long as lines of its form do.
Form = Literal["ovs", "klog", "any"]
BOOT = "boot"  # in place of a writer that started
ANY_DAEMON = ""
# The kinds of line that the catalogue lacks. Such lines belong together until the log goes on without them.
ERROR, WARNING = "unjudged-error", "unjudged-warning"
ONE_RUN = 180.0


class Position(NamedTuple):
    time: float  # 0 where the line has none
    line: int


@dataclass
class Lines:
    """Of one kind, without those that another file has too."""

    first: Position
    count: int = 0
    times: "array[float]" = field(default_factory=lambda: array("d"))


@dataclass
class Part:
    """The lines of one host. A journal can hold several."""

    tallies: dict[str | None, Tally] = field(default_factory=dict)  # by writer, so that none recovers for another
    unjudged: Events = field(default_factory=Events)
    lines: dict[str, Lines] = field(default_factory=dict)  # by kind
    starts: dict[str, Position] = field(default_factory=dict)  # the last of each writer
    recoveries: dict[str, Position] = field(default_factory=dict)  # the last for each kind, whatever its subject
    ends: dict[Form, float] = field(default_factory=dict)
    writers: set[str] = field(default_factory=set)
    claims: dict[str, PortRecord] = field(default_factory=dict)  # of management ports


class Source(NamedTuple):
    """Where a line says that it comes from. Most say nothing."""

    host: str = ""
    pod: str = ""


@dataclass
class SavedFile:
    path: str
    modified: float
    place: Place
    is_in_archive: bool  # as far as was known when it was read
    parts: dict[Source, Part] = field(default_factory=lambda: defaultdict(Part))
    clock: Clock = field(default_factory=Clock)
    lines: int = 0
    understood: bool = False
    unlisted: int = 0  # warnings and errors that the catalogue lacks
    first_unlisted: int = 0
    unread: str = ""  # why a part of it was not read

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path
