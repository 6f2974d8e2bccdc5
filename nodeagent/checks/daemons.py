"""Whether ovs-vswitchd, ovsdb-server and ovn-controller run and answer."""

from msgspec.structs import replace

from nodeagent.checks import liveness
from nodeagent.checks.containers import CONTROLLER, SOUTHBOUND, container_state
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import failing_probes, is_ovn_node, require_ovn, require_ovs
from nodeagent.checks.log_messages import OLD_AFTER
from nodeagent.checks.outcomes import CannotLook, NotApplicable, current, failing, need, remembered, verdict, why_not
from nodeagent.model.facts import OVN_CONTROLLER, OVSDB_SERVER, VSWITCHD, Daemon, Fact
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import duration

# A healthy daemon can be too busy to answer for a while; ovn-controller's full recomputes are the longest.
STALLED_AFTER = {VSWITCHD: 5.0, OVSDB_SERVER: 5.0, OVN_CONTROLLER: 15.0}


@check(Layer.OVS, Reason.OVSDown, Reason.OVSStalled)
def ovs_vswitchd(snapshot: Snapshot) -> Outcome:
    """The socket and the process of ovs-vswitchd."""
    return _liveness(snapshot, VSWITCHD, snapshot.facts.vswitchd, Reason.OVSDown, Reason.OVSStalled)


@check(Layer.OVS, Reason.OVSDown, Reason.OVSStalled)
def ovsdb_server(snapshot: Snapshot) -> Outcome:
    """The socket and the process of ovsdb-server."""
    outcome = _liveness(snapshot, OVSDB_SERVER, snapshot.facts.ovsdb_server, Reason.OVSDown, Reason.OVSStalled)
    return replace(outcome, observations=tuple(replace(each, program=OVSDB_SERVER) for each in outcome.observations))


@check(Layer.OVN, Reason.OVNControllerDown, Reason.OVNControllerStalled, Reason.OVNControllerDisconnected)
def ovn_controller(snapshot: Snapshot) -> Outcome:
    """The socket and container of ovn-controller, and its connection to the southbound database."""
    require_ovn(snapshot)
    require_ovs(snapshot)
    state = container_state(snapshot, CONTROLLER)
    if state and state.name == "crash-looping":
        daemon = current(snapshot.facts.ovn_controller)
        answers = daemon is not None and daemon.state == "answering"
        looping = liveness.observation(snapshot, CONTROLLER, Reason.OVNControllerDown, state, answers=answers)
        return failing(replace(looping, evidence={"daemon": OVN_CONTROLLER, **looping.evidence}))
    outcome = _controller_liveness(snapshot)
    found = outcome.observations[0] if outcome.observations else None
    if found and found.reason is Reason.OVNControllerDisconnected:
        state = state or container_state(snapshot, SOUTHBOUND)
    if found and found.reason is not Reason.OVNControllerStalled and state and state.is_planned:
        return liveness.outcome(replace(found, severity="info", summary=f"{found.summary} Its pod is restarting."))
    return outcome


def _controller_liveness(snapshot: Snapshot) -> Outcome:
    fact = snapshot.facts.ovn_controller
    outcome = _liveness(snapshot, OVN_CONTROLLER, fact, Reason.OVNControllerDown, Reason.OVNControllerStalled)
    daemon = current(fact)
    if outcome.status != "ok" or daemon is None:
        return outcome
    if daemon.southbound_connected is None:
        raise CannotLook(f"{OVN_CONTROLLER} did not say whether it is connected")
    if daemon.southbound_connected:
        return Outcome("ok", "connected to the southbound database")
    switch = snapshot.facts.switch.value
    evidence: Evidence = {"remote": switch.southbound_remote} if switch and switch.southbound_remote else {}
    summary = f"{OVN_CONTROLLER} is not connected to the southbound database."
    return failing(Observation(Reason.OVNControllerDisconnected, "critical", summary, evidence))


def _liveness(snapshot: Snapshot, name: str, fact: Fact[Daemon], down: Reason, stalled: Reason) -> Outcome:
    """The socket has the first word. Where it is out of reach, the process table is the evidence."""
    require_ovs(snapshot)
    daemon, table = current(fact), current(snapshot.facts.processes)
    process = next((process for process in table.running if process.name == name), None) if table else None
    if daemon and daemon.state == "answering":
        return Outcome("ok", "answers on its socket")
    if daemon and daemon.state == "dead":
        return failing(Observation(down, "critical", f"{name} is not running: {daemon.detail}.", {"daemon": name}))
    if daemon and daemon.state == "paused":
        summary = f"{name} was paused with debug/pause, so it binds no port and installs no flow."
        return failing(Observation(stalled, "critical", summary, {"daemon": name, "state": "paused"}))
    if process and process.stopped:
        summary = f"{name} (pid {process.pid}) is stopped by a signal or a debugger."
        return failing(Observation(stalled, "critical", summary, {"daemon": name, "pid": process.pid}))
    if daemon:
        return _silence(snapshot, name, daemon, stalled)
    if table and table.sees_host and process is None and is_ovn_node(snapshot) and _should_run_here(snapshot):
        return failing(
            Observation(down, "critical", f"{name} is not running: there is no such process.", {"daemon": name})
        )
    raise CannotLook(why_not(fact))


def _should_run_here(snapshot: Snapshot) -> bool:
    """Without the Node's labels, only a log tells a node whose OVS is gone from a DPU host, which never had one."""
    return snapshot.facts.node.value is not None or snapshot.facts.vswitchd_log.value is not None


def _silence(snapshot: Snapshot, name: str, daemon: Daemon, stalled: Reason) -> Outcome:
    traffic_fails = name == VSWITCHD and bool(failing_probes(snapshot))
    if daemon.silent_for < STALLED_AFTER[name] and not traffic_fails:
        return liveness.outcome(liveness.unanswered(name, stalled, daemon))
    severity: Severity = "critical" if traffic_fails else "warning"
    summary = f"{name} is running but has not answered for {duration(daemon.silent_for)}."
    return failing(Observation(stalled, severity, summary, {"daemon": name}))


@check(Layer.OVS)
def ovs_processes(snapshot: Snapshot) -> Outcome:
    """The CPU time, memory and restarts of the OVS and OVN daemons, for the metrics."""
    require_ovs(snapshot)
    table = need(snapshot.facts.processes)
    if not table.running:
        raise NotApplicable("no OVS process is visible" if table.sees_host else "the host's processes are not visible")
    restarts = snapshot.memory.restarts
    return Outcome(
        "ok",
        "; ".join(
            f"{process.name} up {duration(snapshot.time - process.started_at)}, {process.resident_bytes >> 20} MiB, "
            f"{process.cpu_seconds:.0f} s of CPU, restarts seen: {restarts.get(process.name, 0)}"
            for process in table.running
        ),
    )


@check(Layer.OVS, Reason.OVSUpcallsLost)
def upcalls(snapshot: Snapshot) -> Outcome:
    """Packets lost between the datapath and ovs-vswitchd. It warns when 100 are lost between two readings."""
    require_ovs(snapshot)
    if lost := remembered(snapshot, Reason.OVSUpcallsLost):
        return verdict(lost.summary, replace(lost, past=snapshot.age(lost.last_seen or snapshot.time) > OLD_AFTER))
    total = need(snapshot.facts.vswitchd).lost_upcalls
    if total is None:
        raise NotApplicable(f"{VSWITCHD} gives no datapath counters")
    return Outcome("ok", f"no recent loss seen; {total} lost since the datapath was made")
