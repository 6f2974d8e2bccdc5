"""The report as one self-contained page: no script, and nothing fetched.

Links are relative, so that they also work behind a proxy's path.
"""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from nodeagent import __version__
from nodeagent.model.report import CheckResult, Evidence, Finding, HistoryEntry, Hop, NextStep, Report
from nodeagent.model.text import counted, duration, printable
from nodeagent.render.markup import Content, Markup, tag
from nodeagent.render.text import coverage, describe_subjects
from nodeagent.runbooks import RUNBOOKS

_STYLE = Path(__file__).with_suffix(".css").read_text()
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_MARKS = {
    **dict.fromkeys(("ok", "good"), "\N{CHECK MARK}"),
    **dict.fromkeys(("critical", "broken", "failing"), "\N{BALLOT X}"),
    "warning": "\N{BLACK UP-POINTING TRIANGLE}",
    "unknown": "?",
    "skipped": "\N{EN DASH}",
    "info": "\N{BULLET}",
}
_ROUTES = {
    "diagnose": "What is wrong with this node's network, and what to do next.",
    "history": "When each finding came and went.",
    "snapshot": "The facts behind the diagnosis, as a file to attach to a ticket.",
    "metrics": "Metrics for Prometheus.",
    "healthz": "Whether the agent itself works.",
}


def render_page(report: Report) -> str:
    causes = [finding for finding in report.findings if finding.explained_by is None and finding.severity != "info"]
    notes = [finding for finding in report.findings if finding.explained_by is None and finding.severity == "info"]
    headline = causes[0].reason if causes else "No fault found" if report.status == "ok" else "Cannot tell"
    return _document(
        f"{report.status.upper()} {report.node}: {headline}",
        _verdict(report, headline, causes[0] if causes else None),
        tag(
            "main",
            _paths(report),
            (_cause(cause, report, is_first=cause is causes[0]) for cause in causes),
            _section("Notes", [tag("ul", map(_brief, notes))] if notes else []),
            _section("Checks", list(_checks(report.checks))),
            _section("Recently", [_history(report.history, report.time)] if report.history else []),
        ),
        tag(
            "footer",
            tag("a", "Check again", href=""),
            tag("a", "Text", href="diagnose?format=text"),
            tag("a", "JSON", href="diagnose?format=json"),
            tag("a", "History", href="history"),
            tag("a", "Save a snapshot", href="snapshot", download=f"nodeagent-{report.node}.json"),
            tag("span", f"nodeagent {__version__}"),
        ),
    )


def render_landing_page(node: str) -> str:
    title = f"nodeagent on {printable(node)}"
    rows = (tag("tr", tag("th", tag("a", f"/{name}", href=name)), tag("td", about)) for name, about in _ROUTES.items())
    return _document(
        title,
        tag("header", tag("h1", title), tag("p", "Names the cause when a Ready node's network is broken.")),
        tag("main", tag("section", tag("table", rows))),
        tag("footer", f"nodeagent {__version__}"),
    )


def _document(title: str, *body: Content) -> str:
    head = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        '<link rel="icon" href="data:,">'  # or the browser would fetch one
    )
    page = tag(
        "html", tag("head", head, tag("title", title), tag("style", Markup(_STYLE))), tag("body", body), lang="en"
    )
    return f"<!doctype html>\n{page}\n"


def _section(heading: str, content: Sequence[Markup]) -> Markup | None:
    return tag("section", tag("h2", heading), content) if content else None


def _state(state: str, words: str | None = None) -> Markup:
    return tag(f"span.state.{state}", f"{_MARKS[state]} {words or state}")


def _reason(reason: str) -> list[Content]:
    """A long name may break between its words."""
    return [[word, Markup("<wbr>")] for word in re.split(r"(?<=[a-z])(?=[A-Z])", reason)]


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def _ago(time: datetime, now: datetime) -> str:
    seconds = (now - time).total_seconds()
    return f"{duration(seconds)} ago" if seconds >= 1 else "just now"


def _verdict(report: Report, headline: str, cause: Finding | None) -> Markup:
    elsewhere = cause is not None and cause.scope == "control-plane" and report.node_status == "ok"
    return tag(
        f"header.{report.status}",
        tag("h1", _state(report.status, report.status.upper()), " ", _reason(headline)),
        tag("p.lead", cause.summary) if cause else None,
        tag("p", tag("strong", "The fault is in the control plane, not on this node.")) if elsewhere else None,
        tag(
            "p.quiet",
            "Node ",
            tag("strong", report.node),
            f" at {_time(report.time)}. {coverage(report)}",
        ),
    )


