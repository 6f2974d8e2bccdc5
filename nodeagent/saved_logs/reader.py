"""Reads one saved log into the totals."""

import math
import os
import time
from collections.abc import Collection, Hashable

from nodeagent.logs import catalogue
from nodeagent.logs.entries import Harm, Recovery
from nodeagent.logs.lines import Lines
from nodeagent.logs.matching import look_up
from nodeagent.logs.tally import Tally
from nodeagent.logs.times import record_time, yearless_time
from nodeagent.logs.vlog import Record, records
from nodeagent.model.facts import OVS_PROCESSES
from nodeagent.model.text import MAX_TEXT
from nodeagent.saved_logs import kubernetes_messages, wrappers
from nodeagent.saved_logs.inputs import READ_ERRORS, STANDARD_INPUT, read_lines
from nodeagent.saved_logs.totals import Position, Totals

HARMS = catalogue.BY_KIND | kubernetes_messages.BY_KIND
# A log that ends sooner than this after a line cannot show that the line did not come again.
QUIET_ENOUGH = 60.0

_NOT_DAEMONS = ("ctl", "-client", "-tool", "-northd", "-trace", "-ic")


class Reader:
    def __init__(self, path: str, vips: Collection[str], totals: Totals) -> None:
        self._path = path
        self._name = "standard input" if path == STANDARD_INPUT else path
        self._vips = vips
        self._totals = totals
        self._tally = Tally(math.inf)
        self._written_by = time.time()
        self._number = 0
        self._entry_heading = self._last_understood = ""
        self._writer = next((name for name in OVS_PROCESSES if name in path), None)

    def read(self) -> None:
        totals, lines = self._totals, Lines()
        try:
            if self._path != STANDARD_INPUT:
                self._written_by = min(self._written_by, max(0.0, os.stat(self._path).st_mtime))
            for line in map(wrappers.plain, read_lines(self._path, lines)):
                self._number += 1
                if self._take(line):
                    totals.understood += 1
                    self._last_understood = line
        except READ_ERRORS as error:
            totals.note_unreadable(self._name, error)
        totals.files += 1
        totals.lines += self._number
        totals.clipped += lines.clipped
        if self._number and not self._last_understood:
            totals.foreign_files += 1
            totals.first_foreign_file = totals.first_foreign_file or self._name
        self._conclude()

    def _take(self, line: str) -> bool:
        """Whether the line was understood."""
        found = list(records(line)) if "|" in line else ()
        for record in found:
            self._take_record(record)
        if found:
            return True
        if known := kubernetes_messages.look_up(line, self._vips):
            message = kubernetes_messages.without_header(line)[-MAX_TEXT:]
            self._add(*known, message, wrappers.full_time(line[:80]), line, kubernetes_messages.identity(line))
            return True
        if wrappers.heads_an_entry(line):
            self._entry_heading = line
        return kubernetes_messages.has_known_header(line)

    def _take_record(self, record: Record) -> None:
        program = wrappers.program(record.prefix) if record.prefix.endswith("ovs") else None
        if (program and program.endswith(_NOT_DAEMONS)) or self._tally.note_summary(record):
            return
        match look_up(record):
            case Harm() as harm, fields:
                if daemon := harm.writers[0] if len(harm.writers) == 1 else program or self._writer:
                    fields["daemon"] = daemon
                identity = (record.sequence, record.thread, record.message) if record.sequence else None
                when = record_time(record.prefix) or wrappers.full_time(record.prefix)
                self._add(
                    harm, fields, record.message, when, record.prefix, identity, self._tally.suppressed_before(record)
                )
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
        last = self._last_understood
        end = wrappers.full_time(last) or yearless_time(last, self._written_by) or 0.0
        for run in self._tally.short_runs:
            rule = HARMS[run.kind].persists
            if rule and rule.at_end_of_log and end - run.last_seen < QUIET_ENOUGH:
                self._totals.add_case(run, rule.at_end_of_log, "It is a fault if it goes on, and the log ends here.")
            elif rule and rule.at_end_of_log:
                self._totals.add_case(run, "info", "It did not go on.")
