"""The report on a set of saved logs."""

import math
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nodeagent.diagnosis.report import report_without_state
from nodeagent.logs.lines import MAX_LINE
from nodeagent.logs.observations import Judged, observations, without_echoes
from nodeagent.model.reasons import Reason
from nodeagent.model.report import CheckResult, Evidence, Observation, Report
from nodeagent.model.snapshot import Thresholds
from nodeagent.model.text import counted, printable
from nodeagent.saved_logs.inputs import files_in
from nodeagent.saved_logs.kubernetes_messages import USUAL_VIPS
from nodeagent.saved_logs.reader import HARMS, Reader
from nodeagent.saved_logs.totals import Totals
from nodeagent.saved_logs.wrappers import iso

_WHAT_IT_READS = (
    "it reads the logs of OVS, OVN and Kubernetes programs as UTF-8 text, plain or gzip; "
    "unpack other archives, convert UTF-16, and print a binary journal with journalctl"
)


def report_on_logs(paths: Sequence[str], more_vips: Sequence[str] = ()) -> Report:
    totals = Totals()
    for path in files_in(paths, lambda error: totals.note_unreadable(error.filename, error)):
        Reader(path, {*USUAL_VIPS, *more_vips}, totals).read()
    cases = _cases(totals)
    found = [_with_totals(observation, cases, totals) for observation in observations(cases)]
    checks = [CheckResult(check.name, check.status, printable(check.detail)) for check in _checks(totals, found)]
    report = report_without_state(found, checks, time=time.time())
    # The fault may be in what could not be read.
    if totals.unreadable and report.status == "ok":
        return replace(report, status="unknown", node_status="unknown")
    return report


def _cases(totals: Totals) -> list[Judged]:
    events = without_echoes(event for events in totals.cases.values() for event in events)
    kinds = {event.kind for event in events}
    cases = [
        Judged(HARMS[event.kind], event, severity, remark)
        for (severity, remark), alike in totals.cases.items()
        for event in alike
        if event.kind in kinds
    ]
    outages = [case for case in cases if case.harm.reason is Reason.ServiceVIPUnreachable]
    return [_beside(case, outages) for case in cases]


def _beside(case: Judged, outages: list[Judged]) -> Judged:
    """Clients that cannot reach the VIP stand in for the failing probe that makes a drop critical."""
    if case.severity != "critical" or case in outages:
        return case
    window, own = Thresholds().log_window, case.event
    for other in (outage.event for outage in outages if outage.severity == "critical"):
        if own.first_seen - window <= other.last_seen and other.first_seen <= own.last_seen + window:
            return case._replace(remark="Clients could not reach the service VIP then, and this is the likely cause.")
    return case._replace(severity="warning")


def _with_totals(observation: Observation, cases: list[Judged], totals: Totals) -> Observation:
    kinds = {c.event.kind for c in cases if (c.harm.reason, c.severity) == (observation.reason, observation.severity)}
    first = min(totals.firsts[kind] for kind in kinds if kind in totals.firsts)
    evidence = dict(observation.evidence)
    file, line = evidence.pop("file"), int(evidence.pop("line"))
    count = sum(totals.counts[kind] for kind in kinds)
    first_seen = first.time if math.isfinite(first.time) else None
    place: Evidence = {"count": count, "file": file, "line": line}
    if (first.file, first.line) != (file, line):
        place["first_line"] = f"{first.file}:{first.line}"
    if first_seen and observation.last_seen:
        place |= {"first": iso(first_seen), "last": iso(observation.last_seen)}
    # A note is shown without its evidence.
    summary = observation.summary
    if observation.severity == "info":
        summary += f" ({counted(count, 'line')}; see {file}:{line})"
    return replace(observation, summary=summary, evidence=place | evidence | {"count": count}, first_seen=first_seen)


def _checks(totals: Totals, found: list[Observation]) -> Iterator[CheckResult]:
    read = f"{counted(totals.lines, 'line')} in {counted(totals.files, 'file')}"
    if not totals.understood:
        yield CheckResult("log_messages", "unknown", f"understood none of {read}: {_WHAT_IT_READS}")
    else:
        is_harmful = any(observation.severity != "info" for observation in found)
        detail = f"read {read}"
        if totals.unlisted_warnings:
            unlisted = counted(totals.unlisted_warnings, "warning")
            detail += f"; not judged: {unlisted} that the catalogue lacks, as at {totals.first_unlisted_warning}"
        yield CheckResult("log_messages", "failing" if is_harmful else "ok", detail)
    notes = []
    if totals.unreadable:
        notes.append(f"could not read all of {counted(totals.unreadable, 'path')}, such as {totals.first_unreadable}")
    if totals.understood and totals.foreign_files:
        notes.append(
            f"understood nothing in {counted(totals.foreign_files, 'file')}, such as {totals.first_foreign_file}"
        )
    if totals.clipped:
        notes.append(f"clipped {counted(totals.clipped, 'line')} to {MAX_LINE} characters")
    if notes:
        yield CheckResult(
            "log_files", "unknown" if totals.unreadable or not totals.understood else "ok", "; ".join(notes)
        )
