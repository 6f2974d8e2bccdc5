"""What the OVS daemons, ovn-controller and ovnkube have logged, weighed against the node's present state."""

from math import inf

from msgspec.structs import replace

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import require_ovn, require_ovs
from nodeagent.checks.log_state import REPAIRED, UNRELATED, quiet_for, state_behind
from nodeagent.checks.log_subjects import gets_through_again, probes_at_risk, probes_dropped, subject_of, trace_of
from nodeagent.checks.outcomes import CannotLook, current, need_if_present, verdict, why_not
from nodeagent.checks.subjects import about_probes
from nodeagent.logs import ovnkube_errors
from nodeagent.logs.catalogue import BY_KIND
from nodeagent.logs.observations import Judged, judge, observations, why_over, without_echoes
from nodeagent.model.facts import OVN_CONTROLLER, OVSDB_SERVER, VSWITCHD, Fact, Log, LogEvent, Probe, Trace
from nodeagent.model.report import Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import duration

# The kernel gives a process's start only to the second.
START_TIME_ERROR = 2.0
# The strictest rate limit of OVS lets one line a minute through.
OLD_AFTER = 120.0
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


@check(Layer.OVN_LOGS)
def ovnkube_log(snapshot: Snapshot) -> Outcome:
    """The log of ovnkube, for flows and OVN records that it keeps failing to write."""
    require_ovn(snapshot)
    log = need_if_present(snapshot.facts.ovnkube_log)
    harms = {harm.kind: harm for harm in ovnkube_errors.LASTING}
    cases = [
        # It tries again often, so its silence shows success.
        judge(harm, event, over=why_over(harm, quiet=quiet_for(snapshot, log, event)))
        for event in log.events
        if (harm := harms.get(event.kind)) and snapshot.is_recent(event.last_seen)
    ]
    return verdict(f"no lasting error in {log.origin}", *observations(cases))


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
    return _with_suspects(snapshot, cases, outcome)


def _judge(snapshot: Snapshot, writer: str, event: LogEvent) -> Judged | None:
    harm = BY_KIND[event.kind]
    restarted = snapshot.by_present_clock(event.last_seen) < _started_at(snapshot, writer) - START_TIME_ERROR
    if harm.fatal:
        # The one kind of line that outlives a restart, since it says why there was one.
        return judge(harm, event, over=why_over(harm, restarted=restarted or event.healed, exits=event.count))
    state = state_behind(snapshot, event)
    if restarted or state == UNRELATED:
        return None
    if over := why_over(harm, healed=state == REPAIRED if state else event.healed):
        return judge(harm, event, over=over)
    if abs(snapshot.age(event.relapsed_at or event.first_seen)) < harm.grace:
        return Judged(harm, event, "info", "It may pass in a moment.")
    dropped = _still_dropped(snapshot, event)
    case = judge(harm, event, is_borne_out=bool(state), cuts_off=_LIKELY_CAUSE if dropped else None)
    if case.severity == "critical":
        return case._replace(about=about_probes(dropped))
    if harm.severity == "info":
        return case
    remark = _why_past(snapshot, event) if state is None and harm.quiet < inf else ""
    return case._replace(remark=remark, about=subject_of(event, snapshot), past=bool(remark))


def _why_past(snapshot: Snapshot, event: LogEvent) -> str:
    """It stays a warning: the line may have stood for other packets too, or for a change that was never made."""
    if gets_through_again(snapshot, event):
        return "That packet gets through now."
    return f"It was last logged over {OLD_AFTER / 60:.0f} minutes ago." if _is_old(snapshot, event) else ""


def _is_old(snapshot: Snapshot, event: LogEvent) -> bool:
    return snapshot.age(event.last_seen) > OLD_AFTER


def _still_dropped(snapshot: Snapshot, event: LogEvent) -> list[Probe]:
    """A line can outlive its fault, and a drop that the kernel caches logs no more, so the trace is asked."""

    def is_borne_out(trace: Trace | None) -> bool:
        if trace and (trace.ending == "loop" or trace.verdict == "delivered"):
            return trace.ending == "loop"
        return not _is_old(snapshot, event)  # not every loop shows in a trace as more than a drop

    return [probe for probe in probes_dropped(snapshot, event) if is_borne_out(trace_of(snapshot, probe))]


def _maybe_dropped(snapshot: Snapshot, event: LogEvent) -> list[Probe]:
    """A trace does not follow the reply, so it clears only an old line."""
    probes = [*probes_dropped(snapshot, event), *probes_at_risk(snapshot, event)]
    if "flow" in event.fields and _is_old(snapshot, event):
        return [probe for probe in probes if not (trace := trace_of(snapshot, probe)) or trace.ending == "loop"]
    return probes


def _started_at(snapshot: Snapshot, writer: str) -> float:
    table = current(snapshot.facts.processes)
    return min((process.started_at for process in table.running if process.name == writer), default=0) if table else 0


def _with_suspects(snapshot: Snapshot, cases: list[Judged], outcome: Outcome) -> Outcome:
    """A fault that lies on the way of a failing probe is presumed to be its cause, while there is no other."""
    suspects = (
        case._replace(severity="critical", remark=_LIKELY_CAUSE, about=about_probes(probes))
        for case in cases
        if case.severity == "warning" and case.harm.severity == "critical"
        if (probes := _maybe_dropped(snapshot, case.event))
    )
    presumed = (replace(observation, presumed=True) for observation in observations(suspects))
    return replace(outcome, observations=(*outcome.observations, *presumed))