def _paths(report: Report) -> Markup | None:
    symptoms = {finding.reason for finding in report.findings if finding.explained_by}

    def box(hop: Hop) -> Markup:
        """Only a cause's hop stands out, so that the eye goes where the fix is."""
        name = tag("strong", printable(hop.name))
        if hop.reason is None:
            return tag(f"li.hop.{hop.state}", name, " ", _state(hop.state))
        kind, words = ("symptom", "a symptom") if hop.reason in symptoms else ("cause", _reason(hop.reason))
        return tag(
            f"li.hop.{hop.state}.{kind}", name, " ", _state(hop.state), " ", tag("a", words, href=f"#{hop.reason}")
        )

    is_broken = any(hop.state == "broken" for path in report.paths for hop in path.hops)
    rows: list[Markup] = []
    folded: list[Markup] = []
    for path in report.paths:
        is_beside_the_point = report.status != "ok" and all(hop.state == "good" for hop in path.hops)
        row = tag("div.path", tag("h3", f"To {path.name}"), tag("ol", map(box, path.hops)))
        (folded if is_beside_the_point else rows).append(row)
    if folded:
        words = "1 path works" if len(folded) == 1 else f"{len(folded)} paths work"
        rows.append(tag("details", tag("summary", words), folded))
    return _section("Where traffic stops" if is_broken else "Paths", rows)


def _cause(cause: Finding, report: Report, *, is_first: bool) -> Markup:
    runbook = RUNBOOKS[cause.reason]
    symptoms = [finding for finding in report.findings if finding.explained_by == cause.reason]
    return tag(
        "section.card",
        tag("h2", "Cause: " if is_first else "Another cause: ", _reason(cause.reason), " ", _state(cause.severity)),
        None if is_first else tag("p.lead", cause.summary),  # the first one's is in the verdict
        tag("p", subjects) if (subjects := describe_subjects(cause)) else None,
        tag("p", tag("strong", "Impact: "), runbook.impact),
        tag("p.quiet", f"Began {_ago(cause.since, report.time)}, at {_time(cause.since)}. Scope: {cause.scope}."),
        _evidence(cause.evidence) if cause.evidence else None,
        [tag("h3", "What to do"), tag("ol", map(_step, cause.next_steps))] if cause.next_steps else None,
        [tag("h3", "Symptoms of this cause"), tag("ul", map(_brief, symptoms))] if symptoms else None,
        tag("details", tag("summary", "What this means"), tag("p", runbook.meaning)),
        id=cause.reason,
    )


def _evidence(evidence: Evidence) -> Markup:
    """A few items stand one above the other, to be compared. Many run on, so as not to push the steps off screen."""
    items = (tag("div", tag("dt", key.replace("_", " ")), tag("dd", str(value))) for key, value in evidence.items())
    return tag("dl.many" if len(evidence) > 4 else "dl", items)


def _step(step: NextStep) -> Markup:
    return tag(
        "li",
        step.text,
        [" ", tag("span.badge", f"on the {step.where}")] if step.command else None,
        [" ", tag("span.badge.warning", f"{_MARKS['warning']} disruptive")] if step.disruptive else None,
        tag("pre", step.command) if step.command else None,
    )


def _brief(finding: Finding) -> Markup:
    words = f"{finding.summary} {describe_subjects(finding)}".rstrip()
    return tag("li", tag("strong", _reason(finding.reason)), ": ", words, id=finding.reason)


def _checks(checks: Sequence[CheckResult]) -> Iterator[Markup]:
    """Those that need attention are in view, and the rest are folded away."""
    if attention := [check for status in ("failing", "unknown") for check in checks if check.status == status]:
        yield _check_table(attention)
    for status, words in (("ok", "passed"), ("skipped", "did not apply here")):
        if alike := [check for check in checks if check.status == status]:
            yield tag("details", tag("summary", f"{counted(len(alike), 'check')} {words}"), _check_table(alike))


def _check_table(checks: Sequence[CheckResult]) -> Markup:
    """Checks with the same story share a row."""
    stories: dict[tuple[str, str], list[str]] = {}
    for check in checks:
        stories.setdefault((check.status, check.detail), []).append(check.name)
    rows = (
        tag("tr", tag("td", _state(status)), tag("th", ", ".join(names), scope="row"), tag("td", detail))
        for (status, detail), names in stories.items()
    )
    return tag("table", rows)


def _history(entries: Sequence[HistoryEntry], now: datetime) -> Markup:
    rows = (
        tag(
            "tr",
            tag("td.quiet", _ago(entry.time, now), title=_time(entry.time)),
            tag("th", [_reason(printable(entry.reason)), f" {entry.change}"] if entry.reason else "Node", scope="row"),
            tag("td", printable(entry.summary)),
        )
        for entry in reversed(entries)
    )
    return tag("table", rows)
