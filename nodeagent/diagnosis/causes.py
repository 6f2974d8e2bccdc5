"""The one table of which reason explains which."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.checks.containers import SOUTHBOUND
from nodeagent.checks.dns_servers import dns_is_on_this_node, dns_is_shared_outage
from nodeagent.checks.layout import is_local_gateway, services_cross_management_port
from nodeagent.checks.outcomes import current
from nodeagent.checks.ovnkube import exit_trouble
from nodeagent.checks.subjects import about_the_api, about_the_underlay
from nodeagent.checks.traces import SYMPTOMS
from nodeagent.logs.ovnkube import TROUBLES
from nodeagent.model.facts import INTEGRATION_BRIDGE
from nodeagent.model.reasons import Reason as R
from nodeagent.model.report import Observation, Subject
from nodeagent.model.snapshot import Snapshot

LAYER = {reason: index for index, reason in enumerate(R)}

# Saved logs come with no snapshot.
Condition = Callable[[Observation, Snapshot | None], bool]
# In saved logs, the evidence of a cause has this key where a fatal error of ovnkube points to it.
NAMED_BY_OVNKUBE = "ovnkube_error"


def always(cause: Observation, snapshot: Snapshot | None) -> bool:
    return True


def critical(cause: Observation, snapshot: Snapshot | None) -> bool:
    return cause.severity == "critical"


def stops_the_datapath(cause: Observation, snapshot: Snapshot | None) -> bool:
    """The kernel's datapath keeps forwarding without ovsdb-server. A userspace one falls silent, router and all."""
    routers = current(snapshot.facts.routers) if snapshot else None
    return cause.evidence.get("daemon") != "ovsdb-server" or any(p.failed_phase == "echo" for p in routers or ())


def services_use_mp0(cause: Observation, snapshot: Snapshot | None) -> bool:
    return snapshot is not None and services_cross_management_port(snapshot)


def services_use_the_bridge(cause: Observation, snapshot: Snapshot | None) -> bool:
    return snapshot is not None and not services_cross_management_port(snapshot)


def pods_leave_by_the_host(cause: Observation, snapshot: Snapshot | None) -> bool:
    return snapshot is not None and is_local_gateway(snapshot)


def dns_is_elsewhere(cause: Observation, snapshot: Snapshot | None) -> bool:
    return snapshot is not None and not dns_is_on_this_node(snapshot) and not dns_is_shared_outage(snapshot)


def pods_share_the_failure(cause: Observation, snapshot: Snapshot | None) -> bool:
    """A packet that the host could not even route shows nothing about the way of a pod's."""
    return cause.evidence.get("phase") != "route" or pods_leave_by_the_host(cause, snapshot)


def only_pods_are_cut_off(cause: Observation, snapshot: Snapshot | None) -> bool:
    paths = current(snapshot.facts.api_paths) if snapshot else None
    return bool(snapshot and paths and all(vip.ok for vip in paths.vips) and not dns_is_shared_outage(snapshot))


def stopped_the_probe_of(symptom: R) -> Condition:
    return lambda cause, _: SYMPTOMS.get(str(cause.evidence.get("probe"))) is symptom


def cuts_off_the_bridge(cause: Observation, snapshot: Snapshot | None) -> bool:
    """A gateway bridge without ovnkube's flows hands no reply back to OVN."""
    return cause.evidence.get("ending") == "untranslated"


def api_stalls(cause: Observation, snapshot: Snapshot | None) -> bool:
    """Connections are opened by small packets, so a narrow path cannot be why one is not."""
    paths = current(snapshot.facts.api_paths) if snapshot else None
    probes = (*paths.vips, paths.direct, *paths.backends) if paths else ()
    return any(probe and probe.failed_phase in ("tls", "http") for probe in probes)


def canary_stalls(cause: Observation, snapshot: Snapshot | None) -> bool:
    canary = current(snapshot.facts.canary) if snapshot else None
    return bool(canary and canary.vip and canary.vip.failed_phase in ("tls", "http"))


def only_the_default_is_gone(cause: Observation, snapshot: Snapshot | None) -> bool:
    return "route_to_gateway" not in cause.evidence


