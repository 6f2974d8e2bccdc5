"""What is kept of the lines that a program logs."""

import re
import time
from abc import ABC, abstractmethod

from msgspec.structs import replace

from nodeagent.logs import cni
from nodeagent.logs.catalogue import BY_KIND, SEGFAULT_LINE, segfault
from nodeagent.logs.entries import Harm, Recovery
from nodeagent.logs.matching import CLAIM, is_start, lines_with, look_up, sieve
from nodeagent.logs.tally import Events, Tally
from nodeagent.logs.times import leading_time, record_time
from nodeagent.logs.vlog import Record, has_records, records, suppressed_before
from nodeagent.model import topology
from nodeagent.model.facts import LogEvent, PortRecord
from nodeagent.settings import Settings

MAX_PODS = 512  # of each CNI fault: as many as a node can have
_LONGEST_BACKTRACE = 40  # lines
_REMEMBERED = 4096  # characters before a piece, in which a summary of dropped lines can be


class Digest(ABC):
    outlives_restarts = False  # whether what a container logged still counts after its next start

    def __init__(self, writer: str, settings: Settings) -> None:
        self.writer = writer
        self.window = settings.log_window
        self.management_port = topology.management_port_id(settings.node_name)
        self.claim: PortRecord | None = None
        self.clear()

    @abstractmethod
    def clear(self) -> None:
        """Forget every event."""

    @abstractmethod
    def read(self, lines: str) -> None:
        """Take in whole lines."""

    @abstractmethod
    def events(self) -> tuple[LogEvent, ...]:
        """Those inside the window."""

    def short_runs(self) -> tuple[LogEvent, ...]:
        return ()

    def _unexpired(self, events: Events, but: tuple[str, ...] = ()) -> tuple[LogEvent, ...]:
        now = time.time()
        for event in [event for event in events if abs(now - event.last_seen) >= self.window and event.kind not in but]:
            events.discard(event)
        return tuple(events)


class DaemonDigest(Digest):
    def clear(self) -> None:
        self._tally = Tally(self.window)
        self._earlier = ""

    def read(self, lines: str) -> None:
        segfaults = [SEGFAULT_LINE] if "G" in lines else []  # the quickest way to find none
        for start, line in lines_with(lines, sieve(self.writer), *segfaults):
            if line.endswith(SEGFAULT_LINE) and not has_records(line):
                self._take_segfault(lines[start:])
            for record in records(line):
                self._take(record, lines)
        self._earlier = (self._earlier + lines[-_REMEMBERED:])[-_REMEMBERED:]

    def events(self) -> tuple[LogEvent, ...]:
        return self._unexpired(self._tally.faults)

    def short_runs(self) -> tuple[LogEvent, ...]:
        """None is forgotten for its age: a run may pause for longer than the window."""
        now = time.time()
        return tuple(run for run in self._tally.short_runs if abs(now - run.last_seen) < self.window)

    def _take(self, record: Record, lines: str) -> None:
        if is_start(record):
            self._restart()
        match look_up(record, (self.writer,)):
            case Harm() as harm, fields:
                now = time.time()
                when = record_time(record.prefix) or now
                if abs(now - when) >= self.window:
                    return
                fields["daemon"] = self.writer
                suppressed = suppressed_before(record, lines) or suppressed_before(record, self._earlier)
                self._tally.add(harm, fields, record.message, when, suppressed)
            case Recovery() as recovery, fields:
                self._tally.recover(recovery, fields)
            case _:
                self.claim = claim_in(record, self.management_port) or self.claim

    def _take_segfault(self, from_there_on: str) -> None:
        """It has no time. The line before it can be hours old, but the next is that of the daemon's restart."""
        now = time.time()
        times = (leading_time(line, now) for line in from_there_on.split("\n", _LONGEST_BACKTRACE))
        harm, fields = segfault(self.writer)
        when = next(filter(None, times), now)
        if abs(now - when) < self.window:
            self._tally.add(harm, fields | {"daemon": self.writer}, SEGFAULT_LINE, when)

    def _restart(self) -> None:
        crashes = [event for event in self._tally.faults if BY_KIND[event.kind].fatal]
        self.clear()
        for crash in crashes:
            self._tally.faults.add(replace(crash, healed=True), self.window)


class CniDigest(Digest):
    def clear(self) -> None:
        self._events = Events(MAX_PODS)

    def read(self, lines: str) -> None:
        for _, line in lines_with(lines, *cni.MARKS):
            fault = cni.classify_cni_error(line)
            if fault and (pod := cni.pod_of_request(line)):
                now = time.time()
                when = leading_time(line, now) or now
                self._events.add(LogEvent(fault.value, pod, 1, when, when, cni.error_of_request(line)), self.window)

    def events(self) -> tuple[LogEvent, ...]:
        return self._unexpired(self._events)


def claim_in(record: Record, port: str) -> PortRecord | None:
    claim = re.match(CLAIM, record.message) if record.module == "binding" else None
    return PortRecord(claim[2], tuple(claim[3].split())) if claim and claim[1] == port else None
