"""The node's own OVN databases and ovn-northd. Before OpenShift 4.14 they are the whole cluster's, and not judged."""

from nodeagent.checks.containers import NORTHBOUND, NORTHD, SOUTHBOUND, Program, State, current_home
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import require_ovn, require_ovs
from nodeagent.checks.liveness import observation, outcome, silence, unanswered, weigh
from nodeagent.checks.outcomes import CannotLook, NotApplicable, current, why_not
from nodeagent.checks.ovn_writes import failed_write
from nodeagent.model.facts import Daemon, OvnDatabase
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import duration
from nodeagent.ovn.switch import has_central_databases

# A compaction, or northd's full recompute, keeps a healthy one from answering for a while.
DATABASE_FROZEN_AFTER = 15.0
NORTHD_FROZEN_AFTER = 30.0
HEARTBEAT_LOST_AFTER = 100.0  # three beats
NORTHD_BEHIND_AFTER = 50.0  # two beats


@check(Layer.OVN, Reason.OVNDatabaseDown)
def ovn_databases(snapshot: Snapshot) -> Outcome:
    """The sockets, containers and logs of the node's own northbound and southbound databases."""
    _require_own_zone(snapshot)
    databases = {SOUTHBOUND: snapshot.facts.southbound_database, NORTHBOUND: snapshot.facts.northbound_database}
    found = []
    for program, fact in databases.items():
        seen = silence(current(fact), frozen_after=DATABASE_FROZEN_AFTER)
        unwritable = None if seen else _unwritable(snapshot, program, current(fact))
        daemon = None if unwritable else current(fact)
        found.append(_judge(snapshot, program, Reason.OVNDatabaseDown, daemon, seen or unwritable))
    if any(found):
        return outcome(*filter(None, found))
    signs = {_sign_of_life(snapshot, program, current(fact), why_not(fact)) for program, fact in databases.items()}
    return Outcome("ok", f"each {' or '.join(sorted(signs))}")


@check(Layer.OVN, Reason.OVNNorthdDown)
def ovn_northd(snapshot: Snapshot) -> Outcome:
    """The socket and container of the node's own ovn-northd, and whether ovnkube's heartbeat gets through it."""
    _require_own_zone(snapshot)
    northd = current(snapshot.facts.northd)
    stuck = State("frozen", "is paused") if northd and northd.paused else _falls_behind(snapshot)
    seen = silence(northd, frozen_after=NORTHD_FROZEN_AFTER) or stuck
    if found := _judge(snapshot, NORTHD, Reason.OVNNorthdDown, None if stuck else northd, seen):
        return outcome(found)
    return Outcome("ok", _sign_of_life(snapshot, NORTHD, northd, why_not(snapshot.facts.northd)))


def own_northbound(snapshot: Snapshot) -> OvnDatabase | None:
    return current(snapshot.facts.northbound_database) if _has_own_zone(snapshot) else None


def _has_own_zone(snapshot: Snapshot) -> bool | None:
    """None where it cannot be told."""
    switch = snapshot.facts.switch.value
    if switch and switch.southbound_remote:
        return not has_central_databases(switch)
    if current_home(snapshot, SOUTHBOUND):
        return True
    pods = current(snapshot.facts.pods)
    return False if pods and pods.network else None


def _require_own_zone(snapshot: Snapshot) -> None:
    require_ovn(snapshot)
    require_ovs(snapshot)
    has_own = _has_own_zone(snapshot)
    if has_own is None:
        raise CannotLook("neither OVS nor ovnkube's pod says whether this node has OVN databases of its own")
    if not has_own:
        raise NotApplicable("this node has no OVN databases of its own")


def _judge(
    snapshot: Snapshot, program: Program, reason: Reason, daemon: Daemon | None, seen: State | None
) -> Observation | None:
    answers = daemon is not None and daemon.state == "answering"
    state = weigh(snapshot, program, seen, answers=answers)
    if state:
        return observation(snapshot, program, reason, state, answers=answers)
    return unanswered(program.name, reason, daemon) if daemon and not answers else None


def _sign_of_life(snapshot: Snapshot, program: Program, daemon: Daemon | None, why_none: str) -> str:
    if daemon:
        return "answers on its socket"
    if current_home(snapshot, program):
        return "has a running container"
    raise CannotLook(why_none)


def _unwritable(snapshot: Snapshot, program: Program, database: OvnDatabase | None) -> State | None:
    """A full disk can take the server's log with it, and then only the missing heartbeat shows the failed writes."""
    is_north = program is NORTHBOUND
    if failed := failed_write(snapshot, "nb_db" if is_north else "sb_db", database):
        return State("unwritable", f"cannot write {failed.subject}: {failed.fields.get('error', '')}")
    log = current(snapshot.facts.northbound_log if is_north else snapshot.facts.southbound_log)
    if not (log and log.is_disk_full and database and database.heartbeat):
        return None
    if snapshot.age(database.heartbeat) >= HEARTBEAT_LOST_AFTER if is_north else _falls_behind(snapshot):
        return State("unwritable", f"stores no change, and the disk that holds its log {log.origin} is full")
    return None


def _falls_behind(snapshot: Snapshot) -> State | None:
    """The newest heartbeat may still be on its way, and after a pause of ovnkube's it is far ahead of the last."""
    north, south = current(snapshot.facts.northbound_database), current(snapshot.facts.southbound_database)
    if not (north and south and north.heartbeat and south.heartbeat):
        return None
    copied = snapshot.age(south.heartbeat)
    overdue = snapshot.age(north.previous_heartbeat or north.heartbeat)
    if south.heartbeat == north.heartbeat or copied - overdue < NORTHD_BEHIND_AFTER:
        return None
    behind = duration(copied - snapshot.age(north.heartbeat))
    return State("frozen", f"has stopped copying changes: the southbound database is {behind} behind the northbound")
