"""Whether ovnkube, while it runs, still follows the API. Its health port and its heartbeat do not tell."""

from msgspec.structs import replace

from nodeagent.checks.containers import OVNKUBE, current_home
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import require_ovn
from nodeagent.checks.log_state import quiet_for
from nodeagent.checks.outcomes import current, need_if_present, verdict
from nodeagent.checks.subjects import about_pods
from nodeagent.logs import ovnkube_errors as errors
from nodeagent.logs.observations import Judged, observations, why_over, without_echoes
from nodeagent.model.facts import Log, LogEvent
from nodeagent.model.facts.kubernetes import CREDENTIALS_REFUSED
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Outcome, Severity
from nodeagent.model.snapshot import Snapshot

# So that the line before it, which can excuse it, has not left the window yet.
_DROPPED_COUNTS_FOR = 0.9
# While these stand, the API turns good credentials away too.
_OUTAGES = (Reason.APIServerUnreachable, Reason.EtcdUnavailable)
_CATCHING_UP = 10.0


@check(Layer.NEW_PODS, Reason.OVNKubeOutOfSync)
def ovnkube_sync(snapshot: Snapshot) -> Outcome:
    """The log of ovnkube, for an API that refuses it and for objects that it has given up on."""
    require_ovn(snapshot)
    log = need_if_present(snapshot.facts.ovnkube_log)
    home = current_home(snapshot, OVNKUBE)
    started_at = (home.container.running_since if home else None) or 0
    # Each start lists every object again.
    events = [e for e in log.events if not e.healed and snapshot.by_present_clock(e.last_seen) >= started_at]
    refusals = observations(filter(None, (_refusal(snapshot, log, event) for event in events)))
    drops = observations(filter(None, (_given_up(snapshot, event) for event in without_echoes(events))))
    detail = f"no refusal by the API, and no object given up on, in {log.origin}"
    return verdict(detail, *(_whose(snapshot, refusal) for refusal in refusals), *drops)


def _refusal(snapshot: Snapshot, log: Log, event: LogEvent) -> Judged | None:
    if event.kind not in (errors.UNAUTHORIZED.kind, errors.FORBIDDEN.kind):
        return None
    harm = errors.BY_KIND[event.kind]
    if why_over(harm, quiet=quiet_for(snapshot, log, event)) or _ended_with_an_outage(snapshot, event):
        return None
    if harm is errors.FORBIDDEN:
        return Judged(harm, event, "warning")
    summary = 'The API refuses the credentials of ovnkube, which sees no new pod or Service: "{error}"'
    return Judged(harm._replace(summary=summary), event, "critical")


def _ended_with_an_outage(snapshot: Snapshot, event: LogEvent) -> bool:
    if any(reason in _OUTAGES and one.severity != "info" for reason, one in snapshot.memory.standing.items()):
        return True
    ends = (entry for entry in snapshot.memory.history if entry.change == "cleared" and entry.reason in _OUTAGES)
    return any(snapshot.age(end.time.timestamp()) - _CATCHING_UP < snapshot.age(event.last_seen) for end in ends)


def _whose(snapshot: Snapshot, refusal: Observation) -> Observation:
    """An API that refuses the agent too may be refusing everybody."""
    if CREDENTIALS_REFUSED not in (snapshot.facts.api_session.problem or ""):
        return refusal
    summary = f"{refusal.summary} It refuses the agent too, so the fault may be the API's."
    return replace(refusal, summary=summary, scope="control-plane", may_be_ours=True)


def _given_up(snapshot: Snapshot, event: LogEvent) -> Judged | None:
    """No line reports a recovery, so it stands for the log window, or until the pod goes or ovnkube restarts."""
    if event.kind not in (harm.kind for harm in errors.GIVEN_UP):
        return None
    share = _DROPPED_COUNTS_FOR if event.kind == errors.DROPPED.kind else 1
    if abs(snapshot.age(event.last_seen)) >= share * snapshot.thresholds.log_window:
        return None
    harm, (kind, _, key) = errors.BY_KIND[event.kind], event.subject.rpartition(" ")
    pods = current(snapshot.facts.pods)
    if not kind.endswith("Pod"):
        return Judged(harm, event, "warning")
    own = [pod for pod in ((*pods.networked, *pods.waiting) if pods else ()) if pod.key == key]
    # Another node's pod is that node's to report, and one that is gone needs nothing.
    severity: Severity = "warning" if own else "info"
    return Judged(harm, event, severity, about=about_pods(own)) if own or pods is None else None
