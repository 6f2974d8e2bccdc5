"""The audits of each pod, each other node and each gateway router."""

from nodeagent.checks.audited import judge_audit
from nodeagent.checks.containers import BOOT_TAKES
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.outcomes import CannotLook, NotApplicable, current, failing, need, why_not
from nodeagent.checks.subjects import about_probes
from nodeagent.model.facts import NOT_READ
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.ovn.audits import gateway, peers, pods

PODS, PEERS, GATEWAY = "each pod's port", "each other node's routes", "the gateway's routes"


@check(Layer.OVN, Reason.GatewayRouterRouteMissing, tries=GATEWAY)
def gateway_routes(snapshot: Snapshot) -> Outcome:
    """Each gateway router's default route, against the Node's next hop, and its route back to the pods."""
    return judge_audit(snapshot, gateway.gateway_routes, "gateway router", GATEWAY, Reason.GatewayRouterRouteMissing)


@check(Layer.OVN, Reason.GatewayMACBindingStale)
def gateway_mac_bindings(snapshot: Snapshot) -> Outcome:
    """While the API's VIP fails, the gateway router's MACs for the API servers and the next hop, against the host's."""
    paths, canary = current(snapshot.facts.api_paths), current(snapshot.facts.canary)
    failed = [probe for probe in (*(paths.vips if paths else ()), canary and canary.vip) if probe and not probe.ok]
    if not failed or snapshot.facts.learnt_macs.problem == NOT_READ:
        raise NotApplicable("they are compared only while the API's VIP fails")
    stale = next((each for each in need(snapshot.facts.learnt_macs) if each.mac != each.working_mac), None)
    if stale is None:
        return Outcome("ok", "none differs from the host's")
    summary = f"The gateway router sends packets for {stale.address} to {stale.mac}, but it is at {stale.working_mac}."
    evidence: Evidence = {"expected": stale.working_mac, "actual": stale.mac, "address": stale.address}
    evidence["row"] = stale.uuid
    return failing(
        Observation(Reason.GatewayMACBindingStale, "critical", summary, evidence, about=about_probes(failed))
    )


@check(Layer.OVN, Reason.PeerRouteStale, tries=PEERS)
def peer_routes(snapshot: Snapshot) -> Outcome:
    """The routes, transit port and chassis of each other node on each layer 3 network, and a silent one's address."""
    outcome = judge_audit(snapshot, peers.peer_routes, "way", PEERS, Reason.PeerRouteStale)
    ends = snapshot.facts.peer_ends
    if outcome.status == "ok" and Reason.PeerRouteStale in snapshot.memory.standing and ends.problem and ends.value:
        raise CannotLook(why_not(ends))
    return outcome


@check(Layer.RUNNING_PODS, Reason.PodPortBroken, tries=PODS)
def pod_bindings(snapshot: Snapshot) -> Outcome:
    """Each running pod's annotation, OVS port and port binding, on each of its networks."""
    outcome = judge_audit(snapshot, pods.pod_bindings, "pod", PODS, Reason.PodPortBroken)
    if outcome.observations and snapshot.booted_at and 0 <= snapshot.time - snapshot.booted_at < BOOT_TAKES:
        raise CannotLook("the node has just booted, and the API may still list its earlier sandboxes")
    return outcome


@check(Layer.RUNNING_PODS, Reason.DuplicatePodAddress, tries=PODS)
def unique_addresses(snapshot: Snapshot) -> Outcome:
    """That no address of a port on this node is on another port of its switch."""
    return judge_audit(snapshot, pods.unique_addresses, "assignment", PODS, Reason.DuplicatePodAddress)
