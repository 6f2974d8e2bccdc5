"""Reads one saved log into the totals."""

import math
import os
import re
import time
from collections import deque
from collections.abc import Collection, Hashable

from nodeagent.logs import catalogue
from nodeagent.logs.entries import Harm, Recovery
from nodeagent.logs.lines import MAX_LINE, Lines
from nodeagent.logs.matching import lines_with, look_up, sieve
from nodeagent.logs.tally import Tally
from nodeagent.logs.times import record_time, yearless_time
from nodeagent.logs.vlog import Record, has_records, records, suppressed_before
from nodeagent.model.facts import OVS_PROCESSES
from nodeagent.model.text import MAX_TEXT
from nodeagent.saved_logs import kubernetes_messages, wrappers
from nodeagent.saved_logs.inputs import READ_ERRORS, STANDARD_INPUT, read_blocks
from nodeagent.saved_logs.totals import Position, Totals

HARMS = catalogue.BY_KIND | kubernetes_messages.BY_KIND
# A log that ends sooner than this after a line cannot show that the line did not come again.
QUIET_ENOUGH = 60.0

_NOT_DAEMONS = ("ctl", "-client", "-tool", "-northd", "-trace", "-ic")
_WARNING = re.compile(r"\|(?:WARN\||ERR\||EMER\||Dropped )")
_ALSO_SOUGHT: tuple[re.Pattern[str] | str, ...] = (_WARNING, *kubernetes_messages.MARKS, *wrappers.ENTRY_HEADINGS)


class Reader:
    def __init__(self, path: str, vips: Collection[str], totals: Totals) -> None:
        self._path = path
        self._name = "standard input" if path == STANDARD_INPUT else path
        self._vips = vips
        self._totals = totals
        self._tally = Tally(math.inf)
        self._written_by = time.time()
        self._understood = False
        self._lines_read = 0
        self._number = 0  # of the line in hand
        self._summaries: deque[str] = deque(maxlen=16)  # of dropped lines
        self._entry_heading = self._ending = ""
        self._writer = next((name for name in OVS_PROCESSES if name in path), None)

    def read(self) -> None:
        totals, lines = self._totals, Lines()
        try:
            if self._path != STANDARD_INPUT:
                self._written_by = min(self._written_by, max(0.0, os.stat(self._path).st_mtime))
            for block in read_blocks(self._path, lines):
                self._take_block(wrappers.plain(block))
        except READ_ERRORS as error:
            totals.note_unreadable(self._name, error)
        totals.files += 1
        totals.lines += self._lines_read
        totals.clipped += lines.clipped
        totals.understood |= self._understood
        if self._lines_read and not self._understood:
            totals.foreign_files += 1
            totals.first_foreign_file = totals.first_foreign_file or self._name
        self._conclude()

    def _take_block(self, block: str) -> None:
        self._understood = self._understood or has_records(block) or kubernetes_messages.has_known_header(block)
        self._number, counted_to = self._lines_read + 1, 0
        for start, line in lines_with(block, sieve(*OVS_PROCESSES), *_ALSO_SOUGHT):
            self._number += block.count("\n", counted_to, start)
            counted_to = start
            self._take(line)
        self._lines_read += block.count("\n")
        self._ending = (self._ending + block)[-MAX_LINE:]

    def _take(self, line: str) -> None:
        found = list(records(line))
        for record in found:
            self._take_record(record)
        if found:
            if "|Dropped " in line:
                self._summaries.append(line[-200:])
        elif known := kubernetes_messages.look_up(line, self._vips):
            self._understood = True
            message = kubernetes_messages.without_header(line)[-MAX_TEXT:]
            self._add(*known, message, wrappers.full_time(line[:80]), line, kubernetes_messages.identity(line))
        elif any(heading in line for heading in wrappers.ENTRY_HEADINGS):
            self._entry_heading = line

    def _take_record(self, record: Record) -> None:
        program = wrappers.program(record.prefix) if record.prefix.endswith("ovs") else None
        if program and program.endswith(_NOT_DAEMONS):
            return
        match look_up(record):
            case Harm() as harm, fields:
                if daemon := harm.writers[0] if len(harm.writers) == 1 else program or self._writer:
                    fields["daemon"] = daemon
                identity = (record.sequence, record.thread, record.message) if record.sequence else None
                when = record_time(record.prefix) or wrappers.full_time(record.prefix)
                suppressed = suppressed_before(record, "\n".join(self._summaries))
                self._add(harm, fields, record.message, when, record.prefix, identity, suppressed)
            case Recovery() as recovery, fields:
                self._tally.recover(recovery, fields)
            case None if record.level in ("WARN", "ERR"):
                totals = self._totals
                totals.unlisted_warnings += 1
                totals.first_unlisted_warning = totals.first_unlisted_warning or f"{self._name}:{self._number}"

    def _add(
        self,
        harm: Harm,
        fields: dict[str, str],
        message: str,
        when: float | None,
        start_of_line: str,
        identity: Hashable,
        suppressed: int = 0,
    ) -> None:
        when = when or wrappers.full_time(self._entry_heading)
        if when is None:
            when = yearless_time(start_of_line, self._written_by)
            fields["time"] = "the log gives no year or zone, so both are assumed" if when else "the log gives none"
        fields |= {"file": self._name, "line": str(self._number)}
        self._tally.add(harm, fields, message, when or 0.0, suppressed)
        self._totals.count(harm.kind, Position(when or math.inf, self._name, self._number), identity)

    def _conclude(self) -> None:
        for event in self._tally.faults:
            if event.healed:
                self._totals.add_case(event, "info", "A later line shows that it was put right.")
            else:
                self._totals.add_case(event, HARMS[event.kind].severity)
        last_lines = reversed(self._ending.split("\n") if any(self._tally.short_runs) else [])
        times = (wrappers.full_time(line) or yearless_time(line, self._written_by) for line in last_lines)
        end = next(filter(None, times), 0.0)
        for run in self._tally.short_runs:
            rule = HARMS[run.kind].persists
            if rule and rule.at_end_of_log and end - run.last_seen < QUIET_ENOUGH:
                self._totals.add_case(run, rule.at_end_of_log, "It is a fault if it goes on, and the log ends here.")
            elif rule and rule.at_end_of_log:
                self._totals.add_case(run, "info", "It did not go on.")
