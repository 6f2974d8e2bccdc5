"""The fleet's report as text."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import click

from nodeagent.fleet.failures import pastable, way_onto
from nodeagent.fleet.report import WORST_FIRST, FleetReport, Group
from nodeagent.fleet.splits import Side, Split
from nodeagent.fleet.verdict import Verdict
from nodeagent.model.reasons import Reason
from nodeagent.model.text import counted, listed, printable, stamp

MOST_NAMES = 5
MOST_CONFLICTS = MOST_SPLITS = 10
MOST_KINDS = 16  # of traffic that was not tried
_COLOURS = {"critical": "red", "warning": "yellow", "unknown": "yellow", "ok": "green"}


def render_table(
    report: FleetReport, *, colour: bool = False, for_details: str | None = None, options: str = ""
) -> str:
    """`options` lead a pasted command to the same cluster. `for_details` is for a table that no agent gave."""
    remarks = [*_remarks(report), *_next_steps(report, for_details, options)]
    sections = [list(_headline(report)), list(_table(report, colour)), remarks]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _headline(report: FleetReport) -> Iterator[str]:
    total = counted(len(report.nodes), "node")
    counts = Counter(verdict.status for verdict in report.nodes)
    tally = ", ".join(f"{counts[status]} {status}" for status in WORST_FIRST if counts[status])
    yield f"{report.status.upper()} at {stamp(report.time)}: {total}{f' ({tally})' if tally else ''}."
    reach = Counter(verdict.reaches_vip for verdict in report.nodes)
    silent = f"; {reach[None]} did not say" if reach[None] else ""
    if reach[False]:
        yield f"{reach[False]} of {total} cannot reach the service VIP{silent}."
    elif reach[True]:
        yield f"{reach[True]} of {total} can reach the service VIP{silent}."
    yield from _other_traffic(report.nodes, total)
    yield from _splits(report.splits)
    yield from _not_tried(report.nodes, total)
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
    yield from (f"On {number} of {total}, {what}." for what, number in failures.items() if number)


def _splits(splits: Sequence[Split]) -> Iterator[str]:
    for split in splits[:MOST_SPLITS]:
        yield f"The tunnels fail between {' and '.join(map(_side, split.sides))}."
    if len(splits) > MOST_SPLITS:
        yield f"And between {len(splits) - MOST_SPLITS} more groups; -o json has them all."


def _side(side: Side) -> str:
    if side.name or len(side.nodes) > 1:
        return f"{side.name or counted(len(side.nodes), 'node')} ({_names(side.nodes)})"
    return _names(side.nodes)


def _not_tried(nodes: Sequence[Verdict], total: str) -> Iterator[str]:
    places: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        for traffic in node.not_tried or ():
            places[traffic].append(node.node)
    for traffic, names in sorted(places.items(), key=lambda place: (-len(place[1]), place[0]))[:MOST_KINDS]:
        yield f"Not tried on {len(names)} of {total}: {traffic} ({_names(sorted(names))})."
    if old := sorted(node.node for node in nodes if node.not_tried is None):
        yield f"On {len(old)} of {total}, the agent is too old to say what it has not tried ({_names(old)})."


def _names(nodes: Sequence[str]) -> str:
    return printable(listed(nodes, MOST_NAMES))


def _blame(report: FleetReport, total: str) -> Iterator[str]:
    if report.cut_off_from_api:
        reaching = sum(node.reaches_api is True for node in report.nodes)
        names = _names(report.cut_off_from_api)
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
    since = stamp(group.since) if group.since else "-"
    names = _names(group.nodes)
    return group.status, str(len(group.nodes)), group.reason or group.problem or "-", since, names


def _remarks(report: FleetReport) -> Iterator[str]:
    for conflict in report.conflicts[:MOST_CONFLICTS]:
        yield f"{conflict.reason}: {conflict.summary}"
    if len(report.conflicts) > MOST_CONFLICTS:
        yield f"And {len(report.conflicts) - MOST_CONFLICTS} more conflicts; -o json has them all."
    details = {verdict.node: verdict.detail for verdict in report.nodes}
    for group in report.groups:
        if group.problem and (detail := details[group.nodes[0]]):
            yield printable(f"{group.nodes[0]}: {detail}.")
    for verdict in [verdict for verdict in report.nodes if verdict.peers_say][:MOST_NAMES]:
        yield printable(f"What its peers say of {verdict.node}: {verdict.peers_say}.")
    yield from map(printable, report.notes)


def _next_steps(report: FleetReport, for_details: str | None, options: str) -> Iterator[str]:
    # Only a name of ours goes into a command that someone may paste.
    known = [f"`nodeagent explain {group.reason}`" for group in report.groups if group.reason in Reason.__members__]
    if for_details:
        yield from (f"Next: {explain}, and {for_details}." for explain in known[:1])
        return
    answering = [node for node in report.nodes if node.node_status and (node.status != "ok" or node.not_tried)]
    silent = [node for node in report.nodes if node.silent]
    if answering:
        diagnose = f"`nodeagent diagnose --node {pastable(answering[0].node)}{options}`"
        yield f"Next: {', and '.join([diagnose, *known[:1]])}."
    if troubled := silent or [node for node in answering if node.status != "ok"]:
        yield way_onto(troubled[0].node)
