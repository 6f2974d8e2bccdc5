"""An audit's result, in the form of the fleet's report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from nodeagent.fleet.failures import AgentError
from nodeagent.fleet.report import FleetReport, fleet_report
from nodeagent.fleet.table import render_table
from nodeagent.fleet.verdict import Verdict, no_verdict
from nodeagent.model.facts.audits import Difference
from nodeagent.model.reasons import Reason
from nodeagent.model.text import counted, listed, printable

MOST_SHOWN = 10
_WORST_FIRST = Reason.EgressIPConflict, Reason.ServiceStaleInOVN, Reason.EgressIPStale


class NodeAudit(NamedTuple):
    differences: tuple[Difference, ...] = ()
    has_more: bool = False
    not_tried: tuple[str, ...] = ()


class SharedDifference(Struct, frozen=True):
    reason: str
    subject: str
    problem: str
    expected: str
    actual: str
    nodes: tuple[str, ...]


class AuditReport(FleetReport, frozen=True, kw_only=True):
    differences: tuple[SharedDifference, ...] = ()


def audit_report(results: Mapping[str, NodeAudit | AgentError], notes: Sequence[str], time: datetime) -> AuditReport:
    audited = {name: each for name, each in sorted(results.items()) if isinstance(each, NodeAudit)}
    verdicts = [
        _verdict(name, each) if isinstance(each, NodeAudit) else no_verdict(name, each.problem, each.detail)
        for name, each in results.items()
    ]
    nodes: dict[tuple[str, str, str, str, str], list[str]] = defaultdict(list)
    for name, result in audited.items():
        for each in result.differences:
            nodes[each.reason, each.subject, each.problem, each.expected, each.actual].append(name)
    shared = [SharedDifference(*told, tuple(names)) for told, names in nodes.items()]
    shared.sort(key=lambda each: (_WORST_FIRST.index(each.reason), -len(each.nodes), each.subject))
    if many := [name for name, result in audited.items() if result.has_more]:
        notes = [printable(f"There are more differences than these on {listed(many)}."), *notes]
    return AuditReport(**asdict(fleet_report(verdicts, (), notes, time)), differences=tuple(shared))


def _verdict(node: str, result: NodeAudit) -> Verdict:
    reasons = tuple(str(reason) for reason in _WORST_FIRST if any(each.reason == reason for each in result.differences))
    if not reasons:
        return Verdict(node=node, status="ok", node_status="ok", not_tried=result.not_tried)
    return Verdict(
        node=node,
        status="warning",
        node_status="warning",
        reason=reasons[0],
        findings=reasons,
        not_tried=result.not_tried,
    )


def render_audit(report: AuditReport, *, colour: bool) -> str:
    told = replace(report, notes=(*_lines(report.differences), *report.notes))
    return render_table(told, colour=colour, for_details="this command with `-o json` for what each row should hold")


def _lines(differences: Sequence[SharedDifference]) -> Iterator[str]:
    for each in differences[:MOST_SHOWN]:
        yield f"{listed(each.nodes)}: {each.subject} {each.problem}."
    if len(differences) > MOST_SHOWN:
        yield f"And {counted(len(differences) - MOST_SHOWN, 'more difference')}."
