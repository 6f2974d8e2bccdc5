"""What kind of node this is, told from the node itself and never from a version."""

from nodeagent.checks.outcomes import CannotLook, NotApplicable, current
from nodeagent.model import annotations, topology
from nodeagent.model.addresses import literal_address, network
from nodeagent.model.facts import INTEGRATION_BRIDGE, MANAGEMENT_PORT, Node, Probe, Switch
from nodeagent.model.snapshot import Snapshot

JOINING_PERIOD = 300.0
NOT_OVN = "this is not an OVN-Kubernetes node"


def known_node(snapshot: Snapshot) -> Node | None:
    """The Node, now or as last seen."""
    lookup = snapshot.facts.node.value
    return lookup.node if lookup else None


def is_dpu_host(snapshot: Snapshot) -> bool:
    node = known_node(snapshot)
    return node is not None and annotations.has_label(node, "dpu-host")


def is_ovn_node(snapshot: Snapshot) -> bool:
    facts, node = snapshot.facts, known_node(snapshot)
    return bool(
        (facts.kernel.value and facts.kernel.value.management_port)
        or (node and any(key.startswith(annotations.PREFIX) for key in node.annotations))
        or (node and annotations.LEGACY_SUBNET in node.annotations)
        or (facts.switch.value and INTEGRATION_BRIDGE in facts.switch.value.bridges and facts.ovn_controller.value)
        or snapshot.memory.node_subnets
    )


def is_joining(snapshot: Snapshot) -> bool:
    node, kernel = known_node(snapshot), current(snapshot.facts.kernel)
    if node is None or kernel is None or snapshot.cluster_time - node.created_at >= JOINING_PERIOD:
        return False
    if kernel.management_port and kernel.management_port.addresses:
        return False
    try:
        return not annotations.node_subnets(node)
    except ValueError:
        return False


def require_ovn(snapshot: Snapshot) -> None:
    """Ends the check unless OVN-Kubernetes should have set this node up by now."""
    node = known_node(snapshot)
    if node and annotations.SUBNETS not in node.annotations and _takes_no_subnet(node):
        raise NotApplicable("this node takes no OVN subnet")
    if is_joining(snapshot):
        raise NotApplicable("the node has just joined and waits for its subnet")
    if not is_ovn_node(snapshot):
        raise CannotLook(f"{NOT_OVN}, as far as can be seen")


def require_host_networking(snapshot: Snapshot) -> None:
    """As `require_ovn`, for mp0 and the service path, which a DPU leaves to its host."""
    require_ovn(snapshot)
    node = known_node(snapshot)
    if node and annotations.has_label(node, "dpu"):
        raise NotApplicable("on a DPU this belongs to its host")


def require_ovs(snapshot: Snapshot) -> None:
    if is_dpu_host(snapshot):
        raise NotApplicable("a DPU host runs no Open vSwitch")
    node = known_node(snapshot)
    if node and annotations.SUBNETS not in node.annotations and _takes_no_subnet(node):
        raise NotApplicable("this node takes no OVN subnet")


def _takes_no_subnet(node: Node) -> bool:
    return (
        node.labels.get("kubernetes.io/os") == "windows"
        or annotations.PREFIX + "hybrid-overlay-node-subnet" in node.annotations
    )


def is_openshift(snapshot: Snapshot) -> bool:
    node, kernel = known_node(snapshot), snapshot.facts.kernel.value
    if node and "node.openshift.io/os_id" in node.labels:
        return True
    # Upstream names the bridge after its uplink, as in breth0.
    return not (kernel and kernel.gateway_bridge and kernel.gateway_bridge.name != "br-ex")


def is_local_gateway(snapshot: Snapshot) -> bool:
    """Whether pods' traffic leaves through mp0 and the host's routing."""
    node = known_node(snapshot)
    gateway = annotations.gateway(node) if node else None
    return (gateway is not None and gateway.mode == "local") or services_cross_management_port(snapshot)


def services_cross_management_port(snapshot: Snapshot) -> bool:
    """True of old layouts, even while a fault has taken their service route away."""
    paths, kernel = snapshot.facts.api_paths.value, snapshot.facts.kernel.value
    if paths and any(probe.interface == MANAGEMENT_PORT for probe in paths.vips):
        return True
    if kernel is None or is_dpu_host(snapshot):
        return False
    bridge, switch = kernel.gateway_bridge, snapshot.facts.switch.value
    if bridge is None:
        return topology.gateway_bridge_name(known_node(snapshot), switch) is None or _has_local_bridge(switch)
    if not bridge.up:  # so it has no routes to go by
        return _has_local_bridge(switch)
    # Newer layouts always leave a service or masquerade route on the bridge.
    return not any(
        route.mtu or any(network(route.destination).network_address in net for net in topology.USUAL_MASQUERADE_SUBNETS)
        for route in topology.main_routes(kernel, bridge.name)
        if not route.destination.startswith("169.254.169.254/")  # a cloud's metadata service
    )


def _has_local_bridge(switch: Switch | None) -> bool:
    return switch is not None and topology.LOCAL_BRIDGE in switch.bridges


def failing_probes(snapshot: Snapshot) -> list[Probe]:
    """Those that cross OVN: to the VIP, the router and the local pod."""
    facts = snapshot.facts
    paths = current(facts.api_paths)
    probes = (*(paths.vips if paths else ()), *(current(facts.routers) or ()), *(current(facts.local_pod) or ()))
    return [probe for probe in probes if not probe.ok]


def bare_address(probe: Probe) -> str:
    return probe.target if literal_address(probe.target) else probe.target.rpartition(":")[0].strip("[]")
