"""The fleet's report as text."""

from collections import Counter
from collections.abc import Iterator, Sequence

import click

from nodeagent.fleet.report import WORST_FIRST, FleetReport, Group
from nodeagent.fleet.verdict import Verdict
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
    yield from _other_traffic(report.nodes, total)
    yield from _blame(report, total)


def _other_traffic(nodes: Sequence[Verdict], total: str) -> Iterator[str]:
    failures = {
        "pods cannot reach the service VIP": sum(node.pods_reach_vip is False for node in nodes),
        "pods get no reply from cluster DNS": sum(node.pods_reach_dns is False for node in nodes),
        "pings through the tunnels fail": sum(node.reaches_peers is False for node in nodes),
        "only full-size pings through the tunnels fail": sum(
            node.reaches_peers is True and node.reaches_peers_at_full_size is False for node in nodes
        ),
    }
    probing = [node for node in nodes if node.reaches_vip is not None]
    failures["traffic from pods was not tried"] = sum(node.pods_reach_vip is None for node in probing)
    if len(nodes) > 1:
        failures["the tunnels were not tried"] = sum(node.reaches_peers is None for node in probing)
    yield from (f"On {number} of {total}, {what}." for what, number in failures.items() if number)


def _blame(report: FleetReport, total: str) -> Iterator[str]:
    if report.cut_off_from_api:
        reaching = sum(node.reaches_api is True for node in report.nodes)
        names = printable(listed(report.cut_off_from_api, MOST_NAMES))
        yield f"The API is not down: {reaching} of {total} reach it. The fault is on {names}, or on the way from there."
    if sound := sum(node.node_status == "ok" and node.status in ("warning", "critical") for node in report.nodes):
        yield f"On {sound} of {total}, the fault is the control plane's and not the node's."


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
