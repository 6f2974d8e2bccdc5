"""The fleet's report: verdicts and conflicts, worst first."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.fleet.blame import cut_off_from_api, settle_blame
from nodeagent.fleet.conflicts import Conflict
from nodeagent.fleet.silence import with_word_of_peers
from nodeagent.fleet.splits import Split, find_splits
from nodeagent.fleet.verdict import Verdict
from nodeagent.model.facts import Node
from nodeagent.model.report import Status

FLEET_SCHEMA = 1
WORST_FIRST: tuple[Status, ...] = ("critical", "warning", "unknown", "ok")


class Group(Struct, frozen=True):
    """Nodes that share a cause, or a reason why nothing is known of them."""

    status: Status
    reason: str | None
    problem: str | None
    since: datetime | None  # the earliest
    nodes: tuple[str, ...]


class FleetReport(Struct, frozen=True, kw_only=True):
    schema: int = FLEET_SCHEMA
    time: datetime
    status: Status
    groups: tuple[Group, ...]
    conflicts: tuple[Conflict, ...]
    nodes: tuple[Verdict, ...]
    notes: tuple[str, ...]  # what limited the survey
    cut_off_from_api: tuple[str, ...] = ()  # nodes that cannot reach an API that most nodes do
    splits: tuple[Split, ...] = ()


def fleet_report(
    verdicts: Iterable[Verdict],
    conflicts: Sequence[Conflict],
    notes: Sequence[str],
    time: datetime,
    node_objects: Mapping[str, Node] | None = None,
) -> FleetReport:
    by_node = {verdict.node: verdict for verdict in settle_blame(with_word_of_peers(list(verdicts)))}
    # A conflict comes first: it makes a node's own checks fail in ways that the node cannot explain.
    for conflict in reversed(conflicts):
        for name in by_node.keys() & conflict.nodes:
            findings = tuple(dict.fromkeys((conflict.reason, *by_node[name].findings)))
            by_node[name] = replace(
                by_node[name],
                status="critical",
                node_status="critical",
                reason=conflict.reason,
                since=None,
                findings=findings,
            )
    nodes = sorted(by_node.values(), key=lambda verdict: (_rank(verdict), verdict.node))
    return FleetReport(
        time=time,
        status=nodes[0].status if nodes else "unknown",
        groups=_fold(nodes),
        conflicts=tuple(conflict for conflict in conflicts if by_node.keys() & conflict.nodes),
        nodes=tuple(nodes),
        notes=tuple(notes),
        cut_off_from_api=tuple(cut_off_from_api(nodes)),
        splits=find_splits(nodes, node_objects or {}),
    )


def _rank(verdict: Verdict) -> float:
    """The worst of faults is the one that keeps its own news from getting out."""
    return 0.5 if verdict.silent and verdict.status == "unknown" else WORST_FIRST.index(verdict.status)


def _fold(verdicts: Iterable[Verdict]) -> tuple[Group, ...]:
    alike: dict[tuple[Status, str | None, str | None], list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        alike[verdict.status, verdict.reason, None if verdict.reason else verdict.problem].append(verdict)
    groups = []
    for (status, reason, problem), members in sorted(alike.items(), key=lambda row: (_rank(row[1][0]), -len(row[1]))):
        since = min((member.since for member in members if member.since), default=None)
        groups.append(Group(status, reason, problem, since, tuple(member.node for member in members)))
    return tuple(groups)
