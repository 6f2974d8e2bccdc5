"""Incidents of one node or of many, on one timeline."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from nodeagent.model.incidents import INCIDENTS_SCHEMA, Incident, NodeIncidents, Span
from nodeagent.model.text import counted, listed, printable, stamp
from nodeagent.render.text import WIDTH

_SKEW = 5.0  # seconds. The API's clock is known only to within one
_CANNOT_TELL = "(cannot tell)"


class Entry(Struct, frozen=True):
    node: str
    start: datetime
    end: datetime
    seconds: float
    state: str
    severity: str
    reason: str | None
    summary: str
    has_report: bool


class Missed(Struct, frozen=True):
    node: str
    problem: str
    detail: str | None = None


class Timeline(Struct, frozen=True, kw_only=True):
    schema: int = INCIDENTS_SCHEMA
    since: datetime | None  # from then on, every node that answered has a record
    incidents: tuple[Entry, ...]  # by their start
    missed: tuple[Missed, ...]
    notes: tuple[str, ...]


def timeline(
    records: Sequence[NodeIncidents], since: datetime | None, missed: Iterable[Missed] = (), notes: Iterable[str] = ()
) -> Timeline:
    entries = (
        _entry(record.node, incident)
        for record in records
        for incident in record.incidents
        if since is None or incident.lasts_until(since)
    )
    starts = [record.kept_since for record in records]
    return Timeline(
        since=max(*starts, since or starts[0]) if starts else None,
        incidents=tuple(sorted(entries, key=lambda entry: (entry.start, entry.node))),
        missed=tuple(missed),
        notes=(*notes, *_notes(records, since)),
    )


def _entry(node: str, each: Incident) -> Entry:
    seconds = round(each.length.total_seconds(), 3)
    return Entry(
        node, each.start, each.end, seconds, each.state, each.severity, each.reason, each.summary, bool(each.snapshots)
    )


def _notes(records: Sequence[NodeIncidents], since: datetime | None) -> Iterator[str]:
    if late := [record for record in records if since and record.kept_since > since]:
        yield f"The record begins later on {listed(f'{each.node} ({stamp(each.kept_since)})' for each in late)}."
    if full := [record for record in records if record.dropped]:
        count = counted(sum(record.dropped for record in full), "incident")
        yield f"{count} gave way to newer ones on {listed(each.node for each in full)}, brief and repeated ones first."
    if names := [record.node for record in records if record.only_in_memory]:
        yield f"The state folder cannot be written on {listed(names)}. A restart of the agent would forget what is new."
    if skewed := [f"{each.node} ({-each.clock_offset:+.0f} s)" for each in records if abs(each.clock_offset) > _SKEW]:
        yield f"Times are by each node's clock, which differs from the API's on {listed(skewed)}."


def render_timeline(line: Timeline, for_report: str | None = "nodeagent diagnose") -> str:
    """`for_report` is the command that takes --at."""
    lines = list(_table(line.incidents))
    if line.since and not line.incidents:
        by = " by the nodes that answered" if line.missed else ""
        lines.append(f"No incident was recorded{by} since {stamp(line.since)}.")
    after = [*describe_missed(line.missed), *line.notes]
    if any(entry.state == "unwatched" for entry in line.incidents):
        after.append("A length with + is the least: the agent stopped before the incident ended.")
    after = [part for note in after for part in textwrap.wrap(printable(note), WIDTH, break_on_hyphens=False)]
    if for_report and (reported := [entry for entry in line.incidents if entry.has_report]):
        longest = max(reported, key=lambda entry: (entry.severity == "critical", entry.seconds))
        after.append(f"For a whole report: {for_report} --at START, such as {stamp(longest.start)}")
    return "\n\n".join("\n".join(part) for part in (lines, after) if part) + "\n"


def describe_missed(missed: Iterable[Missed]) -> Iterator[str]:
    alike = defaultdict(list)
    for each in missed:
        alike[each.problem].append(each)
    for problem, group in alike.items():
        details = {each.detail for each in group}
        detail = f": {group[0].detail}" if len(details) == 1 and group[0].detail else ""
        yield printable(f"Missed {listed((each.node for each in group), 8)}: {problem}{detail}.")


def _table(entries: Sequence[Entry]) -> Iterator[str]:
    if not entries:
        return
    rows = [("START", "LENGTH", "NODE", "SEVERITY", "CAUSE")]
    for each in entries:
        cause = printable(each.reason or _CANNOT_TELL, 64)
        rows.append((stamp(each.start), _length(each.seconds, each.state), printable(each.node), each.severity, cause))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, summary in zip(rows, ("", *(each.summary for each in entries)), strict=True):
        start = "".join(f"{cell:{width}}  " for cell, width in zip(row, widths, strict=True))
        yield (start + printable(summary, max(WIDTH - len(start), 60))).rstrip()


def _length(seconds: float, state: str) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if hours:
        text = f"{days}d{hour:02}h" if days else f"{hour}h{minute:02}m"
    else:
        text = f"{minute}m{second:02}s" if minute else f"{second}s" if second else "<1s"
    return text + {"ongoing": " so far", "unwatched": "+"}.get(state, "")


def describe_incident(incident: Incident) -> str:
    length = _length(incident.length.total_seconds(), incident.state)
    return printable(f"{incident.reason or 'status unknown'} from {stamp(incident.start)}, for {length}")


def why_none_at(record: NodeIncidents, span: Span) -> str:
    """It never says that the node was well: the agent may not have run."""
    words = [f"no incident of {record.node} is kept for {stamp(span.start)}"]
    if span.end <= record.kept_since:
        words.append(f"Its record begins at {stamp(record.kept_since)}")
    elif record.dropped:
        words.append("Some brief or repeated ones gave way to newer ones")
    if before := [each for each in record.incidents if each.start < span.start]:
        words.append(f"Before it: {describe_incident(before[-1])}")
    if after := [each for each in record.incidents if each.start >= span.start]:
        words.append(f"After it: {describe_incident(after[0])}")
    return ". ".join(words) + "."
