"""The one step that the daemon, the one-shot and a replay share."""

import logging
from collections.abc import Collection, Iterable
from functools import partial

from msgspec.structs import replace

from nodeagent.checks.declaring import Check
from nodeagent.checks.excuses import with_excuses
from nodeagent.checks.layout import NOT_OVN
from nodeagent.checks.outcomes import CannotLook, NotApplicable, NotTried
from nodeagent.checks.registry import CHECKS, ESSENTIAL
from nodeagent.diagnosis.grounds import grounds_of
from nodeagent.diagnosis.history import noting_unseen, record_findings, unseen
from nodeagent.diagnosis.memory import notice_changes
from nodeagent.diagnosis.paths import trace_paths
from nodeagent.diagnosis.report import rank_findings, statuses
from nodeagent.diagnosis.traced import with_traces
from nodeagent.model.report import CheckResult, Outcome, Report, moment
from nodeagent.model.snapshot import Assessment, Snapshot
from nodeagent.model.text import printable

RECENT_HISTORY = 5

log = logging.getLogger(__name__)
_logged_crashes: set[tuple[str, type]] = set()  # the same facts crash it again at every assessment


def assess(snapshot: Snapshot, essential: Collection[str] = ESSENTIAL, to_run: Iterable[Check] = CHECKS) -> Assessment:
    """The status is `ok` only if the `essential` checks could run."""
    noticed = replace(snapshot, facts=with_excuses(snapshot.facts), memory=notice_changes(snapshot))
    judges = {check.name: partial(_judge, check) for check in to_run}
    outcomes = {name: judge(noticed) for name, judge in judges.items()}
    observations = [observation for outcome in outcomes.values() for observation in outcome.observations]
    findings = rank_findings(observations, snapshot.time, noticed)
    blind = any(outcomes[name].status == "unknown" for name in essential)
    memory = record_findings(noticed, findings, outcomes, grounds_of(outcomes, judges, noticed), blind=blind)
    blind |= any(observation.may_be_ours for observation in observations)
    # A fault whose check can no longer run has not cleared, so the node is not known to be well.
    unseen_faults = [standing for standing in unseen(memory).values() if standing.severity != "info"]
    status, _ = statuses(findings, blind=blind or bool(unseen_faults))
    may_be_ours = any(not standing.elsewhere for standing in unseen_faults)
    _, node_status = statuses(findings, blind=blind or may_be_ours)
    told = {name: noting_unseen(name, outcome, memory, noticed.facts) for name, outcome in outcomes.items()}
    checks = tuple(CheckResult(name, outcome.status, printable(outcome.detail)) for name, outcome in told.items())
    report = Report(
        node=printable(snapshot.node_name),
        time=moment(snapshot.time),
        status=status,
        node_status=node_status,
        findings=findings,
        checks=checks,
        paths=trace_paths(noticed, findings, checks),
        history=memory.history[-RECENT_HISTORY:],
        not_tried=tuple(dict.fromkeys(what for outcome in outcomes.values() for what in outcome.not_tried)),
    )
    return Assessment(snapshot, report, memory)


def _judge(check: Check, snapshot: Snapshot) -> Outcome:
    return with_traces(_run(check, snapshot), snapshot)


def _run(check: Check, snapshot: Snapshot) -> Outcome:
    if not snapshot.in_cluster:
        why_not = f"{NOT_OVN} called {snapshot.node_name}, as far as can be seen, so nothing was sent"
        return Outcome("unknown", f"{why_not}. From a workstation, use `nodeagent diagnose --node NAME`")
    untried = (check.tries,) if check.tries else ()
    try:
        return check(snapshot)
    except CannotLook as why:
        return Outcome("unknown", str(why), not_tried=untried)
    except NotTried as why:
        return Outcome("skipped", str(why), not_tried=untried)
    except NotApplicable as why:
        return Outcome("skipped", str(why))
    except Exception as error:  # facts that one check cannot digest must not cost the rest
        if (crash := (check.name, type(error))) not in _logged_crashes:
            _logged_crashes.add(crash)
            log.exception("The check %s crashed, and is reported as unknown", check.name)
        return Outcome("unknown", f"internal error: {error!r}", not_tried=untried)
