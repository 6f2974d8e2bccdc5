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
from nodeagent.logs.tally import MAX_SUBJECTS
from nodeagent.model.facts import Log, LogEvent, Pod
from nodeagent.model.facts.kubernetes import CREDENTIALS_REFUSED
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Outcome
from nodeagent.model.snapshot import Event, Snapshot
from nodeagent.model.text import duration, listed

# So that the line before it, which can excuse it, has not left the window yet.
_DROPPED_COUNTS_FOR = 0.9
# While these stand, the API turns good credentials away too.
_OUTAGES = (Reason.APIServerUnreachable, Reason.EtcdUnavailable)
_CATCHING_UP = 10.0
GIVEN_UP_ON = "what ovnkube gave up on"  # on the verdict line
_IN_DOUBT_FOR = 24 * 3600.0  # then only the note is left, so that an object that was mended forces no restart


@check(Layer.NEW_PODS, Reason.OVNKubeOutOfSync)
def ovnkube_sync(snapshot: Snapshot) -> Outcome:
    """The log of ovnkube, for an API that refuses it and for objects that it has given up on."""
    require_ovn(snapshot)
    log = need_if_present(snapshot.facts.ovnkube_log)
    events = _of_this_start(snapshot, log)
    refusals = observations(filter(None, (_refusal(snapshot, log, event) for event in events)))
    found = [*(_whose(snapshot, refusal) for refusal in refusals), *observations(_lately_given_up(snapshot, events))]
    outcome = verdict(f"no refusal by the API, and no object given up on, in {log.origin}", *found)
    if outcome.status != "ok" or not snapshot.memory.given_up:
        return outcome
    name, latest = max(snapshot.memory.given_up.items(), key=lambda each: each[1].time)
    age = abs(snapshot.age(latest.time))
    summary = f"{latest.summary} That was {duration(age)} ago. It is still wrong here, unless it has changed since."
    evidence = latest.evidence | {"examples": listed(snapshot.memory.given_up)}
    note = Observation(Reason.OVNKubeOutOfSync, "info", summary, evidence, latest.time, latest.time)
    not_tried = (GIVEN_UP_ON,) if age < _IN_DOUBT_FOR else ()
    return Outcome("ok", f"nothing shows whether ovnkube has put {name} right", (note,), not_tried)


def still_given_up(snapshot: Snapshot) -> dict[str, Event]:
    """For memory. ovnkube tries again only at its restart, or when the object changes, which it seldom logs."""
    log, kept = current(snapshot.facts.ovnkube_log), dict(snapshot.memory.given_up)
    if log is None or not (kept or log.events):
        return kept
    for event in log.events:
        if event.healed and event.kind in errors.GIVEN_UP_KINDS:
            kept.pop(event.subject, None)
    for case in _lately_given_up(snapshot, _of_this_start(snapshot, log)):
        if case.severity != "info":
            [seen] = observations([case])
            kept[case.event.subject] = Event(case.event.last_seen, seen.severity, seen.summary, seen.evidence)
    started_at = _started_at(snapshot)
    standing = [
        (name, event)
        for name, event in kept.items()
        if snapshot.by_present_clock(event.time) >= started_at and _own_pods(snapshot, name, event.time) != []
    ]
    return dict(sorted(standing, key=lambda each: each[1].time)[-MAX_SUBJECTS:])


def _started_at(snapshot: Snapshot) -> float:
    """Each start lists every object again."""
    home = current_home(snapshot, OVNKUBE)
    return (home.container.running_since if home else None) or snapshot.booted_at or 0


def _of_this_start(snapshot: Snapshot, log: Log) -> list[LogEvent]:
    started_at = _started_at(snapshot)
    return [e for e in log.events if not e.healed and snapshot.by_present_clock(e.last_seen) >= started_at]


def _lately_given_up(snapshot: Snapshot, events: list[LogEvent]) -> list[Judged]:
    recent = (event for event in events if abs(snapshot.age(event.last_seen)) < snapshot.thresholds.log_window)
    return list(filter(None, (_given_up(snapshot, event) for event in without_echoes(recent))))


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
    is_old_echo = abs(snapshot.age(event.last_seen)) >= _DROPPED_COUNTS_FOR * snapshot.thresholds.log_window
    if event.kind not in errors.GIVEN_UP_KINDS or (event.kind == errors.DROPPED.kind and is_old_echo):
        return None
    harm, own = errors.BY_KIND[event.kind], _own_pods(snapshot, event.subject, event.last_seen)
    if own is None:
        return Judged(harm, event, "info" if _is_pod(event.subject) else "warning")
    # Another node's pod is that node's to report, and one that is gone needs nothing.
    return Judged(harm, event, "warning", about=about_pods(own)) if own else None


def _is_pod(name: str) -> bool:
    return name.rpartition(" ")[0].endswith("Pod")


def _own_pods(snapshot: Snapshot, name: str, said_at: float) -> list[Pod] | None:
    """None if the object is no pod, or the pods are not known. A later pod of that name is another object."""
    pods, key = current(snapshot.facts.pods), name.rpartition(" ")[2]
    if pods is None or not _is_pod(name):
        return None
    latest = snapshot.cluster_time - snapshot.age(said_at)
    return [pod for pod in (*pods.networked, *pods.waiting) if pod.key == key and pod.scheduled_at <= latest]
