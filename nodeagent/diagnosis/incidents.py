"""Cuts a run of assessments into incidents, and says which of their snapshots are worth keeping."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from nodeagent.model.incidents import TROUBLE_RANK, Incident, KeptSnapshot, Trouble
from nodeagent.model.report import Report
from nodeagent.model.snapshot import Assessment
from nodeagent.model.text import listed

# A fault's symptoms, its cause and its trace are seen one after the other, and so is their end.
SETTLING = timedelta(seconds=10)
# Only something new is worth a snapshot sooner than this after the last.
SNAPSHOTS_APART = timedelta(minutes=1)
SNAPSHOTS_OF_ONE = 6
_LEAST_CLOCK_STEP = 2.0


class Recorder:
    def __init__(self, stored: Iterable[Incident] = ()) -> None:
        self.incidents = as_left(stored)
        self._has_looked = False
        self._is_unbroken = False  # no `ok` has been seen since the last incident
        self._is_aftermath = False  # the ongoing incident began as what an earlier cause, or a restart, left over
        self._symptoms: set[str] = set()  # of the first cause, at the last look
        self._clock_lead = 0.0
        # Of the ongoing incident's last snapshot:
        self._shown: tuple[set[object], set[object]] = set(), set()
        self._first_taken: datetime | None = None

    @property
    def ongoing(self) -> Incident | None:
        return self.incidents[-1] if self.incidents and self.incidents[-1].state == "ongoing" else None

    def note(self, assessment: Assessment) -> bool:
        """Whether an incident began or ended."""
        snapshot, report, now = assessment.snapshot, assessment.report, _time(assessment)
        self._follow_clock(0.0 if snapshot.watched_for is None else snapshot.time - snapshot.watched_for)
        if not self._has_looked and self.incidents and self.incidents[-1].state == "unwatched":
            self._is_unbroken = snapshot.is_recent(self.incidents[-1].end.timestamp())
        cause = str(report.findings[0].reason) if report.status in ("warning", "critical") else None
        symptoms = {str(finding.reason) for finding in report.findings if cause and finding.explained_by == cause}
        before, start = self.ongoing, now
        has_ended = before is not None and (report.status == "ok" or before.reason != cause)
        if has_ended:
            start = self._end(now, report, symptoms)
        if report.status == "ok":
            self._is_unbroken = False
        else:
            if not self.ongoing:
                self._begin(start, cause, report.status, _summary(report))
            last = self.incidents[-1]
            if TROUBLE_RANK[report.status] > TROUBLE_RANK[last.severity]:
                last = replace(last, severity=report.status, summary=_summary(report))
            self.incidents[-1] = replace(last, end=max(now, last.start))
        self._has_looked, self._symptoms = True, symptoms
        return has_ended or (before is None and report.status != "ok")

    def _begin(self, start: datetime, cause: str | None, status: Trouble, summary: str) -> None:
        if self._is_unbroken and self.incidents and self.incidents[-1].reason == cause:
            self.incidents[-1] = replace(self.incidents[-1], state="ongoing")
            self._is_aftermath = False
        else:
            self.incidents.append(Incident(start, start, "ongoing", status, cause, summary))
            self._is_aftermath = cause in self._symptoms if cause else self._is_unbroken or not self._has_looked
        self._is_unbroken, self._first_taken = True, None

    def _end(self, now: datetime, report: Report, symptoms: set[str]) -> datetime:
        """A brief prelude or aftermath is part of its neighbour. Returns when the next incident began."""
        last = self.incidents.pop()
        last = replace(last, end=max(now, last.start), state="ended")
        if last.length < SETTLING:
            if self._is_aftermath and last.reason and self.incidents:
                self.incidents[-1] = replace(self.incidents[-1], end=now)
                return now
            if last.reason in symptoms:
                return last.start
            if last.reason is None and (self._is_aftermath or report.status != "ok"):
                return now
        self.incidents.append(last)
        return now

    def _follow_clock(self, lead: float) -> None:
        """A step of the clock must not change the length of an incident."""
        step, self._clock_lead = lead - self._clock_lead, lead
        if (last := self.ongoing) and abs(step) >= _LEAST_CLOCK_STEP:
            by = timedelta(seconds=step)
            snapshots = tuple(replace(kept, time=kept.time + by) for kept in last.snapshots)
            self.incidents[-1] = replace(last, start=last.start + by, snapshots=snapshots)
            self._first_taken = self._first_taken and self._first_taken + by

    def wants_snapshot(self, assessment: Assessment) -> bool:
        if not self.ongoing or self._first_taken is None:
            return self.ongoing is not None
        story = _story(assessment.report)
        is_due = _time(assessment) - self._first_taken >= SNAPSHOTS_APART
        return not story[0] <= self._shown[0] or (is_due and story != self._shown)

    def add_snapshot(self, assessment: Assessment, number: int, size: int) -> None:
        """While the fault is still coming into view, a fuller snapshot takes the place of the one before."""
        last, report, now = self.incidents[-1], assessment.report, _time(assessment)
        assert report.status != "ok"
        snapshots, (faults, subjects) = list(last.snapshots), _story(report)
        if self._first_taken and now - self._first_taken < SETTLING:
            faults |= self._shown[0]  # or two symptoms that take turns would each be new every time
            if snapshots and TROUBLE_RANK[report.status] >= TROUBLE_RANK[snapshots[-1].status]:
                snapshots.pop()
        else:
            self._first_taken = now
        summary = last.summary if snapshots else _summary(report)
        snapshots.append(KeptSnapshot(number, now, report.status, size))
        if len(snapshots) > SNAPSHOTS_OF_ONE:
            del snapshots[_least_telling(snapshots)]
        self.incidents[-1] = replace(last, summary=summary, snapshots=tuple(snapshots))
        self._shown = faults, subjects


def as_left(stored: Iterable[Incident]) -> list[Incident]:
    """Those of an agent that no longer runs."""
    return [replace(each, state="unwatched") if each.state == "ongoing" else each for each in stored]


def _time(assessment: Assessment) -> datetime:
    return datetime.fromtimestamp(round(assessment.snapshot.time, 3), UTC)


def _summary(report: Report) -> str:
    if report.status != "unknown":
        return report.findings[0].summary
    blind = listed(check.name for check in report.checks if check.status == "unknown")
    return f"These checks could not run: {blind}." if blind else "The agent could not tell whether the node works."


def _story(report: Report) -> tuple[set[object], set[object]]:
    """The faults with their kinds of evidence, and their subjects. Not the values, which change all the time."""
    faults = [finding for finding in report.findings if finding.severity != "info"]
    return (
        {(fault.reason, fault.severity, key) for fault in faults for key in ("", *fault.evidence)},
        {(fault.reason, subject.name) for fault in faults for subject in fault.subjects},
    )


def _least_telling(snapshots: list[KeptSnapshot]) -> int:
    """The one that stood for the shortest time, but not the first, the last or the first of the worst."""
    worst = max(snapshots, key=lambda kept: TROUBLE_RANK[kept.status])
    middle = (index for index in range(1, len(snapshots) - 1) if snapshots[index] is not worst)
    return min(middle, key=lambda index: snapshots[index + 1].time - snapshots[index].time)
