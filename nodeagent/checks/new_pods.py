"""What else a new pod needs: Multus, a kubelet that accepts the network plugin, and a free address."""

from nodeagent.checks.containers import (
    BOOT_TAKES,
    MULTUS,
    OVNKUBE,
    REPLACEMENT_TAKES,
    State,
    container_state,
    current_home,
)
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.last_known import need_node
from nodeagent.checks.layout import known_node, require_host_networking, require_ovn
from nodeagent.checks.liveness import NEW_PODS, inconclusive, observation, outcome, silence, unanswered, weigh
from nodeagent.checks.outcomes import CannotLook, NotApplicable, current, failing, need, verdict, why_not
from nodeagent.checks.ovnkube import DEAD_AFTER, FROZEN_AFTER, ovnkube_state
from nodeagent.logs.ovnkube import EXHAUSTED
from nodeagent.model import annotations
from nodeagent.model.addresses import Network
from nodeagent.model.facts import LogEvent, Pods
from nodeagent.model.facts.ovnkube import MULTUS_PLUGINS_APP
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import duration
from nodeagent.model.topology import pod_port_id
from nodeagent.ovn.switch import has_central_databases

RETRIED_WITHIN = 120.0  # ovnkube tries a pod again at least this often
_HYBRID_OVERLAY_ADDRESS = annotations.PREFIX + "hybrid-overlay-distributed-router-gateway-ip"


@check(Layer.NEW_PODS, Reason.MultusDown)
def multus(snapshot: Snapshot) -> Outcome:
    """The container and the socket of Multus, where it runs."""
    require_ovn(snapshot)
    daemon, home = current(snapshot.facts.multus), current_home(snapshot, MULTUS)
    is_gone = home is None or home.pod.deleted_at is not None
    if is_gone and daemon is None and has_central_databases(snapshot.facts.switch.value):
        raise NotApplicable("before OpenShift 4.14 Multus is no daemon, and works without its pod")
    if home is None and (pods := current(snapshot.facts.pods)):
        if plugins := next((pod for pod in pods.network if pod.app == MULTUS_PLUGINS_APP), None):
            return outcome(_never_seen(snapshot, snapshot.age(plugins.started_at)))
        if daemon and daemon.state != "answering":
            # Its socket outlasts its removal from the cluster, so this may be meant.
            detail = "no Multus pod runs on this node, and its socket does not answer: Multus is down, or was removed"
            return Outcome("unknown", detail, not_tried=(NEW_PODS,))
        raise NotApplicable("no Multus pod runs on this node")
    answers = daemon is not None and daemon.state == "answering"
    seen = silence(daemon, frozen_after=FROZEN_AFTER, dead_after=DEAD_AFTER)
    if state := weigh(snapshot, MULTUS, seen, answers=answers):
        if _ovnkube_is_restarting(snapshot):
            state = State("restarting", "waits for ovnkube, which is restarting")
        return outcome(observation(snapshot, MULTUS, Reason.MultusDown, state, answers=answers))
    if daemon and not answers:
        return outcome(unanswered(MULTUS.name, Reason.MultusDown, daemon))
    if daemon is None and home is None:
        raise CannotLook(why_not(snapshot.facts.pods))
    return Outcome("ok", f"runs in pod {home.pod.name}" if home and not answers else "answers on its socket")


def _never_seen(snapshot: Snapshot, needed_for: float) -> Observation:
    """Nothing says when its pod went, so only the agent's own watch tells a loss from a replacement."""
    missed_for = min(needed_for, snapshot.watched_for or 0)
    if missed_for < REPLACEMENT_TAKES:
        return inconclusive(Reason.MultusDown, "Multus has no pod on this node. It may be about to get a new one.")
    state = State("absent", f"has had no pod on this node for at least {duration(missed_for)}")
    return observation(snapshot, MULTUS, Reason.MultusDown, state, answers=False)


