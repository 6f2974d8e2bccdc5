"""Reads one saved file."""

import io
import re
from collections import deque
from collections.abc import Collection, Hashable, Iterator
from typing import IO

from nodeagent.logs import catalogue, ovnkube, writers
from nodeagent.logs.entries import Found, Harm, Recovery
from nodeagent.logs.lines import MAX_LINE, Lines
from nodeagent.logs.matching import CLAIM, is_start, lines_with, look_up
from nodeagent.logs.tally import Tally
from nodeagent.logs.times import record_time
from nodeagent.logs.vlog import Record, has_records, records, suppressed_before
from nodeagent.logs.writers import OTHER, OVN_DATABASE, OVNKUBE
from nodeagent.model.facts import OVS_PROCESSES, OVSDB_SERVER, VSWITCHD, LogEvent, PortRecord
from nodeagent.model.text import MAX_TEXT
from nodeagent.saved_logs import headers, listings, recognition, unjudged, wrappers
from nodeagent.saved_logs.clock import full_time
from nodeagent.saved_logs.counting import Counter
from nodeagent.saved_logs.saved_file import (
    ANY_DAEMON,
    BOOT,
    ERROR,
    ONE_RUN,
    WARNING,
    Form,
    Part,
    Position,
    SavedFile,
    Source,
)

MAX_SOURCES = 5000
_STAMP = 100  # a line's own time is within so many characters
_LONGEST_MESSAGE = 50  # lines
_STOP_TAKES = 30.0
_WARNING = re.compile(r"\|(?:WARN\||ERR\||EMER\||Dropped )")
_BOOT_MARKS = ("-- Boot ", "-- Reboot --", "kernel: Linux version ")
_SOUGHT = (
    *recognition.SOUGHT,
    *recognition.OVNKUBE_STARTS,
    *wrappers.ENTRY_HEADINGS,
    *_BOOT_MARKS,
    _WARNING,
    ovnkube.STOPPING,
    ovnkube.READY,
)
_OBJECT = re.compile(r'(?:---\n)?apiVersion: |\s{0,9}\{\s{0,9}"(?:apiVersion|kind)":')
_NULS = "it has NUL bytes, so it is binary or UTF-16; convert it to UTF-8 text"
_CLIPPED = f"a known message lies past the first {MAX_LINE} characters of a line"


