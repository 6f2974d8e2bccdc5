"""The report on a set of saved logs."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from nodeagent.archive.identity import matching_name
from nodeagent.archive.obfuscation import OBFUSCATED
from nodeagent.diagnosis.report import statuses
from nodeagent.errors import InputError
from nodeagent.model.report import CheckResult, Finding, Report, moment
from nodeagent.model.text import counted, listed, printable
from nodeagent.saved_logs import unjudged
from nodeagent.saved_logs.clock import iso
from nodeagent.saved_logs.findings import Case, cases_in, findings, is_before
from nodeagent.saved_logs.survey import Owned, Survey

_WHAT_IT_READS = (
    "it reads the logs of OVS, OVN and Kubernetes programs as UTF-8 text, and what `oc get pods` and `oc describe` "
    "print of the network's pods. What an object or a collector's own log quotes is not evidence"
)


def report_on_logs(
    paths: Sequence[str],
    more_vips: Sequence[str] = (),
    *,
    since: datetime | timedelta | None = None,
    node: str | None = None,
) -> Report:
    """A `since` that is a length of time counts back from the end of the input."""
    survey, now = Survey(paths, more_vips), time.time()
    start = survey.end - since.total_seconds() if isinstance(since, timedelta) else since.timestamp() if since else 0
    logs = _on_the_only_node(survey)
    cases = [case for log in logs for case in cases_in(log.history, log.node, log.node or log.pod, start)]
    unplaced: list[Case] = []
    if node:
        node = _node_called(node, survey)
        unplaced = [case for case in cases if not case.node and case.judged.severity != "info"]
        logs, cases = [log for log in logs if log.node == node], [case for case in cases if case.node == node]
    found = findings(cases, start, now)
    checks = [_messages_check(survey, logs, found, start), *_files_check(survey, unplaced), *_archive_check(survey)]
    checks = [CheckResult(check.name, check.status, printable(check.detail)) for check in checks]
    checks[1:1] = _errors_check(survey, logs, start)
    # The fault may be in what could not be read.
    status, node_status = statuses(found, blind=any(check.status == "unknown" for check in checks))
    return Report(
        node="", time=moment(now), status=status, node_status=node_status, findings=tuple(found), checks=tuple(checks)
    )


def _on_the_only_node(survey: Survey) -> list[Owned]:
    """People paste several logs of one node, and only the journal among them names it."""
    nodes = survey.nodes
    if len(nodes) != 1:
        return survey.logs
    return [log if log.node or log.pod else log._replace(node=min(nodes)) for log in survey.logs]


def _node_called(name: str, survey: Survey) -> str:
    nodes = sorted(survey.nodes)
    if node := matching_name(name, nodes):
        return node
    known = f"they name {listed(nodes, 10)}" if nodes else "they name no node at all"
    raise InputError(f"--node {name}: the logs have no such node; {known}")


def _messages_check(survey: Survey, logs: list[Owned], found: list[Finding], since: float) -> CheckResult:
    files = survey.files
    read = f"{counted(sum(file.lines for file in files), 'line')} in {counted(len(files), 'file')}"
    if not any(file.understood for file in files):
        return CheckResult("log_messages", "unknown", f"understood none of {read}: {_WHAT_IT_READS}")
    if not logs:
        return CheckResult("log_messages", "unknown", f"read {read}, and none is known to be that node's")
    if not found and all(is_before(chapter.end, since) for log in logs for chapter in log.history.chapters):
        return CheckResult("log_messages", "unknown", f"read {read}, and all are from before {iso(since)}")
    detail = f"read {read}" + (f", and judged those from {iso(since)} on" if since > 0 else "")
    if unlisted := [file for file in files if file.unlisted]:
        warnings = counted(sum(file.unlisted for file in unlisted), "line")
        example = f"{unlisted[0].name}:{unlisted[0].first_unlisted}"
        detail += f"; not judged: {warnings} with a warning or an error that the catalogue lacks, as at {example}"
    return CheckResult("log_messages", "failing" if any(each.severity != "info" for each in found) else "ok", detail)


def _errors_check(survey: Survey, logs: list[Owned], since: float) -> Iterator[CheckResult]:
    errors = (
        error
        for history in (log.history for log in logs)
        for error in unjudged.at_the_end(history, only_the_networks=survey.in_archive(history.chapters[0].file.path))
        if not is_before(error.event.last_seen, since)
    )
    if commonest := unjudged.commonest(errors):
        yield CheckResult("log_errors", "unknown", f"it ends in errors that it cannot judge: {'; '.join(commonest)}")


def _files_check(survey: Survey, unplaced: list[Case]) -> Iterator[CheckResult]:
    notes = []
    if unread := survey.unread:
        examples = listed(f"{'standard input' if path == '-' else path} ({problem})" for path, problem in unread)
        notes.append(f"could not read all of {counted(len(unread), 'path')}: {examples}")
    if unplaced:
        notes.append(f"left out errors of no known node, as in {unplaced[0].chapter.file.name}")
    foreign = [file for file in survey.files if file.lines and not (file.understood or survey.in_archive(file.path))]
    if foreign and any(file.understood for file in survey.files):
        notes.append(f"understood nothing in {counted(len(foreign), 'file')}, such as {foreign[0].name}")
    if notes:
        yield CheckResult("log_files", "unknown" if unread or unplaced else "ok", "; ".join(notes))


def _archive_check(survey: Survey) -> Iterator[CheckResult]:
    if any(archive.is_obfuscated for archive in survey.archives):
        blind_spot = "so a failure to reach the service VIP cannot be told from any other. Read the original for that"
        yield CheckResult("archive", "unknown", f"{OBFUSCATED}, {blind_spot}")
    elif kinds := sorted({archive.kind for archive in survey.archives}):
        advice = "`nodeagent inspect` also checks each node's recorded state, which its logs cannot show"
        yield CheckResult("archive", "ok", f"read only the logs of this {' and '.join(kinds)}. {advice}")
