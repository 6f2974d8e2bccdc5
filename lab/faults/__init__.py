"""Named faults, shared by the tests, the demo and the benchmarks: `with inject(node, "flow-loop"):`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lab.errors import LabError
from lab.faults import bridge, control_plane, controller, daemons, flows, identity, management_port, pods, switch
from lab.faults.fault import Fault
from lab.faults.provoking import MAX_SECONDS
from lab.node import Node
from lab.node.pod import Pod

INCIDENTS = ("node-recreated", "flow-loop", "annotation-lost", "etcd-restore", "etcd-endpoints-recreated")
FAULTS = {
    "node-recreated": Fault(
        "The Node comes back with a new subnet, and mp0 keeps the old one",
        "ManagementPortSubnetMismatch",
        identity.recreate_with_kernel_behind,
    ),
    "node-recreated-ovn-stale": Fault(
        "The Node comes back with a new subnet, and only OVN keeps mp0's old address",
        "ManagementPortStaleInOVN",
        identity.recreate_with_ovn_stale,
    ),
    "flow-loop": Fault("Packets to the service VIP loop in br-int", "OVSTranslationLoop", flows.loop),
    "annotation-lost": Fault(
        "A pod's network annotation was never written", "PodAnnotationMissing", pods.lose_annotation
    ),
    "etcd-restore": Fault(
        "etcd is restored from a snapshot, and the CNI then cannot find a pod",
        "ClusterStateRolledBack",
        control_plane.restore_etcd,
        needs_witness=True,
    ),
    "etcd-endpoints-recreated": Fault(
        "etcd's Endpoints and ConfigMap are deleted and created again",
        "EndpointsRecreated",
        control_plane.recreate_etcd_endpoints,
        {"control_plane_node": True},
        needs_witness=True,
    ),
    "flow-loop-sparing-vip": Fault(
        "Packets to one remote pod loop in br-int", "OVSTranslationLoop", flows.loop_sparing_vip
    ),
    "resubmit-limit": Fault("A packet needs over 4096 resubmits", "OVSResubmitLimit", flows.resubmit_limit),
    "vip-blackholed": Fault(
        "br-int silently drops packets to the service VIP", "ServiceVIPUnreachable", flows.blackhole_vip
    ),
    "service-route-deleted": Fault(
        "The route to the service range is deleted", "ServiceRouteMissing", management_port.delete_service_route
    ),
    "api-name-unresolved": Fault(
        "The API server's name does not resolve", "APIServerNameUnresolved", control_plane.unresolve_api_name
    ),
    "node-recreated-unchanged": Fault(
        "The Node comes back with the same subnet", "NodeRecreated", identity.recreate_unchanged, needs_witness=True
    ),
    "node-deleted": Fault("The Node is deleted", "NodeNotFound", identity.delete_node),
    "subnet-missing": Fault("The Node loses its subnet annotation", "NodeSubnetMissing", identity.remove_subnet),
    "subnet-malformed": Fault(
        "The Node's subnet annotation holds no valid subnet", "NodeSubnetInvalid", identity.garble_subnet
    ),
    "mp0-missing": Fault("mp0 is deleted", "ManagementPortMissing", management_port.delete),
    "mp0-down": Fault("mp0 is set down", "ManagementPortDown", management_port.set_down),
    "mp0-address-gone": Fault("mp0 loses its address", "ManagementPortAddressMissing", management_port.delete_address),
    "mp0-route-gone": Fault(
        "The route to the cluster's range is deleted",
        "ManagementPortRouteMissing",
        management_port.delete_cluster_route,
    ),
    "mp0-wrong-mac": Fault(
        "mp0 gets a MAC that OVN does not know", "ManagementPortMACMismatch", management_port.change_mac
    ),
    "router-silent": Fault(
        "The node's router does not answer pings", "ManagementPortUnreachable", flows.silence_router
    ),
    "vswitchd-killed": Fault("ovs-vswitchd is killed", "OVSDown", daemons.kill_vswitchd),
    "vswitchd-frozen": Fault("ovs-vswitchd is frozen", "OVSStalled", daemons.freeze_vswitchd),
    "ovsdb-killed": Fault("ovsdb-server is killed", "OVSDown", daemons.kill_ovsdb),
    "ovsdb-crashed": Fault("ovsdb-server crashes, and is started again", "OVSCrashed", daemons.crash_ovsdb),
    "ovsdb-disk-full": Fault("The disk of OVS's database is full", "OVSDatabaseWriteFailed", switch.fill_database_disk),
    "tunnel-duplicated": Fault("Two tunnels lead to one address", "OVSPortFailed", switch.duplicate_tunnel),
    "stray-geneve": Fault(
        "Tunnel packets come from an unknown address", "OVSTunnelTrafficDropped", switch.send_stray_geneve
    ),
    "flow-limit": Fault("The datapath has no room for more flows", "OVSOverloaded", switch.lower_flow_limit),
    "ovn-controller-killed": Fault("ovn-controller is killed", "OVNControllerDown", daemons.kill_controller),
    "ovn-controller-disconnected": Fault(
        "ovn-controller cannot reach the southbound database",
        "OVNControllerDisconnected",
        controller.disconnect,
    ),
    "ovn-controller-frozen": Fault("ovn-controller is frozen", "OVNControllerStalled", daemons.freeze_controller),
    "openflow-cut": Fault("ovn-controller cannot reach br-int", "OVNOpenFlowDisconnected", controller.cut_openflow),
    "encap-ip-missing": Fault(
        "OVS loses its tunnel address", "OVNControllerUnconfigured", controller.remove_tunnel_address
    ),
    "encap-ip-taken": Fault(
        "OVS gets another chassis's tunnel address", "OVNChassisConflict", controller.take_peers_tunnel_address
    ),
    "version-mismatch": Fault(
        "ovn-northd seems to be of another release", "OVNVersionMismatch", controller.mismatch_versions
    ),
    "bridge-mapping-missing": Fault(
        "physnet is mapped to no bridge", "OVNBridgeMappingMissing", controller.remove_bridge_mapping
    ),
    "policy-unparsable": Fault(
        "A policy names an address set that is gone", "OVSFlowRejected", controller.add_unparsable_policy
    ),
    "chassis-id-mismatch": Fault("OVS gets a new system-id", "ChassisIDMismatch", controller.change_chassis_id),
    "duplicate-iface-id": Fault("Two OVS ports claim one pod", "DuplicateInterfaceID", pods.duplicate_interface_id),
    "br-ex-deleted": Fault("br-ex is deleted", "GatewayBridgeMissing", bridge.delete),
    "br-ex-down": Fault("br-ex is set down", "GatewayBridgeDown", bridge.set_down),
    "uplink-unplugged": Fault("The uplink loses its carrier", "UplinkDown", bridge.unplug_uplink),
    "api-route-gone": Fault(
        "The routes to other machines are deleted", "APIServerRouteMissing", bridge.delete_machine_routes
    ),
    "uplink-detached": Fault("The uplink is taken off br-ex", "UplinkDetached", bridge.detach_uplink),
    "uplink-holds-address": Fault(
        "The uplink gets the node's address too", "UplinkHoldsAddress", bridge.give_address_to_uplink
    ),
    "gateway-mac-mismatch": Fault("br-ex gets a MAC that OVN does not know", "GatewayMACMismatch", bridge.change_mac),
    "masquerade-address-gone": Fault(
        "br-ex loses its masquerade address",
        "MasqueradeAddressMissing",
        bridge.delete_masquerade_address,
        {"layout": "current"},
    ),
    "mtu-too-large": Fault(
        "mp0's MTU leaves no room for the tunnel's header", "MTUTooLarge", management_port.raise_mtu
    ),
    "forwarding-off": Fault("IP forwarding is turned off", "ForwardingDisabled", management_port.disable_forwarding),
    "rp-filter-strict": Fault(
        "mp0 gets strict reverse-path filtering, which only IPv4 has",
        "ReversePathFilterStrict",
        management_port.make_rp_filter_strict,
        {"layout": "current", "families": "ipv4"},
    ),
    "conntrack-full": Fault(
        "The conntrack count reads as full (simulated: no packet is lost)",
        "ConntrackFull",
        management_port.show_conntrack_full,
    ),
    "cni-server-down": Fault("ovnkube-node refuses the CNI's request", "CNIServerDown", pods.refuse_cni_request),
    "pod-unknown-to-cni": Fault("The CNI cannot find a pod that the API has", "PodUnknownToCNI", pods.hide_from_cni),
    "pod-port-not-bound": Fault("OVN never binds a new pod's port", "PodPortNotBound", pods.leave_port_unbound),
    "pod-outside-subnet": Fault(
        "A running pod has an address from another subnet", "PodOutsideSubnet", pods.add_outside_subnet
    ),
    "local-pod-unreachable": Fault(
        "The network-check-target pod drops TCP", "LocalPodUnreachable", pods.silence_check_target
    ),
    "api-firewalled": Fault(
        "A firewall drops this node's packets to the API port", "APIServerUnreachable", control_plane.firewall_api
    ),
    "api-backend-down": Fault(
        "One of two API servers refuses this node's connections",
        "APIServerBackendDown",
        control_plane.refuse_second_backend,
        {"api_servers": 2},
    ),
    "api-backend-frozen": Fault(
        "One of two API servers is frozen",
        "APIServerBackendDown",
        control_plane.freeze_second_backend,
        {"api_servers": 2},
    ),
    "etcd-frozen": Fault("etcd is frozen", "EtcdUnavailable", control_plane.freeze_etcd),
    "kubernetes-endpoints-recreated": Fault(
        "The kubernetes Endpoints are deleted and created again",
        "EndpointsRecreated",
        control_plane.recreate_kubernetes_endpoints,
        needs_witness=True,
    ),
    "all-dark": Fault(
        "Every probe and DNS query is silently dropped", "ManagementPortUnreachable", flows.darken_everything
    ),
    "churn": Fault(f"No fault: pods and their ports come and go, for {MAX_SECONDS} s at most", None, pods.churn),
}


@contextmanager
def inject(node: Node, name: str) -> Iterator[Pod | None]:
    """Break the node, and heal it on the way out. Healing the last fault waits until the node is healthy.

    Faults nest. Put one that stops a daemon innermost, since the others need that daemon.
    """
    if name not in FAULTS:
        raise LabError(f"No fault is named {name}.")
    fault = FAULTS[name]
    if not fault.fits(node.plan.options):
        needs = ", ".join(f"{option}={value}" for option, value in fault.needs.items())
        raise LabError(f"{name} needs a lab with {needs}.")
    if name in node.active_faults:
        raise LabError(f"{node.name} already has {name}.")
    with ExitStack() as undo:
        node.active_faults.append(name)
        undo.callback(node.active_faults.remove, name)
        yield fault.apply(node, undo)
    if not node.active_faults:
        node.wait_until_healthy()
