"""What kind of node this is, told from the node itself and never from a version."""

from nodeagent.checks.outcomes import CannotLook, NotApplicable, current
from nodeagent.model import annotations, topology
from nodeagent.model.addresses import InterfaceAddress, Network, host_of, interface_address, literal_address, network
from nodeagent.model.facts import INTEGRATION_BRIDGE, MANAGEMENT_PORT, ApiPaths, Kernel, Link, Node, Probe, Switch
from nodeagent.model.snapshot import Snapshot
from nodeagent.runbooks.programs import platform_by_bridge

JOINING_PERIOD = 300.0
# ovnkube itself waits up to 120 s for its certificate and 300 s for its gateway, after its image is pulled.
SETTING_UP_PERIOD = 600.0
MICROSHIFT_BRIDGE_MAC = "0a:59:00:00:00:01"
NOT_OVN = "this is not an OVN-Kubernetes node"


def known_node(snapshot: Snapshot) -> Node | None:
    """The Node, now or as last seen."""
    lookup = snapshot.facts.node.value
    return lookup.node if lookup else None


def is_dpu_host(snapshot: Snapshot) -> bool:
    """Its label can have any name, so the annotation and the node's wiring count too."""
    facts, node = snapshot.facts, known_node(snapshot)
    if facts.switch.value and INTEGRATION_BRIDGE in facts.switch.value.bridges and facts.ovn_controller.value:
        return False  # whatever it once was
    if node and (annotations.has_label(node, "dpu-host") or annotations.DPU_HOST_ADDRESS in node.annotations):
        return True
    kernel = facts.kernel.value
    if kernel is None or kernel.gateway_bridge or kernel.management_port is None or facts.ovn_controller.value:
        return False
    return kernel.gateway_interface is not None and holds_masquerade_address(kernel.gateway_interface)


def management_addresses(kernel: Kernel | None) -> list[InterfaceAddress]:
    return topology.own_addresses(kernel.management_port) if kernel and kernel.management_port else []


def is_dpu(snapshot: Snapshot) -> bool:
    node, kernel, switch = known_node(snapshot), snapshot.facts.kernel.value, snapshot.facts.switch.value
    if management_addresses(kernel):
        return False  # a DPU has only the representor of its host's mp0, with no address
    return bool((switch and switch.dpu_host_name) or (node and annotations.has_label(node, "dpu")))


def holds_masquerade_address(link: Link) -> bool:
    return any(topology.is_masquerade(interface_address(text).ip) for text in link.addresses)


def has_no_uplink_by_design(snapshot: Snapshot) -> bool:
    """As on MicroShift, and with `--allow-no-uplink`: the host routes all traffic, by its other links."""
    kernel, node = snapshot.facts.kernel.value, known_node(snapshot)
    if kernel is None or kernel.gateway_bridge is None:
        return False
    if kernel.gateway_bridge.mac == MICROSHIFT_BRIDGE_MAC:
        return True
    gateway = annotations.gateway(node) if node else None
    if gateway is None or gateway.mode != "local" or host_leaves_by_bridge(snapshot):
        return False
    # ovnkube records a dummy next hop when the default route was not on the bridge at its start.
    dummies = {str(net[4]) for net in _masquerade_ranges(snapshot) if net.num_addresses > 4}
    return dummies.issuperset(gateway.next_hops or ())


def _masquerade_ranges(snapshot: Snapshot) -> list[Network]:
    node = known_node(snapshot)
    return [*(annotations.masquerade_subnets(node) if node else ()), *topology.USUAL_MASQUERADE_SUBNETS]


