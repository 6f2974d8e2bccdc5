"""Each log as a whole, across its files: whose it is, and whether its writer outlived an error."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.logs.entries import Harm
from nodeagent.logs.observations import CRASH_LOOP, why_over
from nodeagent.logs.ovnkube import FATAL
from nodeagent.logs.writers import MULTUS, OTHER, OVNKUBE
from nodeagent.model.facts import LogEvent
from nodeagent.model.reasons import Reason
from nodeagent.saved_logs.clock import has_date, with_year
from nodeagent.saved_logs.places import PREVIOUS
from nodeagent.saved_logs.recognition import harm_of
from nodeagent.saved_logs.saved_file import ANY_DAEMON, BOOT, Part, Position, SavedFile, Source

# A log that ends sooner than this after a line cannot show that the line did not come again.
QUIET_ENOUGH = 60.0
_PRIVATE_FIELDS = ("form", "past", "key", "cause", "line")  # only the reading has a use for them


class Chapter(NamedTuple):
    """One host's part of one file."""

    file: SavedFile
    part: Part
    written_by: float

    def dated(self, time: float) -> float:
        return with_year(time, self.written_by)

    def sightings(self, events: Iterable[LogEvent], *, are_short_runs: bool = False) -> Iterator["Sighting"]:
        for event in events:
            first, last = self.dated(event.first_seen), self.dated(event.last_seen)
            relapsed = event.relapsed_at and self.dated(event.relapsed_at)
            dated = replace(event, first_seen=first, last_seen=last, relapsed_at=relapsed)
            yield Sighting(dated, self, are_short_runs, last != event.last_seen)

    @property
    def end(self) -> float:
        return max(map(self.dated, self.part.ends.values()), default=0.0)


class Sighting(NamedTuple):
    event: LogEvent  # with its year
    chapter: Chapter
    is_short_run: bool  # of a message that is a fault only if it goes on
    lacked_year: bool

    @property
    def harm(self) -> Harm:
        return harm_of(self.event)

    @property
    def evidence(self) -> dict[str, str]:
        return {name: value for name, value in self.event.fields.items() if name not in _PRIVATE_FIELDS}


@dataclass
class History:
    source: Source
    chapters: list[Chapter] = field(default_factory=list)
    collected_at: float = 0.0  # a time until which the log is known to be complete
    restarts: int = 0

    def sightings(self) -> Iterator[Sighting]:
        for chapter in self.chapters:
            for tally in chapter.part.tallies.values():
                yield from chapter.sightings(tally.faults)
                yield from chapter.sightings(tally.short_runs, are_short_runs=True)

    def events_of(self, writer: str) -> Iterator[LogEvent]:
        """As for the agent, a daemon's start ends all but its crashes, and what ovnkube logged outlives its own."""
        for each in self.sightings():
            event, harm = each.event, each.harm
            if each.is_short_run or writer not in harm.writers or event.fields.get("daemon", writer) != writer:
                continue
            restarted = writer != OVNKUBE and self.has_restarted(each)
            healed = self.why_over(each) is not None if event.kind == FATAL else restarted or self.is_healed(each)
            if harm.fatal or not restarted:
                yield replace(event, fields=each.evidence, healed=healed)

    def why_over(self, sighting: Sighting) -> str | None:
        if "past" in sighting.event.fields:
            return "It runs now."
        harm, restarted = sighting.harm, self.has_restarted(sighting)
        is_dead = harm.fatal and self.source.host and not restarted  # a journal goes on without such a program
        return why_over(
            harm,
            healed=self.is_healed(sighting),
            restarted=restarted,
            exits=self._exits(sighting.event.fields.get("daemon")) if harm.fatal and restarted else 0,
            restarts=self.restarts,
            quiet=0.0 if is_dead else self.quiet_after(sighting),
        )

    def is_healed(self, sighting: Sighting) -> bool:
        kind = sighting.event.kind
        others = (chapter for chapter in self.chapters if chapter is not sighting.chapter)
        return sighting.event.healed or any(_follows(each, each.part.recoveries.get(kind), sighting) for each in others)

    def has_restarted(self, sighting: Sighting) -> bool:
        fields, run = sighting.event.fields, sighting.chapter.file.place.run
        daemon = fields.get("daemon")

        def is_its_own(writer: str) -> bool:
            if writer in (BOOT, daemon):
                return True
            return fields.get("form") == "ovs" and (writer == ANY_DAEMON or (daemon is None and writer != "ovnkube"))

        return any(
            (run is not None and chapter.file.lines and (later := chapter.file.place.run) is not None and later > run)
            or any(_follows(chapter, start, sighting) for who, start in chapter.part.starts.items() if is_its_own(who))
            for chapter in self.chapters
        )

    def ends_in(self, sighting: Sighting, within: float) -> bool:
        """Whether nothing shows that a line of unknown weight has stopped coming."""
        event, chapter = sighting.event, sighting.chapter
        is_ovnkubes = event.fields.get("daemon", OVNKUBE) == OVNKUBE and event.fields.get("form") == "klog"
        if event.healed or (is_ovnkubes and _follows(chapter, chapter.part.recoveries.get(event.kind), sighting)):
            return False
        if self.has_restarted(sighting) and self.restarts < CRASH_LOOP:
            return False
        return self._time_after(event, self.collected_at) < within

    def quiet_after(self, sighting: Sighting) -> float:
        place = sighting.chapter.file.place
        # A part of the network that is broken can fall silent. A client that is still cut off does not.
        is_client = OTHER in sighting.harm.writers or place.writer == MULTUS
        silence_tells = is_client or sighting.harm.reason is Reason.OVSOverloaded or place.run == PREVIOUS
        return self._time_after(sighting.event, self.collected_at if silence_tells else 0.0)

    def _time_after(self, event: LogEvent, complete_until: float) -> float:
        if not event.last_seen:
            return 0.0
        form = "any" if self.source != Source() else event.fields.get("form", "any")
        ends = [each.dated(end) for each in self.chapters for of, end in each.part.ends.items() if of == form]
        comparable = (end for end in (*ends, complete_until) if has_date(end) == has_date(event.last_seen))
        return max(comparable, default=event.last_seen) - event.last_seen

    def _exits(self, daemon: str | None) -> int:
        exits = (each.event for each in self.sightings() if each.harm.fatal)
        return sum(each.count for each in exits if each.fields.get("daemon") == daemon)


def histories(files: Iterable[tuple[SavedFile, float]]) -> list[History]:
    """From each file, with a time by which it was written."""
    chapters: dict[tuple[str, Source], list[Chapter]] = defaultdict(list)
    for file, written_by in files:
        for source, part in file.parts.items():
            chapters[_log_of(file, part), source].append(Chapter(file, part, written_by))
    return [History(source, alike) for (_, source), alike in chapters.items()]


def _log_of(file: SavedFile, part: Part) -> str:
    folder, _, name = file.path.rpartition("/")
    # A sosreport has a file for each container that ever ran, named only by its ID.
    if name.startswith("crictl_logs") and len(part.writers) == 1:
        return f"{folder}/{next(iter(part.writers))}"
    return file.place.log


def _follows(chapter: Chapter, position: Position | None, sighting: Sighting) -> bool:
    if position is None:
        return False
    then, since = chapter.dated(position.time), sighting.event.last_seen
    if has_date(then) and has_date(since) and abs(then - since) >= 1:
        return then > since
    return chapter is sighting.chapter and position.line > int(sighting.event.fields["line"])
