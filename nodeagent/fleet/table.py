"""The fleet's report as text."""

from collections import Counter
from collections.abc import Iterator

import click

from nodeagent.fleet.report import WORST_FIRST, FleetReport, Group
from nodeagent.model.reasons import Reason
from nodeagent.model.text import counted, listed, printable

MOST_NAMES = 5
MOST_CONFLICTS = 10
_ASK_THE_AGENT = "`curl localhost:9068/diagnose` on the node"
_COLOURS = {"critical": "red", "warning": "yellow", "unknown": "yellow", "ok": "green"}


def render_table(report: FleetReport, *, colour: bool = False, for_details: str = _ASK_THE_AGENT) -> str:
    sections = [list(_headline(report)), list(_table(report, colour)), list(_remarks(report, for_details))]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _headline(report: FleetReport) -> Iterator[str]:
    total = counted(len(report.nodes), "node")
    counts = Counter(verdict.status for verdict in report.nodes)
    tally = ", ".join(f"{counts[status]} {status}" for status in WORST_FIRST if counts[status])
    yield f"{report.status.upper()} at {report.time:%Y-%m-%dT%H:%M:%SZ}: {total}{f' ({tally})' if tally else ''}."
    reach = Counter(verdict.reaches_vip for verdict in report.nodes)
    silent = f"; {reach[None]} did not say" if reach[None] else ""
    if reach[False]:
        yield f"{reach[False]} of {total} cannot reach the service VIP{silent}."
    elif reach[True]:
        yield f"{reach[True]} of {total} can reach the service VIP{silent}."


def _table(report: FleetReport, colour: bool) -> Iterator[str]:
    if not report.groups:
        return
    rows = [("STATUS", "COUNT", "CAUSE", "SINCE", "NODES"), *map(_row, report.groups)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        if colour and row[0] in _COLOURS:
            cells[0] = click.style(cells[0], fg=_COLOURS[row[0]], bold=True)
        yield "  ".join(cells).rstrip()


def _row(group: Group) -> tuple[str, str, str, str, str]:
    since = f"{group.since:%Y-%m-%dT%H:%M:%SZ}" if group.since else "-"
    names = printable(listed(group.nodes, MOST_NAMES))
    return group.status, str(len(group.nodes)), group.reason or group.problem or "-", since, names


def _remarks(report: FleetReport, for_details: str) -> Iterator[str]:
    for conflict in report.conflicts[:MOST_CONFLICTS]:
        yield f"{conflict.reason}: {conflict.summary}"
    if len(report.conflicts) > MOST_CONFLICTS:
        yield f"And {len(report.conflicts) - MOST_CONFLICTS} more conflicts; -o json has them all."
    details = {verdict.node: verdict.detail for verdict in report.nodes}
    for group in report.groups:
        if group.problem and (detail := details[group.nodes[0]]):
            yield printable(f"{group.nodes[0]}: {detail}.")
    yield from map(printable, report.notes)
    # Only a name of ours goes into a command that someone may paste.
    if known := [group.reason for group in report.groups if group.reason in Reason.__members__]:
        yield f"Next: `nodeagent explain {known[0]}`, and {for_details}."
