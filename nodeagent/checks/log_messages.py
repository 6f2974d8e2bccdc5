"""What ovs-vswitchd, ovsdb-server and ovn-controller have logged, weighed against the node's present state."""

from msgspec.structs import replace

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import bare_address, failing_probes, require_ovn, require_ovs
from nodeagent.checks.log_state import REPAIRED, UNRELATED, state_behind
from nodeagent.checks.outcomes import CannotLook, current, verdict, why_not
from nodeagent.logs.catalogue import BY_KIND
from nodeagent.logs.observations import Judged, observations, without_echoes
from nodeagent.logs.packets import packet_evidence
from nodeagent.model.facts import OVN_CONTROLLER, OVSDB_SERVER, VSWITCHD, Fact, Log, LogEvent
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import duration

# The kernel gives a process's start only to the second.
START_TIME_ERROR = 2.0
CRASH_LOOP = 3
_LIKELY_CAUSE = "This is the likely cause of the failing probes."


@check(Layer.OVS, essential=True)
def ovs_log(snapshot: Snapshot) -> Outcome:
    """The log of ovs-vswitchd, for the [known messages](logs.md)."""
    return _judge_log(snapshot, VSWITCHD, snapshot.facts.vswitchd_log)


@check(Layer.OVS)
def ovsdb_log(snapshot: Snapshot) -> Outcome:
    """The log of ovsdb-server, for the [known messages](logs.md)."""
    return _judge_log(snapshot, OVSDB_SERVER, snapshot.facts.ovsdb_log)


@check(Layer.OVN_LOGS)
def ovn_controller_log(snapshot: Snapshot) -> Outcome:
    """The log of ovn-controller, for the [known messages](logs.md)."""
    require_ovn(snapshot)
    return _judge_log(snapshot, OVN_CONTROLLER, snapshot.facts.ovn_controller_log)


def _judge_log(snapshot: Snapshot, writer: str, fact: Fact[Log]) -> Outcome:
    require_ovs(snapshot)
    log = fact.value
    if log is None:
        raise CannotLook(why_not(fact))
    recent = [event for event in log.events if event.kind in BY_KIND and snapshot.is_recent(event.last_seen)]
    cases = [case for event in without_echoes(recent) if (case := _judge(snapshot, writer, event))]
    covered = min(snapshot.thresholds.log_window, abs(snapshot.time - (log.read_since or 0)))
    outcome = verdict(f"no fault in the last {duration(covered)} of {log.origin}", *observations(cases))
    # What a log said still holds when it can no longer be read. Its silence does not.
    if fact.problem and outcome.status == "ok":
        raise CannotLook(why_not(fact))
    return _weigh_against_probes(snapshot, cases, outcome)


def _judge(snapshot: Snapshot, writer: str, event: LogEvent) -> Judged | None:
    harm = BY_KIND[event.kind]
    restarted = event.last_seen < _started_at(snapshot, writer) - START_TIME_ERROR
    if harm.reason is Reason.OVSCrashed:
        # The one kind of line that outlives a restart, since it says why there was one.
        is_over = (restarted or event.healed) and event.count < CRASH_LOOP
        return Judged(harm, event, "info", "It has started again.") if is_over else Judged(harm, event, "warning")
    state = state_behind(snapshot, event)
    if restarted or state == UNRELATED:
        return None
    if state == REPAIRED or (state is None and event.healed):
        return Judged(harm, event, "info", "That has since been put right.")
    if abs(snapshot.time - (event.relapsed_at or event.first_seen)) < harm.grace:
        return Judged(harm, event, "info", "It may pass in a moment.")
    if harm.severity == "info":
        return Judged(harm, event, "warning" if state else "info")
    if harm.severity == "critical" and _dropped_a_probe(snapshot, event):
        return Judged(harm, event, "critical", _LIKELY_CAUSE)
    return Judged(harm, event, "warning")


def _started_at(snapshot: Snapshot, writer: str) -> float:
    table = current(snapshot.facts.processes)
    return min((process.started_at for process in table.running if process.name == writer), default=0) if table else 0


def _weigh_against_probes(snapshot: Snapshot, cases: list[Judged], outcome: Outcome) -> Outcome:
    """OVS logs few of the packets that it drops, so a drop of other traffic is presumed to hit the probes too."""
    suspects = [case for case in cases if case.severity == "warning" and case.harm.severity == "critical"]
    if not (suspects and failing_probes(snapshot)):
        return outcome
    blamed = observations(case._replace(severity="critical", remark=_LIKELY_CAUSE) for case in suspects)
    return replace(outcome, observations=(*outcome.observations, *(replace(one, presumed=True) for one in blamed)))


def _dropped_a_probe(snapshot: Snapshot, event: LogEvent) -> bool:
    """The log has the packet after OVN's load balancer, or before it."""
    failing = failing_probes(snapshot)
    if not failing or "flow" not in event.fields:
        return False
    paths = current(snapshot.facts.api_paths)
    beside_ovn = [probe for probe in (paths.direct, *paths.backends) if probe] if paths else []
    addresses = {bare_address(probe) for probe in (*failing, *beside_ovn) if not probe.ok}
    return packet_evidence(event.fields["flow"]).get("destination") in addresses