def _ovnkube_is_restarting(snapshot: Snapshot) -> bool:
    """It takes its CNI configuration away when it stops, and Multus exits until that is back."""
    state = ovnkube_state(snapshot) or container_state(snapshot, OVNKUBE)
    return state is not None and state.is_planned


@check(Layer.NEW_PODS, Reason.NodeNetworkNotReady)
def network_plugin(snapshot: Snapshot) -> Outcome:
    """What the kubelet says of the network plugin, in the Node's Ready condition."""
    require_ovn(snapshot)
    need(snapshot.facts.node)
    complaint = need_node(snapshot).network_not_ready
    if complaint is None:
        return Outcome("ok", "the kubelet has no complaint")
    lasted = abs(snapshot.age(complaint.since))
    summary = f"The kubelet says that the network plugin is not ready, and has been NotReady for {duration(lasted)}."
    evidence: Evidence = {"message": complaint.message}
    if lasted < BOOT_TAKES:
        summary += " That is normal after a boot, or a restart of ovnkube."
        return outcome(Observation(Reason.NodeNetworkNotReady, "info", summary, evidence))
    return failing(Observation(Reason.NodeNetworkNotReady, "critical", summary, evidence, complaint.since))


@check(Layer.NEW_PODS, Reason.NodeSubnetExhausted)
def subnet_capacity(snapshot: Snapshot) -> Outcome:
    """The number of pods against the size of the Node's subnet, and ovnkube's log."""
    require_host_networking(snapshot)
    pods, refusal = current(snapshot.facts.pods), _refusal(snapshot)
    is_wanted = pods is not None and any(not pod.annotated for pod in pods.waiting)
    if refusal and (_was_refused(pods, refusal) if pods else abs(snapshot.age(refusal.last_seen)) < RETRIED_WITHIN):
        summary = "ovnkube has no free address for a new pod in this node's subnet."
        counts: Evidence = {"pods": _holders(pods)} if pods else {}
        evidence = counts | {"message": refusal.message}
        return failing(Observation(Reason.NodeSubnetExhausted, "critical", summary, evidence))
    subnets = annotations.usable_subnets(need_node(snapshot))
    if not subnets:
        raise CannotLook("the Node has no usable subnet")
    subnet = min(subnets, key=lambda subnet: subnet.num_addresses)
    used, room = _holders(need(snapshot.facts.pods)), _room(snapshot, subnet)
    detail = f"{used} of the {room} addresses for pods in {subnet} are in use"
    if used < room:
        return Outcome("ok", detail)
    summary = f"All {room} addresses for pods in this node's subnet {subnet} are in use."
    evidence = {"subnet": str(subnet), "pods": used}
    return verdict(
        detail, Observation(Reason.NodeSubnetExhausted, "critical" if is_wanted else "warning", summary, evidence)
    )


def _refusal(snapshot: Snapshot) -> LogEvent | None:
    """Further networks have switches of other names."""
    log = current(snapshot.facts.ovnkube_log)
    events = (event for event in (log.events if log else ()) if event.kind == EXHAUSTED.kind)
    return next((event for event in events if event.subject == snapshot.node_name), None)


def _was_refused(pods: Pods, refusal: LogEvent) -> bool:
    names = (name for pod in pods.waiting if not pod.annotated for name in (pod.key, pod_port_id(pod)))
    return any(f"{name} " in refusal.message for name in names)


def _holders(pods: Pods) -> int:
    return len(pods.networked) + len(pods.leaving) + sum(pod.annotated for pod in pods.waiting)


def _room(snapshot: Snapshot, subnet: Network) -> int:
    """Less the network's own address, the router's, mp0's and, in IPv4, the broadcast address."""
    node = known_node(snapshot)
    reserved = (4 if subnet.version == 4 else 3) + (node is not None and _HYBRID_OVERLAY_ADDRESS in node.annotations)
    return min(subnet.num_addresses, 1 << 16) - reserved
