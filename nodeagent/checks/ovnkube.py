"""Whether ovnkube runs, and why it last exited."""

from msgspec.structs import replace

from nodeagent.checks.containers import OVNKUBE, REPLACEMENT_TAKES, State, container_state, current_home
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import require_ovn
from nodeagent.checks.liveness import NEW_PODS, inconclusive, observation, outcome, silence, unanswered, weigh
from nodeagent.checks.outcomes import CannotLook, current, why_not
from nodeagent.checks.ovn_zone import HEARTBEAT_LOST_AFTER, own_northbound
from nodeagent.logs.ovnkube import FATAL, OLD_ADDRESS, OTHER, TROUBLES, Trouble
from nodeagent.model.facts import FatalError, LogEvent
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import duration, printable

FROZEN_AFTER = 15.0
DEAD_AFTER = 10.0
NEXT_BEAT_WITHIN = 35.0
HUNG_AFTER = 60.0  # from its last complaint of an old address. One whose pod went in time needs a while to come up
_QUOTED = 260  # characters of the error in the summary. The evidence has more


@check(Layer.NEW_PODS, Reason.OVNKubeDown, Reason.NodeCertificateExpired, tries=NEW_PODS)
def ovnkube(snapshot: Snapshot) -> Outcome:
    """The status of ovnkube's container, its log, its heartbeat, and its CNI socket or health port."""
    require_ovn(snapshot)
    state = ovnkube_state(snapshot)
    if state is None:
        sign = _inconclusive_sign(snapshot)
        return outcome(sign) if sign else Outcome("ok", _signs_of_life(snapshot))
    down = observation(snapshot, OVNKUBE, Reason.OVNKubeDown, state, answers=_answers(snapshot))
    fatal = _last_fatal_error(snapshot, state)
    if fatal is None:
        return outcome(down)
    trouble = TROUBLES.get(fatal.kind, OTHER)
    quoted = fatal.error if len(fatal.error) <= _QUOTED else f"...{fatal.error[-_QUOTED:]}"
    meaning = f" That usually means that {trouble.usually}." if trouble.usually else ""
    which = "error" if state.name == "hung" else "fatal error"
    summary = f'{down.summary} Its last {which} was "{printable(quoted)}".{meaning}'
    down = replace(down, summary=summary, evidence=down.evidence | {"error": fatal.error})
    if trouble.reason is not Reason.NodeCertificateExpired or state.is_planned:
        return outcome(down)
    summary = f"ovnkube exits for want of a valid client certificate: {trouble.usually}."
    return outcome(Observation(trouble.reason, down.severity, summary, {"error": fatal.error}), down)


def ovnkube_state(snapshot: Snapshot) -> State | None:
    """None where nothing speaks against it."""
    seen = silence(current(snapshot.facts.ovnkube), frozen_after=FROZEN_AFTER, dead_after=DEAD_AFTER)
    if current_home(snapshot, OVNKUBE) is None:
        seen = _state_by_log(snapshot) or seen
    state = weigh(snapshot, OVNKUBE, seen or _lost_heartbeat(snapshot), answers=_answers(snapshot))
    return _hung_start(snapshot) or state if state and state.name == "starting" else state


def exit_trouble(snapshot: Snapshot) -> Trouble | None:
    """What keeps ovnkube down, by its own words."""
    state = ovnkube_state(snapshot)
    fatal = _last_fatal_error(snapshot, state) if state else None
    return TROUBLES.get(fatal.kind) if fatal else None


def _answers(snapshot: Snapshot) -> bool:
    daemon = current(snapshot.facts.ovnkube)
    return daemon is not None and daemon.state == "answering"


def _heartbeat_age(snapshot: Snapshot) -> float | None:
    database = own_northbound(snapshot)
    return max(snapshot.age(database.heartbeat), 0) if database and database.heartbeat else None


def _overdue_heartbeat(snapshot: Snapshot) -> float | None:
    """Its age, if ovnkube has had the time and a database to write a newer one."""
    database, age = own_northbound(snapshot), _heartbeat_age(snapshot)
    if database is None or age is None or min(age, snapshot.age(database.recovered_at or 0)) < HEARTBEAT_LOST_AFTER:
        return None
    return age


