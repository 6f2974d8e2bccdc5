"""A node's report, by the daemon's checks, and its line in the table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial, reduce
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.archive.layouts import MUST_GATHER, SOSREPORT
from nodeagent.archive.obfuscation import OBFUSCATED
from nodeagent.checks.audited import observation_of
from nodeagent.checks.layout import is_joining
from nodeagent.checks.ovnkube import ovnkube_state
from nodeagent.checks.registry import CHECKS
from nodeagent.diagnosis.assess import assess
from nodeagent.diagnosis.report import precedence, rank_findings, statuses
from nodeagent.fleet.conflicts import Conflict
from nodeagent.fleet.verdict import Verdict
from nodeagent.inspection import must_gather, sosreport
from nodeagent.inspection.nodes import ArchivedNode
from nodeagent.inspection.without_addresses import CHECKS_WITHOUT_ADDRESSES
from nodeagent.model.reasons import Reason
from nodeagent.model.report import CheckResult, Finding, Observation, Report, moment
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed, printable
from nodeagent.ovn.comparison.services import service_of
from nodeagent.ovn.names import API_SERVICE

# `management_port_routes` runs only on a link that is there, up and addressed: if not, `management_port` fails.
ESSENTIAL = {
    MUST_GATHER: ("node_subnet", "management_port_in_ovn", "ovnkube"),
    SOSREPORT: ("management_port_routes", "ovs_log"),
}
_MOST_TELLING_FIRST = ("failing", "ok", "skipped", "unknown")


class WhyUnknown(NamedTuple):
    """Why a node with no finding is still not `ok`."""

    problem: str  # in words that many nodes can share
    detail: str | None = None


@dataclass
class Judgement:
    report: Report
    why_unknown: WhyUnknown | None
    times: list[datetime]  # of collection
    by_metrics: Verdict | None = None  # all that `gather` got of the node

    @property
    def verdict(self) -> Verdict:
        if self.by_metrics:
            return self.by_metrics
        report = self.report
        faults = [finding for finding in report.findings if finding.severity != "info"]
        return Verdict(
            node=report.node,
            status=report.status,
            node_status=report.node_status,
            reason=str(faults[0].reason) if faults else None,
            # An archive has no history: only a log dates a fault.
            since=faults[0].since if faults and faults[0].since not in self.times else None,
            findings=tuple(str(finding.reason) for finding in faults),
            problem=self.why_unknown and self.why_unknown.problem,
            detail=self.why_unknown and self.why_unknown.detail and printable(self.why_unknown.detail),
            not_tried=report.not_tried if not self.times else (),  # an archive tries nothing, and a note says so
        )


def judge(node: ArchivedNode, conflicts: Sequence[Conflict], unreachable: WhyUnknown | None) -> Judgement:
    essential = [name for archive in node.archives for name in ESSENTIAL[archive.kind]]
    snapshots = node.snapshots()
    reports = (
        assess(snapshot, essential, CHECKS_WITHOUT_ADDRESSES if archive.is_obfuscated else CHECKS).report
        for snapshot, archive in zip(snapshots, node.archives, strict=False)
    )
    report = reduce(partial(_merged, essential), reports)
    # An archive is one moment, so all that a first assessment calls history is its own findings again.
    report = _with_differences(replace(report, history=()), node, snapshots[-1])
    report = _with_conflicts(report, snapshots[0], conflicts)
    if unreachable:
        check = CheckResult("connectivity_checks", "unknown", printable(f"{unreachable.problem}: {unreachable.detail}"))
        report = replace(report, checks=(*report.checks, check))
    why_unknown = None
    if report.status in ("ok", "unknown"):
        why_unknown = _why_unknown(node, snapshots[0], [check for check in report.checks if check.name in essential])
        if why_unknown := why_unknown or unreachable:
            report = replace(report, status="unknown", node_status="unknown")
    return Judgement(report, why_unknown, [moment(snapshot.time) for snapshot in snapshots])


def _merged(essential: Sequence[str], host: Report, cluster: Report) -> Report:
    """What either archive shows."""
    findings: dict[Reason, Finding] = {}
    for finding in sorted((*host.findings, *cluster.findings), key=precedence):
        findings.setdefault(finding.reason, finding)
    checks = tuple(
        min(pair, key=lambda check: _MOST_TELLING_FIRST.index(check.status))
        for pair in zip(host.checks, cluster.checks, strict=True)
    )
    blind = any(check.status == "unknown" for check in checks if check.name in essential)
    status, node_status = statuses(list(findings.values()), blind=blind)
    return replace(
        host,
        time=max(host.time, cluster.time),
        status=status,
        node_status=node_status,
        findings=tuple(findings.values()),
        checks=checks,
        not_tried=tuple(what for what in host.not_tried if what in cluster.not_tried),
    )


def _why_unknown(node: ArchivedNode, snapshot: Snapshot, essential: Sequence[CheckResult]) -> WhyUnknown | None:
    if node.must_gather and node.must_gather.other_network:
        return WhyUnknown(must_gather.NOT_OVN, node.must_gather.other_network)
    if snapshot.facts.node.problem == sosreport.NOT_OVN:
        return WhyUnknown(sosreport.NOT_OVN)
    if node.is_obfuscated:
        return WhyUnknown(OBFUSCATED)
    if is_joining(snapshot):
        return WhyUnknown("ovnkube was still setting the node up")
    if blind := [check for check in essential if check.status in ("unknown", "skipped")]:
        reasons = dict.fromkeys(check.detail for check in blind)
        return WhyUnknown(f"{listed(check.name for check in blind)} could not run", "; ".join(reasons))
    if name := next(filter(None, (archive.log_read_in_part(node.name) for archive in node.archives)), None):
        return WhyUnknown("one of its logs could be read only in part", name)
    return None


def _with_differences(report: Report, node: ArchivedNode, snapshot: Snapshot) -> Report:
    """From the API. What the node's own checks have found is not told twice."""
    differences = node.must_gather.differences.get(node.name) if node.must_gather else None
    if not differences or is_joining(snapshot) or ((state := ovnkube_state(snapshot)) and state.is_planned):
        return report
    known = {finding.reason for finding in report.findings}
    if Reason.ServiceLoadBalancerStale in known:
        differences = [each for each in differences if service_of(each) != API_SERVICE]
    reasons = sorted({Reason(each.reason) for each in differences} - known)
    groups = [[each for each in differences if each.reason == reason] for reason in reasons]
    added = [
        one for group in groups for one in rank_findings([observation_of(group, len(group))], snapshot.time, snapshot)
    ]
    findings = sorted((*report.findings, *added), key=lambda finding: finding.severity == "info")
    status, node_status = statuses(findings, blind=report.status == "unknown")
    return replace(report, status=status, node_status=node_status, findings=tuple(findings))


def _with_conflicts(report: Report, snapshot: Snapshot, conflicts: Iterable[Conflict]) -> Report:
    """First, as in the table."""
    observations = [Observation(conflict.reason, "critical", conflict.summary) for conflict in conflicts]
    if not observations:
        return report
    findings = rank_findings(observations, snapshot.time, snapshot)
    return replace(report, status="critical", node_status="critical", findings=(*findings, *report.findings))
