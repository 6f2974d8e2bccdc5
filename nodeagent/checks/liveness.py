"""Weighs a program's own answer against the status of its container, so that a planned restart is no fault."""

from nodeagent.checks.containers import Program, State, container_state, current_home
from nodeagent.model.facts import Daemon
from nodeagent.model.reasons import Reason
from nodeagent.model.report import NO_TRAITS, Evidence, Observation, Outcome, Severity, Trait
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import duration

NEW_PODS = "new pods"  # on the verdict line


def silence(daemon: Daemon | None, *, frozen_after: float, dead_after: float = 0.0) -> State | None:
    """`dead_after` lets the news of a planned restart arrive. It does not hold for one that was found dead."""
    if daemon and daemon.state == "dead" and not 0 < daemon.silent_for < dead_after:
        return State("dead", f"is not running: {daemon.detail}")
    if daemon and daemon.state == "frozen" and daemon.silent_for >= frozen_after:
        return State("frozen", f"is running but has not answered for {duration(daemon.silent_for)}")
    return None


def weigh(snapshot: Snapshot, program: Program, seen: State | None, *, answers: bool) -> State | None:
    """`seen` is what the node itself shows, and None stands for no trouble."""
    status = container_state(snapshot, program)
    if status is None:
        return seen
    if status.name == "crash-looping":
        return status
    if seen and seen.name in ("frozen", "unwritable") and status.is_planned:
        return seen
    if seen is None and (answers or status.name == "starting"):
        return None
    return status


def observation(snapshot: Snapshot, program: Program, reason: Reason, state: State, *, answers: bool) -> Observation:
    severity: Severity = "info" if state.is_planned else "warning" if answers else "critical"
    home = current_home(snapshot, program)
    container = home.container.name if home else program.containers[0]
    evidence: Evidence = {"state": state.name, "container": container}
    if home:
        evidence["pod"] = home.pod.name
    remark = " It answers for now." if answers and state.name == "crash-looping" else ""
    summary, traits = f"{program.name} {state.words}.{remark}", Trait.NO_POD if state.name == "absent" else NO_TRAITS
    return Observation(reason, severity, summary, evidence, program=container, traits=traits)


def inconclusive(reason: Reason, summary: str) -> Observation:
    """Too little to blame the node, and too much to call it healthy: the status is `unknown`."""
    return Observation(reason, "info", summary, {"state": "in doubt"}, may_be_ours=True)


def unanswered(name: str, reason: Reason, daemon: Daemon) -> Observation:
    """A silence too short to be a fault. A one-shot never sees a longer one, however long it has lasted."""
    return inconclusive(
        reason, f"{name} has not answered for {duration(daemon.silent_for)}. It may be busy, or have stopped."
    )


def outcome(*found: Observation) -> Outcome:
    """During a restart nobody can say whether the program will come back."""
    fault = next((one for one in found if one.severity != "info"), None)
    if fault:
        return Outcome("failing", fault.summary, found)
    return Outcome("unknown", found[0].summary, found, not_tried=(NEW_PODS,))
