"""What is kept across all files."""

import math
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from nodeagent.logs.tally import Events
from nodeagent.model.facts import LogEvent
from nodeagent.model.report import Severity

MAX_REMEMBERED_LINES = 50_000


class Position(NamedTuple):
    time: float  # infinite where the line has none
    file: str
    line: int


class Totals:
    def __init__(self) -> None:
        self.files = self.lines = self.clipped = 0
        self.understood = False
        self.foreign_files = self.unlisted_warnings = self.unreadable = 0
        self.first_foreign_file = self.first_unlisted_warning = self.first_unreadable = ""
        self.counts: Counter[str] = Counter()  # of lines, by kind
        self.firsts: dict[str, Position] = {}
        self.cases: dict[tuple[Severity, str], Events] = {}  # by severity and remark
        self._files_of_lines: dict[int, str] = {}

    def count(self, kind: str, position: Position, identity: Hashable) -> None:
        """A sosreport has OVS's lines both in a file and in the journal, so one that another file had is left out."""
        if identity:
            if self._files_of_lines.get(hash(identity), position.file) != position.file:
                return
            if len(self._files_of_lines) < MAX_REMEMBERED_LINES:
                self._files_of_lines[hash(identity)] = position.file
        self.counts[kind] += 1
        self.firsts[kind] = min(self.firsts.get(kind, position), position)

    def add_case(self, event: LogEvent, severity: Severity, remark: str = "") -> None:
        self.cases.setdefault((severity, remark), Events()).add(event, math.inf)

    def note_unreadable(self, path: str, error: Exception) -> None:
        self.unreadable += 1
        self.first_unreadable = self.first_unreadable or f"{path} ({getattr(error, 'strerror', None) or error})"