def _lost_heartbeat(snapshot: Snapshot) -> State | None:
    """The clock may have been set just before the agent started, which only the next beat would show."""
    age, watched_for = _overdue_heartbeat(snapshot), snapshot.watched_for
    is_only_sign = _answers(snapshot) or current(snapshot.facts.ovnkube) is None
    if age is None or (watched_for is not None and watched_for < NEXT_BEAT_WITHIN and is_only_sign):
        return None
    return State(
        "dead", f"is dead or frozen: it last wrote its heartbeat to the northbound database {duration(age)} ago"
    )


def _inconclusive_sign(snapshot: Snapshot) -> Observation | None:
    daemon = current(snapshot.facts.ovnkube)
    if daemon and daemon.state != "answering":
        return unanswered(OVNKUBE.name, Reason.OVNKubeDown, daemon)
    if age := _overdue_heartbeat(snapshot):
        summary = f"The heartbeat of ovnkube is {duration(age)} old. It has stopped, or the clock was just set."
        return inconclusive(Reason.OVNKubeDown, summary)
    return None


def _old_address_error(snapshot: Snapshot) -> LogEvent | None:
    """The last of its present start."""
    home, log = current_home(snapshot, OVNKUBE), current(snapshot.facts.ovnkube_log)
    if home is None or log is None or home.container.running_since is None:
        return None
    errors = (event for event in log.events if event.kind == OLD_ADDRESS.kind)
    last = min(errors, key=lambda event: snapshot.age(event.last_seen), default=None)
    return last if last and snapshot.by_present_clock(last.last_seen) >= home.container.running_since else None


def _hung_start(snapshot: Snapshot) -> State | None:
    """It tries a pod with an old address for a minute. Then it exits or, on a user-defined network, waits for ever."""
    error = _old_address_error(snapshot)
    if error is None or snapshot.age(error.last_seen) < HUNG_AFTER:
        return None
    ago = duration(snapshot.age(error.last_seen))
    return State("hung", f"hangs at its start: it gave up on the node's pods {ago} ago, and has not come up")


def _unhealed_exit(snapshot: Snapshot) -> LogEvent | None:
    """The last fatal error in its log, unless it has come up since."""
    log = current(snapshot.facts.ovnkube_log)
    return next((event for event in (log.events if log else ()) if event.kind == FATAL and not event.healed), None)


def _state_by_log(snapshot: Snapshot) -> State | None:
    """For when the API cannot give its container's status."""
    exits = _unhealed_exit(snapshot)
    if exits is None or _answers(snapshot):
        return None
    if exits.count > 1:
        span = duration(exits.last_seen - exits.first_seen)
        return State("crash-looping", f"is crash-looping (it exited {exits.count} times in {span})")
    ago = snapshot.age(exits.last_seen)
    heartbeat_age = _heartbeat_age(snapshot)
    if ago < REPLACEMENT_TAKES or (heartbeat_age is not None and heartbeat_age < HEARTBEAT_LOST_AFTER):
        return None
    return State("dead", f"exited {duration(ago)} ago, and has not come up since")


def _last_fatal_error(snapshot: Snapshot, state: State) -> FatalError | None:
    """Only one that ended its latest start. The log comes first, since the kubelet cuts the end off what it keeps."""
    if state.name in ("frozen", "absent"):
        return None
    if state.name == "hung" and (error := _old_address_error(snapshot)):
        return FatalError("pods-not-synced", error.message)
    home, logged = current_home(snapshot, OVNKUBE), _unhealed_exit(snapshot)
    runs = home.container.runs if home and container_state(snapshot, OVNKUBE) else ()
    latest_start = runs[0].started_at if runs else home.container.running_since if home else None
    if logged and snapshot.by_present_clock(logged.last_seen) >= (latest_start or 0):
        return FatalError(logged.fields.get("kind", ""), logged.message)
    return runs[0].fatal if runs else None


def _signs_of_life(snapshot: Snapshot) -> str:
    facts = snapshot.facts
    daemon, home, age = current(facts.ovnkube), current_home(snapshot, OVNKUBE), _heartbeat_age(snapshot)
    signs = []
    if daemon:
        signs.append(f"answers on {daemon.detail}")
    if age is not None:
        signs.append(f"wrote its heartbeat {duration(age)} ago")
    if home and home.container.running_since is not None and home.pod.deleted_at is None:
        signs.append(f"runs in pod {home.pod.name}")
    if not signs:
        no_pod = why_not(facts.pods) if facts.pods.problem else "no ovnkube pod is known on this node"
        raise CannotLook(f"ovnkube has no socket or heartbeat in view, and its pod's status is not known: {no_pod}")
    return "; ".join(signs)