def host_leaves_by_bridge(snapshot: Snapshot) -> bool:
    """Whether the default route, or the way to the API's own address, is through the gateway bridge."""
    kernel, paths = snapshot.facts.kernel.value, snapshot.facts.api_paths.value
    if kernel is None or kernel.gateway_bridge is None:
        return False
    name = kernel.gateway_bridge.name
    if paths and any(probe.interface == name for probe in paths.servers):
        return True
    return any(route.destination.endswith("/0") for route in topology.main_routes(kernel, name))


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
    """Whether ovnkube has yet to set this new node up for the first time."""
    node, kernel = known_node(snapshot), snapshot.facts.kernel.value
    if node is None:
        return False
    age = snapshot.cluster_time - node.created_at
    port = kernel.management_port if kernel else None
    try:
        subnets = annotations.node_subnets(node)
    except ValueError:
        return False
    # The subnet comes at once. mp0 and the gateway wait for an image, a certificate and OVN.
    if not (age < SETTING_UP_PERIOD and _has_had_no_pod(snapshot) if subnets else age < JOINING_PERIOD):
        return False
    if kernel is None and snapshot.facts.pods.value and snapshot.facts.pods.value.networked:
        return False  # where mp0 cannot be seen, as in a must-gather, its pods show that it was set up
    if port and port.addresses:
        # An address from another subnet is left from before the Node was re-created.
        is_fresh = {ip.network for ip in topology.own_addresses(port)} == set(subnets)
        if not subnets or not is_fresh or annotations.gateway(node):
            return False
    return True


def _has_had_no_pod(snapshot: Snapshot) -> bool:
    pods, switch = snapshot.facts.pods.value, snapshot.facts.switch.value
    if (pods and pods.networked) or (switch and any(port.pod_uid for port in switch.interfaces)):
        return False
    return pods is not None or switch is not None


def require_ovn(snapshot: Snapshot) -> None:
    """Ends the check unless OVN-Kubernetes should have set this node up by now."""
    node = known_node(snapshot)
    if node and annotations.SUBNETS not in node.annotations and _takes_no_subnet(node):
        raise NotApplicable("this node takes no OVN subnet")
    if is_joining(snapshot):
        raise NotApplicable("the node has just joined, and ovnkube is still setting it up")
    if not is_ovn_node(snapshot):
        raise CannotLook(f"{NOT_OVN}, as far as can be seen")


def require_host_networking(snapshot: Snapshot) -> None:
    """As `require_ovn`, for mp0 and the service path, which a DPU leaves to its host."""
    require_ovn(snapshot)
    if is_dpu(snapshot):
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
    return platform_by_bridge(kernel) == "openshift"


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
    bridge, switch = kernel.gateway_bridge and topology.gateway_link(kernel), snapshot.facts.switch.value
    if bridge is None:
        return topology.gateway_bridge_name(known_node(snapshot), switch) is None or _has_local_bridge(switch)
    if not bridge.up:  # so it has no routes to go by
        return _has_local_bridge(switch)
    # Newer layouts always leave a service or masquerade route on the bridge.
    return not any(
        route.mtu or topology.is_masquerade(network(route.destination).network_address)
        for route in topology.main_routes(kernel, bridge.name)
        if not route.destination.startswith("169.254.169.254/")  # a cloud's metadata service
    )


def _has_local_bridge(switch: Switch | None) -> bool:
    return switch is not None and topology.LOCAL_BRIDGE in switch.bridges


def is_wild_guess(snapshot: Snapshot, paths: ApiPaths) -> bool:
    """Whether the real VIP may not be among those that the agent guessed, so that their silence proves nothing."""
    kernel = current(snapshot.facts.kernel)
    if paths.vip_origin == "default":
        return kernel is None or not is_openshift(snapshot)
    return paths.vip_origin == "routes" and len({ip.version for ip in management_addresses(kernel)}) > len(paths.vips)


def left_out(kernel: Kernel, link: Link) -> str:
    """The end of a check's detail."""
    return "; it has too many routes or addresses to read them all" if link.name in kernel.crowded_links else ""


def failing_probes(snapshot: Snapshot) -> list[Probe]:
    """Those that cross OVN: to the VIP, the router and the local pod."""
    facts = snapshot.facts
    paths = current(facts.api_paths)
    probes = (*(paths.vips if paths else ()), *(current(facts.routers) or ()), *(current(facts.local_pod) or ()))
    return [probe for probe in probes if not probe.ok]


def bare_address(probe: Probe) -> str:
    return probe.target if literal_address(probe.target) else host_of(probe.target)