def api_does_not_refuse(cause: Observation, snapshot: Snapshot | None) -> bool:
    """A refusal is an answer, so it crossed the network both ways."""
    paths = current(snapshot.facts.api_paths) if snapshot else None
    servers = [probe for probe in (paths.direct, *paths.backends) if probe] if paths else []
    return any(probe.ok for probe in servers) or not any(probe.rejected for probe in servers)


def southbound_is_central(cause: Observation, snapshot: Snapshot | None) -> bool:
    """Without interconnect it runs on the control plane's machines."""
    switch = snapshot.facts.switch.value if snapshot else None
    return bool(switch and switch.southbound_remote and not switch.southbound_remote.startswith("unix:"))


def control_plane_serves_the_southbound(cause: Observation, snapshot: Snapshot | None) -> bool:
    return critical(cause, snapshot) and southbound_is_central(cause, snapshot)


def drops_pings_of_the_router(cause: Observation, snapshot: Snapshot | None) -> bool:
    routers = current(snapshot.facts.routers) if snapshot else None
    return _drops_any_of(cause, {probe.target for probe in routers or ()})


def drops_pings_of_peers(cause: Observation, snapshot: Snapshot | None) -> bool:
    tunnels = current(snapshot.facts.tunnels) if snapshot else None
    return _drops_any_of(cause, {peer.small.target for peer in (tunnels.peers if tunnels else ())})


def _drops_any_of(cause: Observation, addresses: set[str]) -> bool:
    """A silent router or peer is about no one packet, so the subjects alone would let any drop explain it."""
    return cause.severity == "critical" and (not cause.about.packets or bool(cause.about.packets & addresses))


def logged_by_the_switch(cause: Observation, snapshot: Snapshot | None) -> bool:
    return cause.evidence.get("daemon", "ovs-vswitchd") == "ovs-vswitchd"


def holds_up_pods(cause: Observation, snapshot: Snapshot | None) -> bool:
    """A pod's port waits for br-int's flows: not for the gateway bridge's, nor for a rule that did not parse."""
    evidence = cause.evidence
    if evidence.get("daemon") == "ovnkube":
        return evidence.get("table") == "Logical_Switch_Port"
    return evidence.get("bridge", "br-int") == "br-int" and "rule" not in evidence


def is_refused_or_about_pods(cause: Observation, snapshot: Snapshot | None) -> bool:
    return cause.severity == "critical" or bool(cause.about.pods)


def is_southbound(cause: Observation, snapshot: Snapshot | None) -> bool:
    return cause.evidence.get("container") in SOUTHBOUND.containers and has_a_pod(cause, snapshot)


def has_no_pod(cause: Observation, snapshot: Snapshot | None) -> bool:
    return cause.evidence.get("state") == "absent"


def has_a_pod(cause: Observation, snapshot: Snapshot | None) -> bool:
    return not has_no_pod(cause, snapshot)


def named_by_ovnkube(cause: Observation, snapshot: Snapshot | None) -> bool:
    """Whether the error that ovnkube exits with is one that this cause brings about."""
    if snapshot is None:
        return NAMED_BY_OVNKUBE in cause.evidence
    trouble = exit_trouble(snapshot)
    return trouble is not None and cause.reason in trouble.caused_by


class Rule(NamedTuple):
    causes: tuple[R, ...]
    symptoms: tuple[R, ...]
    when: Condition = always
    intended: bool = False  # the cause is no fault, so that as `info` it explains symptoms that are `info` too
    any_packet: bool = False  # the cause is a fault of the pod's way, so that it holds for its other packets too

    def reach_of(self, cause: Observation) -> Subject:
        return replace(cause.about, packets=frozenset()) if self.any_packet else cause.about