class Reader:
    def __init__(self, file: SavedFile, vips: Collection[str], counter: Counter, window: float) -> None:
        self._file = file
        self._vips = vips
        self._counter = counter
        self._window = window
        self._seeks_errors = not file.is_in_archive or file.place.writer in unjudged.NETWORKS_OWN
        known = recognition.SOUGHT_OF_OTHERS if file.place.writer == OTHER else _SOUGHT
        self._sought = tuple(dict.fromkeys((*known, *(unjudged.MARKS if self._seeks_errors else ()))))
        self._description = listings.Description()
        self._is_object = False
        # Where the path does not name the writer, the lines may.
        self._daemons = {daemon for daemon in catalogue.DAEMONS if daemon == writers.of_file(file.path)}
        self._shows_ovnkube = "ovnkube" in file.path.rpartition("/")[2]
        self._has_exit = False
        self._block = self._earlier = ""
        self._start = self._number = 0  # of the line in hand: in the block, and in the file
        self._last_blocks: dict[Form, str] = {}
        self._last_lines: dict[Source, str] = {}
        self._summaries: deque[str] = deque(maxlen=16)  # of dropped lines
        self._entry_heading = ""
        self._last_asked = Position(0.0, 0)
        self._told_to_stop: dict[Source, float] = {}

    def read(self, content: IO[bytes]) -> None:
        lines, text = Lines(self._search_clipped), io.TextIOWrapper(content, "utf-8-sig", errors="replace")
        try:
            while piece := text.read(MAX_LINE):
                if "\0" in piece:
                    self._file.unread = _NULS
                self._take_block(wrappers.plain(lines.add(piece)))
        finally:
            text.detach()
            self._take_block(wrappers.plain(lines.finish()))
            self._conclude()

    def _search_clipped(self, rest: str) -> None:
        """Healthy programs write long lines too, and a rest that holds no known message is as good as read."""
        for _, line in lines_with(wrappers.plain(rest) + "\n", *recognition.SOUGHT):
            known = [look_up(record) for record in records(line)]
            known.append(recognition.look_up(line, self._file.place.writer, self._vips))
            if any(found and isinstance(found[0], Harm) for found in known):
                self._file.unread = self._file.unread or _CLIPPED

    def _take_block(self, block: str) -> None:
        if not block:
            return
        file, sought = self._file, self._sought
        self._is_object = self._is_object or (not file.lines and _OBJECT.match(block) is not None)
        self._earlier, self._block = self._block, block
        self._survey(block)
        if file.place.writer is None:
            sought = (*sought, *listings.sought_in(block, self._description))
        self._number, counted_to = file.lines + 1, 0
        for self._start, line in lines_with(block, *sought):
            self._number += block.count("\n", counted_to, self._start)
            counted_to = self._start
            # What an object quotes is always indented.
            if not (self._is_object and line[:1] in " -{"):
                self._take(line)
        file.lines += block.count("\n")

    def _survey(self, block: str) -> None:
        """Who writes here, and how far each gets."""
        forms: dict[Form, bool] = {"ovs": has_records(block), "klog": headers.has_known_header(block), "any": True}
        self._time_of(block[: block.index("\n")])  # so that the clock follows months in which nothing is wrong
        self._last_blocks |= {form: block for form, is_there in forms.items() if is_there and len(block) > 1}
        self._file.understood |= (forms["ovs"] or forms["klog"]) and not self._is_object
        if self._file.place.writer is None:
            self._daemons |= headers.daemons_shown(block) if forms["ovs"] else set()
            # The search is slow, and matters only at the start and around a fatal error.
            if not self._file.lines or self._has_exit:
                self._shows_ovnkube = self._shows_ovnkube or headers.shows_ovnkube(block)
        if not self._file.place.pod and (block.startswith("[pod/") or "]: " in block):
            for line in block.split("\n"):
                source, writer = self._origin(line)
                if source != Source():
                    self._last_lines[source] = line
                    self._file.parts[source].writers.update([writer] if writer else [])

    @property
    def _only_daemon(self) -> str | None:
        return next(iter(self._daemons)) if len(self._daemons) == 1 else None

    def _origin(self, line: str) -> tuple[Source, str | None]:
        place = self._file.place
        if place.pod:
            return Source(), place.writer
        if journal := writers.journal_origin(line):
            source, writer = Source(host=journal[0]), writers.of_program(journal[1])
        elif container := wrappers.container(line):
            source, writer = Source(pod=container[0]), writers.of_container(container[1])
        else:
            return Source(host=self._description.node), self._description.writer or place.writer
        return source if source in self._file.parts or len(self._file.parts) < MAX_SOURCES else Source(), writer

    def _take(self, line: str) -> None:
        listed = None if self._file.place.writer else self._description.take(line) or listings.row(line)
        source, writer = self._origin(line)
        if listed:
            self._file.understood = True
            self._note(Source(host=listed[1].get("node", source.host)), None, listed, line.strip(), 0.0, None)
        header = headers.header_end(line)
        # A record after another program's header is the output of a command that it ran.
        if has_records(line[:header]) and not headers.quotes_a_log(line):
            for record in records(line):
                self._take_record(record, line, source, writer)
            if "|Dropped " in line:
                self._summaries.append(line[-200:])
        elif catalogue.SEGFAULT_LINE in line and header is None:
            self._take_segfault(line, source, writer)
        elif found := recognition.look_up(line, writer, self._vips):
            self._take_message(found, line, source, writer)
        elif self._seeks_errors and (error := unjudged.error_in(line)) and (header or not headers.quotes_a_log(line)):
            self._take_error(error, line, source, writer, "klog" if header else "any")
        else:
            self._take_landmark(line, source, writer)

    def _take_record(self, record: Record, line: str, source: Source, writer: str | None) -> None:
        if writer is None and record.prefix.endswith("ovs") and (program := wrappers.program(record.prefix)):
            writer = writers.of_program(program)
        if writer not in (None, *catalogue.DAEMONS):
            return
        daemon = writer or self._only_daemon
        if daemon in (None, OVSDB_SERVER) and headers.shows_ovn_database(record):
            daemon = OVN_DATABASE
        when = (None if source.host else record_time(record.prefix)) or self._time_of(line[: line.find(record.text)])
        part = self._file.parts[source]
        if is_start(record):
            opened = writers.of_file(record.message) if record.module == "vlog" else None
            part.starts[writer or opened or ANY_DAEMON] = Position(when, self._number)
        known = look_up(record, (daemon,) if daemon else OVS_PROCESSES)
        could_be_its_own = record.module in ("reconnect", "stream_ssl") and daemon != VSWITCHD
        if known is None and writer is None and not could_be_its_own:
            known, daemon = look_up(record), None  # a paste can mix daemons
        match known:
            case Harm() as harm, fields:
                if daemon := daemon or (harm.writers[0] if len(harm.writers) == 1 else None):
                    fields["daemon"] = daemon
                fields |= {"form": "ovs", **self._description.fields_of(line)}
                identity = (record.sequence, record.thread, record.message) if record.sequence else None
                suppressed = suppressed_before(record, "\n".join(self._summaries))
                self._note(source, writer, (harm, fields), record.message, when, identity, suppressed)
            case Recovery() as recovery, fields:
                self._note(source, writer, (recovery, fields), record.message, when, None)
            case None if claim := record.module == "binding" and re.match(CLAIM, record.message):
                if claim[1] in part.claims or len(part.claims) < MAX_SOURCES:
                    part.claims[claim[1]] = PortRecord(claim[2], tuple(claim[3].split()))
            case None if record.level in ("WARN", "ERR"):
                kind = WARNING if record.level == "WARN" else ERROR
                self._note_unjudged(part, kind, record.message, when, "ovs", daemon)

    def _take_error(self, error: str, line: str, source: Source, writer: str | None, form: Form) -> None:
        when = self._time_near(line)
        if not self._is_stopping(source, when) and "past" not in self._description.fields_of(line):
            self._note_unjudged(self._file.parts[source], ERROR, error, when, form, writer)

    def _is_stopping(self, source: Source, when: float) -> bool:
        return abs(when - self._told_to_stop.get(source, -_STOP_TAKES * 2)) <= _STOP_TAKES

    def _take_segfault(self, line: str, source: Source, writer: str | None) -> None:
        daemon = writer or self._only_daemon
        if daemon in (None, *catalogue.DAEMONS):
            harm, fields = catalogue.segfault(daemon)
            fields |= {"form": "ovs", **({"daemon": daemon} if daemon else {})}
            self._file.understood = True
            self._note(source, writer, (harm, fields), catalogue.SEGFAULT_LINE, self._time_near(line), None)

    def _take_message(self, found: Found, line: str, source: Source, writer: str | None) -> None:
        entry, fields = found
        when = self._time_near(line)
        if isinstance(entry, Recovery):
            self._note(source, writer, found, line, when, None)
            return
        if entry.fatal:
            if self._is_stopping(source, when):
                return
            if not (writer or self._has_exit or self._shows_ovnkube):
                self._shows_ovnkube = headers.shows_ovnkube(self._earlier + self._block)
            self._has_exit = True  # a panic's trace, which names its program, can lie in a later block
            fields |= {"daemon": OVNKUBE, "form": "klog", **({} if writer else {"unless_foreign": "yes"})}
        self._file.understood |= not entry.fatal
        fields |= self._description.fields_of(line)
        message = fields["error"] if entry.fatal else recognition.message_of(line, entry)
        self._note(source, writer, (entry, fields), message, when, headers.identity(line))

    def _take_landmark(self, line: str, source: Source, writer: str | None) -> None:
        parts = self._file.parts
        if writer in (None, OVNKUBE) and ovnkube.STOPPING in line:
            self._told_to_stop[source] = self._time_of(line)
        elif writer in (None, OVNKUBE) and any(mark in line for mark in recognition.OVNKUBE_STARTS):
            parts[source].starts[OVNKUBE] = Position(self._time_of(line), self._number)
            self._told_to_stop.pop(source, None)
        elif any(mark in line for mark in _BOOT_MARKS) and writer != OTHER:
            # The journal's own mark names no host, and a file can hold several.
            before, after = next(self._lines_before(1), ""), self._block[self._start :].split("\n", 2)[1]
            source = source if source.host else self._origin(before)[0]
            if self._origin(after)[0] in (source, Source()):
                parts[source].starts[BOOT] = Position(self._time_of(after), self._number)
        elif any(heading in line for heading in wrappers.ENTRY_HEADINGS):
            self._entry_heading = line

    def _note(
        self,
        source: Source,
        writer: str | None,
        found: Found,
        message: str,
        when: float,
        identity: Hashable,
        suppressed: int = 0,
    ) -> None:
        entry, fields = found
        part, position = self._file.parts[source], Position(when, self._number)
        tally = part.tallies.get(writer) or part.tallies.setdefault(writer, Tally(self._window))
        if isinstance(entry, Recovery):
            tally.recover(entry, fields)
            part.recoveries |= {} if entry.subject else dict.fromkeys(entry.kinds, position)
            return
        fields = fields | {"line": str(self._number)}
        tally.add(entry, fields, message, when, suppressed)
        self._counter.count(self._file, source, fields.get("kind", entry.kind), position, identity)

    def _note_unjudged(self, part: Part, kind: str, text: str, when: float, form: Form, writer: str | None) -> None:
        fields = {"line": str(self._number), "form": form} | ({"daemon": writer} if writer else {})
        part.unjudged.add(LogEvent(kind, unjudged.shape(text), 1, when, when, text[:MAX_TEXT], fields), ONE_RUN)
        self._file.unlisted += 1
        self._file.first_unlisted = self._file.first_unlisted or self._number

    def _time_of(self, line: str) -> float:
        # The journal's time is local, and the one inside its message may not be.
        journal = writers.journal_origin(line)
        stamp = line[: line.find(f" {journal[0]} ")] if journal else line[:_STAMP]
        return full_time(stamp) or full_time(self._entry_heading) or self._file.clock.time_of(stamp) or 0.0

    def _time_near(self, line: str) -> float:
        """The further lines of a message have no time, nor have the last words of a program that crashes."""
        distance = self._number - self._last_asked.line
        earlier = map(self._time_of, self._lines_before(min(distance, _LONGEST_MESSAGE)))
        known = self._last_asked.time if distance <= _LONGEST_MESSAGE else 0.0
        self._last_asked = Position(self._time_of(line) or next(filter(None, earlier), known), self._number)
        return self._last_asked.time

    def _lines_before(self, most: int) -> Iterator[str]:
        """The nearest first."""
        yield from reversed((self._earlier + self._block[: self._start]).rsplit("\n", most + 1)[-most - 1 : -1])

    def _conclude(self) -> None:
        file = self._file
        self._entry_heading = ""
        for source, line in self._last_lines.items():
            file.parts[source].ends["any"] = self._time_of(line)
        if Source() in file.parts or not self._last_lines:
            part = file.parts[Source()]
            part.ends = {form: self._last_time(form, block) for form, block in self._last_blocks.items()}
            shown = {OVNKUBE} if self._shows_ovnkube else self._daemons
            part.writers |= {file.place.writer} if file.place.writer else shown
        file.understood |= self._description.shows_network
        for part in file.parts.values():
            self._settle_exits(part)

    def _last_time(self, form: Form, block: str) -> float:
        has_form = {"ovs": has_records, "klog": headers.has_known_header, "any": bool}[form]
        return next(filter(None, map(self._time_of, filter(has_form, reversed(block.split("\n"))))), 0.0)

    def _settle_exits(self, part: Part) -> None:
        """Every Go program ends in the same words, so they are ovnkube's only where something shows ovnkube."""
        for tally in part.tallies.values():
            for event in [event for event in tally.faults if event.fields.get("daemon") == OVNKUBE]:
                if event.fields.pop("unless_foreign", None) and not self._shows_ovnkube:
                    tally.faults.discard(event)
                    self._number = int(event.fields["line"])
                    self._note_unjudged(part, ERROR, event.fields["error"], event.last_seen, "klog", None)
                else:
                    self._file.understood = True
