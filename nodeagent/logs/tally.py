"""Counts the harmful lines of one log, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from nodeagent.logs.entries import Harm, Persists, Recovery
from nodeagent.logs.packets import packet_evidence
from nodeagent.model.facts import LogEvent
from nodeagent.model.text import MAX_TEXT

MAX_SUBJECTS = 32


class Events:
    """Events by kind and subject. Past `most` subjects of a kind, the one that has been quiet for longest goes."""

    def __init__(self, most: int = MAX_SUBJECTS) -> None:
        self._most = most
        self._by_kind: dict[str, dict[str, LogEvent]] = defaultdict(dict)

    def __iter__(self) -> Iterator[LogEvent]:
        return (event for events in self._by_kind.values() for event in events.values())

    def of_kind(self, kind: str) -> dict[str, LogEvent]:
        return self._by_kind[kind]

    def add(self, event: LogEvent, gap: float) -> LogEvent:
        """Merge it with its earlier lines, unless those ended more than `gap` seconds before."""
        events = self._by_kind[event.kind]
        earlier = events.pop(key := _key(event), None)
        if earlier and abs(event.last_seen - earlier.last_seen) <= gap:
            event = replace(
                earlier if earlier.last_seen > event.last_seen else event,
                healed=event.healed,
                count=earlier.count + event.count,
                first_seen=min(earlier.first_seen, event.first_seen) or event.first_seen,
                suppressed=earlier.suppressed + event.suppressed,
                relapsed_at=event.first_seen if earlier.healed else earlier.relapsed_at,
            )
        events[key] = event
        if len(events) > self._most:
            del events[next(iter(events))]
        return event

    def discard(self, event: LogEvent) -> None:
        del self._by_kind[event.kind][_key(event)]


def _key(event: LogEvent) -> str:
    """Drops are kept by destination, or the packet that explains a failing probe would give way to any later one."""
    if event.kind.startswith(("translation-", "resubmit-")):
        return f"{event.subject} {packet_evidence(event.fields.get('flow', '')).get('destination')}"
    return event.fields.get("cause", event.subject)  # a saved log keeps ovnkube's exits apart by their causes


class Tally:
    def __init__(self, window: float) -> None:
        self.faults = Events()
        self.short_runs = Events()  # of messages that are a fault only if they persist, and have not yet
        self._window = window

    def add(self, harm: Harm, fields: dict[str, str], message: str, time: float, suppressed: int = 0) -> None:
        line = LogEvent(
            kind=harm.kind,
            subject=fields.get(harm.subject or "", "")[:MAX_TEXT],
            count=1,
            first_seen=time,
            last_seen=time,
            message=message[:MAX_TEXT],
            fields=fields,
            suppressed=suppressed,
        )
        if evidence := self._once_it_persists(line, harm.persists) if harm.persists else line:
            self.faults.add(evidence, self._window)

    def recover(self, recovery: Recovery, fields: dict[str, str]) -> None:
        for events in (each.of_kind(kind) for each in (self.faults, self.short_runs) for kind in recovery.kinds):
            for subject in events.keys() & {fields[recovery.subject]} if recovery.subject else list(events):
                if recovery.effect == "refutes":
                    del events[subject]
                else:
                    events[subject] = replace(events[subject], healed=True)

    def _once_it_persists(self, line: LogEvent, rule: Persists) -> LogEvent | None:
        fault = self.faults.of_kind(line.kind).get(line.subject)
        if fault and not fault.healed and abs(line.last_seen - fault.last_seen) <= rule.gap:
            return line
        if (earlier := self.short_runs.of_kind(line.kind).get(line.subject)) and earlier.healed:
            self.short_runs.discard(earlier)
        run = self.short_runs.add(line, rule.gap)
        if run.count + run.suppressed < rule.lines or run.last_seen - run.first_seen < rule.seconds:
            return None
        self.short_runs.discard(run)
        return run
