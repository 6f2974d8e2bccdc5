"""The one step that the daemon, the one-shot and a replay share."""

import logging

from msgspec.structs import replace

from nodeagent.checks.layout import NOT_OVN
from nodeagent.checks.outcomes import CannotLook, NotApplicable
from nodeagent.checks.registry import CHECKS, ESSENTIAL, Check
from nodeagent.diagnosis.memory import notice_changes, record_findings
from nodeagent.diagnosis.paths import trace_paths
from nodeagent.diagnosis.report import rank_findings, statuses
from nodeagent.model.report import CheckResult, Outcome, Report, moment
from nodeagent.model.snapshot import Assessment, Snapshot
from nodeagent.model.text import printable

RECENT_HISTORY = 5

log = logging.getLogger(__name__)


def assess(snapshot: Snapshot) -> Assessment:
    noticed = replace(snapshot, memory=notice_changes(snapshot))
    outcomes = {check.__name__: _run(check, noticed) for check in CHECKS}
    checks = tuple(CheckResult(name, outcome.status, printable(outcome.detail)) for name, outcome in outcomes.items())
    observations = [observation for outcome in outcomes.values() for observation in outcome.observations]
    findings = rank_findings(observations, snapshot.time, noticed)
    memory = record_findings(noticed.memory, findings, snapshot.time)
    status, node_status = statuses(findings, blind=any(outcomes[name].status == "unknown" for name in ESSENTIAL))
    report = Report(
        node=printable(snapshot.node_name),
        time=moment(snapshot.time),
        status=status,
        node_status=node_status,
        findings=findings,
        checks=checks,
        paths=trace_paths(noticed, findings, checks),
        history=memory.history[-RECENT_HISTORY:],
    )
    return Assessment(snapshot, report, memory)


def _run(check: Check, snapshot: Snapshot) -> Outcome:
    if not snapshot.in_cluster:
        return Outcome("unknown", f"{NOT_OVN}: it has no ovn-k8s-mp0, OVS socket, OVS log or credentials")
    try:
        return check(snapshot)
    except CannotLook as why:
        return Outcome("unknown", str(why))
    except NotApplicable as why:
        return Outcome("skipped", str(why))
    except Exception as error:  # facts that one check cannot digest must not cost the rest
        log.debug("check %s failed", check.__name__, exc_info=True)
        return Outcome("unknown", f"internal error: {error!r}")