_VIP = (R.ServiceVIPUnreachable,)
_THROUGH_MP0 = (R.ManagementPortUnreachable, R.LocalPodUnreachable)
_POD_VIP, _DNS = (R.PodCannotReachVIP,), (R.ClusterDNSUnreachable,)
_FROM_PODS = (*_POD_VIP, *_DNS)
_OFF_NODE = (*_VIP, R.APIServerUnreachable, R.APIServerRouteMissing, R.APIServerNameUnresolved, R.APIServerBackendDown)
_MP0_GONE = (R.ManagementPortMissing, R.ManagementPortDown, R.ManagementPortAddressMissing)
_BRIDGE_GONE = (R.GatewayBridgeMissing, R.GatewayBridgeDown)
_UPLINK_OUT = (*_BRIDGE_GONE, R.UplinkDetached, R.UplinkDown, R.UplinkHoldsAddress, R.GatewayMACMismatch)
_OVS_OUT = (R.OVSDown, R.OVSStalled)
_CONTROLLER_OUT = (R.OVNControllerDown, R.OVNControllerStalled, R.OVNControllerDisconnected)
_NO_SUBNET = (R.NodeNotFound, R.NodeSubnetMissing, R.NodeSubnetInvalid)
_DROPS = (R.OVSTranslationLoop, R.OVSResubmitLimit, R.OVSDatapathUnsupported, R.OVSPortFailed)
_TRACED = (R.PacketDroppedByFlow, R.PacketDroppedByPolicy)
_NO_FLOWS = (R.OVNOpenFlowDisconnected, R.OVNControllerUnconfigured, R.OVNVersionMismatch, R.ChassisIDMismatch)
_WAY_OUT = (R.NodeAddressConflict, R.GatewayUnreachable)
_TUNNELS = (R.TunnelsUnreachable, R.PeerUnreachable)
_STUCK_PODS = (R.CNIServerDown, R.PodAnnotationMissing, R.PodPortNotBound, R.CNIRequestFailed)
_STOPS_OVNKUBE = tuple(dict.fromkeys(reason for trouble in TROUBLES.values() for reason in trouble.caused_by))

