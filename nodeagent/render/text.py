"""The report on one screen: the verdict, the cause, commands to paste, then the checks."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nodeagent.model.report import ONLY_DEFAULT_NETWORK, Affected, CheckResult, Finding, HistoryEntry, Path, Report
from nodeagent.model.text import counted, printable, stamp
from nodeagent.runbooks import RUNBOOKS

WIDTH = 120
CAUSES_IN_FULL = 3
_ANSI = {"ok": "32", "good": "32", "warning": "33", "unknown": "33", "critical": "31", "broken": "31", "info": "36"}
_HOP_MARKS = {"good": "[ok]", "broken": "[BROKEN]", "unknown": "[?]"}


def render_text(report: Report, *, colour: bool = False) -> str:
    causes = [finding for finding in report.findings if finding.explained_by is None and finding.severity != "info"]
    in_full = causes[:CAUSES_IN_FULL] if report.node else causes  # saved logs have no checks to leave room for
    # What has appeared this very second is above already, and is all the history that a first look has.
    recent = [entry for entry in report.history if (entry.change, entry.time) != ("appeared", report.time)]
    in_brief = sorted((f for f in report.findings if f not in in_full), key=lambda finding: finding.severity == "info")
    sections = [
        [verdict_line(report, colour), *_paths(report.paths, colour)],
        *(list(_cause(finding, colour)) for finding in in_full),
        [line for finding in in_brief for line in _brief(finding)],
        list(_checks(report.checks)),
        ["Recently:", *(f"  {_history_line(entry)}" for entry in recent)] if recent else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def render_history(entries: Iterable[HistoryEntry]) -> str:
    return "".join(f"{stamp(entry.time)} {describe_change(entry)}\n" for entry in entries) or "Nothing has changed.\n"


def describe_change(entry: HistoryEntry) -> str:
    subject = f"{entry.reason} {entry.change} ({entry.severity}): " if entry.reason else ""
    return printable(subject + entry.summary)


def _history_line(entry: HistoryEntry) -> str:
    what = f"{entry.reason} {entry.change}" if entry.reason else entry.summary
    return printable(f"{stamp(entry.time)} {what}", WIDTH - 2)


def _painted(text: str, state: str, colour: bool) -> str:
    return f"\x1b[1;{_ANSI[state]}m{text}\x1b[0m" if colour else text


def _wrapped(text: str, first: str, rest: str | None = None) -> list[str]:
    indent = " " * len(first) if rest is None else rest
    return textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def verdict_line(report: Report, colour: bool = False, *, dated: bool = True) -> str:
    if report.status in ("warning", "critical"):
        cause = report.findings[0]
        side = ", in the control plane" + (" or on the way there" if report.node_status == "unknown" else "")
        headline = f"{cause.reason}{side if cause.scope == 'control-plane' else ''}"
    else:
        headline = "no fault found" if report.status == "ok" else "cannot tell"
    status = _painted(report.status.upper(), report.status, colour)
    where = f" {report.node}" if report.node else ""
    when = f" at {stamp(report.time)}" if report.node and dated else ""
    return f"{status}{where}{when}: {headline}. {coverage(report)}"


def coverage(report: Report) -> str:
    """How much the verdict rests on."""
    total, blind = len(report.checks), sum(check.status == "unknown" for check in report.checks)
    sentences = [f"{blind} of {counted(total, 'check')} could not run."] if blind else []
    if report.not_tried:
        sentences.append(f"Not tried: {printable('; '.join(report.not_tried))}.")
    return " ".join(sentences) or f"{counted(total, 'check')} ran."


def _paths(paths: Sequence[Path], colour: bool) -> Iterator[str]:
    width = max((len(path.name) for path in paths), default=0) + 2
    for path in paths:
        hops = (f"{printable(hop.name)} {_painted(_HOP_MARKS[hop.state], hop.state, colour)}" for hop in path.hops)
        yield f"  {path.name + ':':{width}}{' -> '.join(hops)}"


def _cause(finding: Finding, colour: bool) -> Iterator[str]:
    reason = _painted(finding.reason, finding.severity, colour)
    yield f"Cause: {reason} ({finding.severity}, {finding.scope}, since {stamp(finding.since)})"
    yield from _wrapped(finding.summary, "  ")
    yield from _wrapped(describe_subjects(finding), "  ", "    ")
    yield from _wrapped(RUNBOOKS[finding.reason].impact, "  Impact: ", "    ")
    width = max(map(len, finding.evidence), default=0)
    for key, value in finding.evidence.items():
        yield from _wrapped(str(value), f"    {key:{width}}  ")
    for number, step in enumerate(finding.next_steps, 1):
        notes = [*([f"on the {step.where}"] if step.command else []), *(["DISRUPTIVE"] if step.disruptive else [])]
        yield from _wrapped(f"{step.text} [{', '.join(notes)}]" if notes else step.text, f"  {number}. ")
        if step.command:
            yield f"       {step.command}"  # never wrapped, so that it pastes


def _brief(finding: Finding) -> list[str]:
    label = "Symptom" if finding.explained_by else "Note" if finding.severity == "info" else "Cause"
    of = f" (of {finding.explained_by})" if finding.explained_by else ""
    return _wrapped(f"{finding.reason}{of}: {finding.summary} {describe_subjects(finding)}", f"{label}: ", "  ")


def describe_subjects(finding: Finding) -> str:
    """Empty where the summary names the only one."""
    if len(finding.subjects) == 1 and finding.subjects[0].network in ONLY_DEFAULT_NETWORK:
        return ""
    names = ", ".join(_subject(subject, finding) for subject in finding.subjects)
    more = f" and {finding.more_subjects} more" if finding.more_subjects else ""
    return names and f"Seen for {names}{more}."


def _subject(subject: Affected, finding: Finding) -> str:
    is_elsewhere = subject.kind != "network" and subject.network and subject.network not in ONLY_DEFAULT_NETWORK
    notes: list[str] = [subject.severity] if subject.severity != finding.severity else []
    if subject.explained_by != finding.explained_by:
        notes.append(f"of {subject.explained_by}" if subject.explained_by else "a fault of its own")
    words = f"{subject.kind} {subject.name}" + (f" on network {subject.network}" if is_elsewhere else "")
    return f"{words} ({'; '.join(notes)})" if notes else words


def _checks(checks: Sequence[CheckResult]) -> Iterator[str]:
    """Checks with a story get a line; the rest are only named. A failing one's story is its finding."""
    stories: dict[tuple[str, str], list[str]] = defaultdict(list)
    names: dict[str, list[str]] = {"failing": [], "ok": [], "skipped": []}
    for check in checks:
        if check.status == "unknown" or (check.status == "ok" and _is_worth_a_line(check, checks)):
            stories[check.status, check.detail].append(check.name)
        else:
            names[check.status].append(check.name)
    yield "Checks:"
    yield from _wrapped(", ".join(names.pop("failing")), "  failing  ")
    for (status, detail), alike in sorted(stories.items(), key=lambda story: story[0][0] != "unknown"):
        who = "all" if len(alike) == len(checks) > 1 else ", ".join(alike)
        yield from _wrapped(f"{who}: {detail}", f"  {status:9}")
    for status, alike in names.items():
        yield from _wrapped(", ".join(alike), f"  {status:9}")


def _is_worth_a_line(check: CheckResult, checks: Sequence[CheckResult]) -> bool:
    """Which credentials were used, from where the VIP was reached, and how old the Node is."""
    return len(checks) <= 3 or check.name in ("api_access", "node_subnet", "service_vip")
