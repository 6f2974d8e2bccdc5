"""From observations to ranked findings, and from findings to a status."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from nodeagent.checks.layout import is_openshift
from nodeagent.diagnosis.affected import affected_by, with_subjects
from nodeagent.diagnosis.causes import LAYER
from nodeagent.diagnosis.commands import command_values
from nodeagent.diagnosis.explaining import causes_of, root_causes, standing
from nodeagent.model.reasons import Reason
from nodeagent.model.report import SEVERITY_RANK, Evidence, Finding, Observation, Status, moment
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import printable
from nodeagent.runbooks import RUNBOOKS
from nodeagent.runbooks.runbook import Platform
from nodeagent.runbooks.steps import next_steps


def rank_findings(observations: Iterable[Observation], time: float, snapshot: Snapshot | None) -> tuple[Finding, ...]:
    """One finding a reason: causes before symptoms, then by severity, then by `standing`."""
    everything = list(observations)
    certain = [observation for observation in everything if not observation.presumed]
    reported, causes = _weigh(certain, snapshot)
    unexplained = [
        seen
        for reason, seen in reported.items()
        if seen.severity == "critical" and reason not in causes and not seen.scope
    ]
    suspects = (observation for observation in everything if observation.presumed)
    if blamed := [each for each in suspects if any(causes_of(symptom, [each], snapshot) for symptom in unexplained)]:
        certain += blamed
        reported, causes = _weigh(certain, snapshot)

    def cause_of(observation: Observation) -> Reason | None:
        if observation is reported[observation.reason]:
            return causes.get(observation.reason)
        roots = {causes.get(cause, cause) for cause in causes_of(observation, certain, snapshot)}
        return min(roots - {observation.reason}, key=lambda root: standing(reported[root]), default=None)

    findings = []
    for observation in sorted(reported.values(), key=standing):
        finding = _finding(observation, causes.get(observation.reason), time, snapshot)
        if observation.past and observation.reason not in causes.values():  # nothing is left that is worth an outage
            finding = replace(finding, next_steps=tuple(step for step in finding.next_steps if not step.disruptive))
        alike = (each for each in certain if each.reason is observation.reason)
        findings.append(with_subjects(finding, (one for each in alike for one in affected_by(each, cause_of(each)))))
    return tuple(sorted(findings, key=_weight))


def precedence(finding: Finding) -> tuple[bool, int, int]:
    return *_weight(finding), LAYER[finding.reason]


def _weight(finding: Finding) -> tuple[bool, int]:
    return finding.explained_by is not None, -SEVERITY_RANK[finding.severity]


def _weigh(
    observations: list[Observation], snapshot: Snapshot | None
) -> tuple[dict[Reason, Observation], dict[Reason, Reason]]:
    """The worst observation of each reason, and its root cause. Of equals, one that nothing explains is reported."""

    def urgency(observation: Observation) -> tuple[int, bool, bool]:
        is_explained = bool(causes_of(observation, observations, snapshot))
        return -SEVERITY_RANK[observation.severity], is_explained, observation.past

    reported: dict[Reason, Observation] = {}
    for observation in sorted(observations, key=urgency):
        reported.setdefault(observation.reason, observation)
    unreported = [observation for observation in observations if reported[observation.reason] is not observation]
    return reported, root_causes(reported, snapshot, unreported)


def _finding(observation: Observation, cause: Reason | None, time: float, snapshot: Snapshot | None) -> Finding:
    reason = observation.reason
    evidence: Evidence = {
        printable(key): printable(value) if isinstance(value, str) else value
        for key, value in observation.evidence.items()
    }
    earlier = snapshot.memory.standing.get(reason) if snapshot else None
    platform: Platform = "upstream" if snapshot and not is_openshift(snapshot) else "openshift"
    values = {**evidence, **command_values(snapshot)} if snapshot else evidence
    return Finding(
        reason=reason,
        severity=observation.severity,
        scope=observation.scope or RUNBOOKS[reason].scope,
        explained_by=cause,
        summary=printable(observation.summary),
        evidence=evidence,
        next_steps=next_steps(RUNBOOKS[reason], platform, values),
        since=moment(earlier.since if earlier and not earlier.lapsed else observation.first_seen or time),
        last_seen=moment(observation.last_seen or time),
    )


def own_findings(findings: Sequence[Finding]) -> list[Finding]:
    """Without the control plane's faults, and without their symptoms on this node."""
    elsewhere = {finding.reason for finding in findings if finding.scope != "node"}
    return [finding for finding in findings if (finding.explained_by or finding.reason) not in elsewhere]


def statuses(findings: Sequence[Finding], *, blind: bool) -> tuple[Status, Status]:
    """`status` and `node_status`."""
    return _status(findings, blind), _status(own_findings(findings), blind)


def _status(findings: Sequence[Finding], blind: bool) -> Status:
    severities = {finding.severity for finding in findings}
    if "critical" in severities:
        return "critical"
    if "warning" in severities:
        return "warning"
    return "unknown" if blind else "ok"