RULES = (
    # Open vSwitch
    Rule(_OVS_OUT, (*_CONTROLLER_OUT, R.OVNOpenFlowDisconnected, R.OVSCrashed, R.OVSOverloaded, R.OVSUpcallsLost)),
    Rule(_OVS_OUT, (R.CNIServerDown, R.PodAnnotationMissing, R.PodPortNotBound)),
    Rule(_OVS_OUT, (*_BRIDGE_GONE, *_MP0_GONE, *_THROUGH_MP0, *_OFF_NODE, R.ServiceRouteMissing), stops_the_datapath),
    Rule(_DROPS, (*_VIP, R.LocalPodUnreachable), critical),
    Rule(_DROPS, (R.ManagementPortUnreachable,), drops_pings_of_the_router),
    Rule((R.OVSTranslationLoop, R.OVSResubmitLimit, R.OVSOverloaded), (R.OVSUpcallsLost,), logged_by_the_switch),
    Rule((R.OVSDatabaseWriteFailed,), (R.PodPortNotBound,)),
    Rule((R.OVSFlowRejected,), (R.PodPortNotBound,), holds_up_pods),
    # Uplink and gateway
    Rule(_BRIDGE_GONE, (R.UplinkDetached, R.MasqueradeAddressMissing, R.OVNBridgeMappingMissing, R.OVSPortFailed)),
    Rule((*_BRIDGE_GONE, R.UplinkDetached, R.UplinkDown), (*_OFF_NODE, R.OVNControllerDisconnected)),
    Rule((R.UplinkDetached,), (R.GatewayMACMismatch, R.OVSPortFailed)),
    Rule((R.UplinkHoldsAddress, R.GatewayMACMismatch), _OFF_NODE),
    Rule((R.UplinkHoldsAddress,), (R.MasqueradeAddressMissing,)),
    Rule((*_BRIDGE_GONE, R.MasqueradeAddressMissing), (R.ServiceRouteMissing, *_VIP), services_use_the_bridge),
    # ovn-controller
    Rule((*_CONTROLLER_OUT, *_NO_FLOWS), (R.PodPortNotBound, *_VIP, *_THROUGH_MP0)),
    Rule((R.OVNControllerDown,), (R.OVNControllerDisconnected, R.OVNOpenFlowDisconnected, R.CNIServerDown)),
    Rule((R.ChassisIDMismatch,), (R.OVNChassisConflict, R.OVNControllerDisconnected)),
    Rule((R.OVNChassisConflict, R.DuplicateInterfaceID), (R.PodPortNotBound, R.LocalPodUnreachable)),
    Rule((R.OVNBridgeMappingMissing,), (*_VIP, R.OVSPortFailed)),
    # The Node
    Rule(
        _NO_SUBNET, (*_MP0_GONE, *_THROUGH_MP0, *_VIP, R.ServiceRouteMissing, R.PodAnnotationMissing, R.CNIServerDown)
    ),
    # mp0
    Rule(_MP0_GONE, (R.ManagementPortRouteMissing, *_THROUGH_MP0)),
    Rule((R.ManagementPortMissing,), (R.OVSPortFailed,)),
    Rule((R.ManagementPortSubnetMismatch,), (R.ManagementPortStaleInOVN, R.ManagementPortRouteMissing)),
    Rule((R.ManagementPortSubnetMismatch, R.ManagementPortStaleInOVN), (R.PodOutsideSubnet, R.PodPortNotBound)),
    Rule((R.ManagementPortSubnetMismatch, R.ManagementPortStaleInOVN, R.ManagementPortMACMismatch), _THROUGH_MP0),
    Rule((R.ManagementPortRouteMissing, R.ManagementPortUnreachable), (R.LocalPodUnreachable,)),
    Rule((*_MP0_GONE, R.ManagementPortSubnetMismatch), (R.ServiceRouteMissing, *_VIP), services_use_mp0),
    Rule(
        (R.ManagementPortStaleInOVN, R.ManagementPortMACMismatch, R.ManagementPortUnreachable), _VIP, services_use_mp0
    ),
    # Routes and sysctls
    Rule((R.ServiceRouteMissing,), _VIP),
    Rule((R.APIServerRouteMissing,), (*_VIP, R.APIServerNameUnresolved)),
    Rule((R.ForwardingDisabled,), _VIP, services_use_mp0),
    Rule((R.ConntrackFull,), (*_OFF_NODE, *_THROUGH_MP0), critical),
    # What the canary cannot reach
    Rule(_OVS_OUT, _FROM_PODS, stops_the_datapath),
    Rule((*_DROPS, R.ConntrackFull), _FROM_PODS, critical),
    Rule((*_CONTROLLER_OUT, *_NO_FLOWS, R.OVNChassisConflict, R.DuplicateInterfaceID, *_NO_SUBNET), _FROM_PODS),
    Rule((R.ManagementPortSubnetMismatch, R.ManagementPortStaleInOVN), _FROM_PODS),
    Rule((R.PodOutsideSubnet,), (*_FROM_PODS, R.LocalPodUnreachable, R.PodPortNotBound)),
    Rule((*_UPLINK_OUT, R.OVNBridgeMappingMissing), _POD_VIP),
    Rule(_UPLINK_OUT, _DNS, dns_is_elsewhere),
    Rule((R.ForwardingDisabled, R.APIServerRouteMissing), _POD_VIP, pods_leave_by_the_host),
    Rule((R.ManagementPortRouteMissing, R.ManagementPortMACMismatch), _POD_VIP, pods_leave_by_the_host),
    Rule(_VIP, _POD_VIP, pods_share_the_failure),
    Rule((R.APIServerUnreachable,), _POD_VIP, critical),
    Rule(_POD_VIP, _DNS, only_pods_are_cut_off, any_packet=True),
    # OVN's records, and traces. What explains a drop is in `_rules_between`.
    Rule((R.ServiceLoadBalancerStale,), (*_VIP, *_POD_VIP), critical),
    Rule((R.PodSNATMissing,), _POD_VIP),
    # With its Node, ovnkube deletes the gateway router and its patch port, which the bridge's flows go on naming.
    Rule(_NO_SUBNET, (R.ServiceLoadBalancerStale, R.PodSNATMissing)),
    Rule((R.ManagementPortSubnetMismatch,), (R.PacketDroppedByFlow,)),
    *(
        Rule(_TRACED, (reason,), stopped_the_probe_of(reason), intended=True)
        for reason in dict.fromkeys(SYMPTOMS.values())
    ),
    Rule((R.PacketDroppedByFlow,), _POD_VIP, cuts_off_the_bridge),
    # The machines' network, and the tunnels across it
    Rule(_UPLINK_OUT, (R.DefaultRouteMissing, R.GatewayUnreachable, R.PacketLoss, *_TUNNELS)),
    Rule(_BRIDGE_GONE, (R.EncapAddressWrong,)),
    Rule(_OVS_OUT, (R.DefaultRouteMissing, R.GatewayUnreachable, R.EncapAddressWrong), stops_the_datapath),
    Rule(_OVS_OUT, (R.PacketLoss, *_TUNNELS), stops_the_datapath),
    Rule((R.DefaultRouteMissing,), (R.APIServerRouteMissing, R.APIServerNameUnresolved), only_the_default_is_gone),
    Rule((R.APIServerRouteMissing,), (R.DefaultRouteMissing,)),
    Rule((R.NodeAddressConflict,), (R.GatewayUnreachable, R.PacketLoss, R.EncapAddressWrong)),
    Rule((R.NodeSubnetInvalid,), (R.ManagementPortSubnetMismatch, R.ManagementPortStaleInOVN, R.PodOutsideSubnet)),
    Rule((R.PacketLoss,), (R.GatewayUnreachable,)),  # behind a gateway that stays dead, the loss ends
    Rule((*_WAY_OUT, R.PacketLoss), _TUNNELS),
    Rule((*_WAY_OUT, R.PacketLoss), (*_OFF_NODE, *_POD_VIP), api_does_not_refuse),
    Rule((*_WAY_OUT, R.PacketLoss, R.TunnelsUnreachable), _DNS, dns_is_elsewhere, any_packet=True),
    Rule((*_WAY_OUT, R.PacketLoss, R.APIServerRouteMissing), (R.OVNControllerDisconnected,), southbound_is_central),
    Rule((R.MTUTooLarge,), (R.PathMTUBlackhole,)),
    Rule((R.PathMTUBlackhole,), (*_VIP, R.APIServerUnreachable, R.APIServerBackendDown), api_stalls),
    Rule((R.PathMTUBlackhole,), _POD_VIP, canary_stalls),
    Rule((R.EncapAddressWrong,), (*_TUNNELS, R.OVSTunnelTrafficDropped, R.OVSUpcallsLost, R.OVNChassisConflict)),
    Rule((*_NO_FLOWS, *_NO_SUBNET, R.OVNChassisConflict, R.OVSTunnelTrafficDropped), _TUNNELS),
    Rule((*_DROPS, R.ConntrackFull), (R.PacketLoss,), critical),
    Rule((*_DROPS, R.ConntrackFull), _TUNNELS, drops_pings_of_peers),
    Rule((R.ManagementPortSubnetMismatch, R.ManagementPortStaleInOVN, R.ManagementPortRouteMissing), _TUNNELS),
    # New pods
    Rule((R.OVNDatabaseDown,), (R.OVNNorthdDown, R.OVNKubeDown, *_STUCK_PODS), has_a_pod),
    Rule((R.OVNDatabaseDown,), (R.OVNControllerDisconnected,), is_southbound),
    Rule((R.OVNNorthdDown,), (R.PodPortNotBound,)),
    Rule((R.OVSDown, *_NO_SUBNET, R.NodeCertificateExpired), (R.OVNKubeDown,)),
    Rule(_STOPS_OVNKUBE, (R.NodeCertificateExpired, R.OVNKubeDown), named_by_ovnkube),
    Rule((R.OVNKubeDown,), (R.MultusDown, R.NodeNetworkNotReady, *_STUCK_PODS)),
    Rule((R.OVNKubeDown,), (*_MP0_GONE, R.ManagementPortRouteMissing), critical),  # it would have made or repaired them
    Rule((R.OVNKubeDown,), (R.OVNDatabaseDown, R.OVNNorthdDown, *_CONTROLLER_OUT), has_no_pod),
    Rule((R.APIServerUnreachable, R.EtcdUnavailable, R.OVNKubeDown, R.OVNDatabaseDown), (R.OVNKubeOutOfSync,)),
    Rule((R.OVNKubeOutOfSync,), _STUCK_PODS, is_refused_or_about_pods),
    Rule((R.OVNKubeOutOfSync,), (R.ServiceLoadBalancerStale,), critical),
    Rule((R.MultusDown,), (R.NodeNetworkNotReady,)),
    Rule((R.NodeNetworkNotReady,), (R.CNIServerDown,)),
    Rule((R.NodeSubnetExhausted,), (R.PodAnnotationMissing,), critical),
    Rule((R.StalePodPorts,), (R.OVSOverloaded,)),
    # Control plane
    Rule((R.APIServerUnreachable,), (R.OVNControllerDisconnected,), control_plane_serves_the_southbound),
    Rule((R.APIServerUnreachable,), _VIP, critical),
    Rule((R.APIServerBackendDown,), (R.APIServerUnreachable,)),
    Rule((R.EtcdUnavailable,), (R.PodAnnotationMissing,)),
    Rule(
        (R.ClusterStateRolledBack,), (R.PodUnknownToCNI, R.PodAnnotationMissing, R.EndpointsRecreated, R.NodeRecreated)
    ),
)


