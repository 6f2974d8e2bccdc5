"""The forms of the catalogue's entries.

A pattern matches the start of a message. Its named groups are the evidence.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from nodeagent.model.facts import OVS_PROCESSES
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Severity

ANY_MODULE = "*"
# OVS lets one line a minute through its strictest limiters, so a longer silence ends a run.
RUN_GAP = 180.0


class Persists(NamedTuple):
    """A message that is a fault only in a run of so many lines, over so many seconds."""

    lines: int
    seconds: float
    # What a shorter run is worth when a saved log ends on it. None: not even a note, as every start has one.
    at_end_of_log: Severity | None = "warning"
    gap: float = RUN_GAP


class Harm(NamedTuple):
    kind: str  # kept in snapshots, so it never changes
    reason: Reason
    modules: str
    pattern: str
    summary: str  # may name the pattern's groups, and {daemon}
    # `critical` holds only beside failing traffic. `info` is a warning where the node's state bears it out.
    severity: Severity = "warning"
    subject: str | None = None  # the group that tells one case from another
    persists: Persists | None = None
    grace: float = 0.0  # seconds for a Recovery to follow, before it is more than a note
    writers: tuple[str, ...] = OVS_PROCESSES
    evidence: Mapping[str, str] = {}  # what the message implies but does not say
    # How long a saved log must go on without it to show that it is over. Infinite where it is said only once.
    quiet: float = 600.0
    fatal: bool = False  # its writer ends on it


class Recovery(NamedTuple):
    """A message that ends earlier ones: those with the same subject, or all where it has none."""

    modules: str
    pattern: str
    kinds: tuple[str, ...]
    effect: Literal["heals", "refutes"] = "heals"
    subject: str | None = None


class Routine(NamedTuple):
    """A message that must not alarm. It overrules any Harm that matches too."""

    modules: str
    pattern: str


Entry = Harm | Recovery | Routine
Found = tuple[Harm | Recovery, dict[str, str]]  # with the values of its groups