_RULES_BETWEEN: dict[tuple[R, R], list[Rule]] = defaultdict(list)
for _rule in RULES:
    for _pair in product(_rule.causes, _rule.symptoms):
        _RULES_BETWEEN[_pair].append(_rule)


def _rules_between(cause: R, symptom: Observation) -> list[Rule]:
    """A drop is the first cause only where nothing else explains its probe. Another failed probe explains no drop."""
    direct = _RULES_BETWEEN.get((cause, symptom.reason), [])
    if symptom.reason is not R.PacketDroppedByFlow or (direct and symptom.evidence.get("ending") == "missing_port"):
        return direct
    is_before_snat = cause is R.PodSNATMissing and symptom.evidence.get("bridge") == INTEGRATION_BRIDGE
    if cause in _TRACED or cause in SYMPTOMS.values() or is_before_snat:
        return []
    return _RULES_BETWEEN.get((cause, SYMPTOMS.get(str(symptom.evidence.get("probe")), symptom.reason)), [])


def causes_of(symptom: Observation, observations: Iterable[Observation], snapshot: Snapshot | None) -> set[R]:
    """Those that a rule allows and that are about the same thing. None, if a part of the symptom is left over."""
    if snapshot and symptom.reason in _OFF_NODE and symptom.reason not in _VIP:
        symptom = replace(symptom, about=about_the_api(snapshot))
    is_tunnelled = symptom.reason in (*_TUNNELS, *_DNS, R.PacketLoss, R.OVNControllerDisconnected)
    beneath = about_the_underlay(snapshot) if snapshot and is_tunnelled else None

    def reach(rule: Rule, cause: Observation) -> Subject | None:
        if beneath is None or cause.reason not in (*_WAY_OUT, R.PacketLoss):
            return rule.reach_of(cause)
        return Subject() if cause.about.overlaps(beneath) else None

    causes = [
        (cause.reason, about)
        for cause in observations
        for rule in _rules_between(cause.reason, symptom)
        if (cause.severity != "info" or (rule.intended and symptom.severity == "info"))
        and (about := reach(rule, cause))
        and about.overlaps(symptom.about)
        and rule.when(cause, snapshot)
    ]
    return {reason for reason, _ in causes} if symptom.about.is_within([about for _, about in causes]) else set()


def standing(observation: Observation) -> tuple[bool, int]:
    """What is seen now comes before what was only logged a while ago, and then the lower layer comes first."""
    return observation.past or observation.presumed, LAYER[observation.reason]


def root_causes(
    observations: Mapping[R, Observation], snapshot: Snapshot | None, unreported: Iterable[Observation] = ()
) -> dict[R, R]:
    """Each symptom, with the cause at the start of its chain. Of two possible causes, see `standing`.

    `unreported` are further observations of the same reasons, which can explain but are not explained.
    """
    explained_by: dict[R, R] = {}
    everything = (*observations.values(), *unreported)
    links = [
        (cause, reason) for reason, seen in observations.items() for cause in causes_of(seen, everything, snapshot)
    ]
    for cause, symptom in sorted(links, key=lambda link: (standing(observations[link[0]]), LAYER[link[1]])):
        # Two reasons can each explain the other, such as a failed port and its absence.
        if _root(cause, explained_by) != symptom:
            explained_by.setdefault(symptom, cause)
    return {symptom: _root(symptom, explained_by) for symptom in explained_by}


def _root(reason: R, explained_by: Mapping[R, R]) -> R:
    while reason in explained_by:
        reason = explained_by[reason]
    return reason
