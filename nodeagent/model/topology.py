"""How a node is wired, as sources and checks both need to know."""

from functools import lru_cache

from msgspec.structs import replace

from nodeagent.model import annotations
from nodeagent.model.addresses import (
    Address,
    InterfaceAddress,
    Network,
    address,
    interface_address,
    management_address,
    network,
)
from nodeagent.model.facts import (
    INTEGRATION_BRIDGE,
    MAIN_TABLE,
    MANAGEMENT_PORT,
    SERVICE_TABLE,
    ApiPaths,
    Interface,
    Kernel,
    Link,
    Node,
    Pod,
    Route,
    Switch,
)
from nodeagent.ovn import names

USUAL_GATEWAY_BRIDGES = ("br-ex", "breth0")
# Releases up to OpenShift 4.5 name this as their gateway bridge, but it has no uplink and no address.
LOCAL_BRIDGE = "br-local"
GENEVE_OVERHEAD = {4: 58, 6: 78}
USUAL_MASQUERADE_SUBNETS = (network("169.254.169.0/29"), network("169.254.0.0/17"), network("fd69::/112"))
# A sound packet crosses at most three routers on one node. A trace follows every turn of a routing loop, and each turn
# can double its cost: with the usual 64 it held ovs-vswitchd for 12 s.
TRACE_TTL = 6


def gateway_bridge_name(node: Node | None, switch: Switch | None) -> str | None:
    """The bridge that the node is configured to have, if anything says so."""
    gateway = annotations.gateway(node) if node else None
    if gateway and not gateway.mode:
        return None
    name = (gateway.bridge if gateway else None) or (switch.physical_bridge if switch else None)
    return None if name == LOCAL_BRIDGE else name


def gateway_link(kernel: Kernel) -> Link | None:
    """The link with the node's address, the masquerade address and the service route."""
    return kernel.gateway_interface or kernel.gateway_bridge


@lru_cache(maxsize=1)
def uplink_bridge(switch: Switch, bridge: str) -> str:
    """The bridge with the physical ports. With a balance-slb bond it is another, behind a patch port."""
    by_name = {port.name: port for port in switch.interfaces}
    named = by_name.get(dict(switch.named_uplinks).get(bridge, ""))
    peer = by_name.get(named.peer or "") if named and named.bridge == bridge else None
    return peer.bridge if named and peer and peer.peer == named.name else bridge


@lru_cache(maxsize=1)
def physical_ports(switch: Switch, bridge: str) -> tuple[Interface, ...]:
    return tuple(port for port in switch.interfaces if port.bridge == bridge and port.type not in ("patch", "internal"))


def uplinks(switch: Switch, bridge: str) -> tuple[Interface, ...]:
    """Chosen as ovnkube does, as a VF's representor is a physical port too."""
    behind = uplink_bridge(switch, bridge)
    ports = physical_ports(switch, behind)
    if behind != bridge:
        return ports
    if named := dict(switch.named_uplinks).get(bridge):
        return tuple(port for port in ports if port.name == named)
    by_type = tuple(port for port in ports if port.type == "system")
    return by_type or tuple(port for port in ports if f"br{port.name}" == bridge) or ports


def tunnel_device_name(switch: Switch | None) -> str | None:
    return f"genev_sys_{switch.geneve_port}" if switch and switch.geneve_port else None


def geneve_overhead(port: Link) -> int:
    """The room that ovnkube demands beside mp0's MTU: IPv6's wherever the cluster has IPv6."""
    return max(
        (GENEVE_OVERHEAD[interface_address(text).version] for text in port.addresses), default=GENEVE_OVERHEAD[4]
    )


def has_overlay(kernel: Kernel, switch: Switch | None) -> bool:
    """False where pods' traffic is routed between nodes as it is. Such a node still has Geneve ports."""
    port = kernel.management_port
    if port is None:
        return True
    # In shared gateway mode ovnkube then keeps the host's way to pods in table 7, clear of the routes from BGP.
    kept_apart = [network(route.destination) for route in kernel.routes if route.table == SERVICE_TABLE]
    if any(ip.ip in destination for ip in own_addresses(port) for destination in kept_apart if destination.prefixlen):
        return False
    # A transit switch can also be lost to a fault, but then the MTU still leaves room for Geneve.
    return not (switch and switch.lacks_transit_switch) or leaves_room_for_geneve(kernel)


def leaves_room_for_geneve(kernel: Kernel) -> bool:
    port, gateway = kernel.management_port, gateway_link(kernel)
    return port is None or gateway is None or port.mtu + geneve_overhead(port) <= gateway.mtu


def main_routes(kernel: Kernel, interface: str) -> list[Route]:
    return [route for route in kernel.routes if route.interface == interface and route.table == MAIN_TABLE]


def service_ranges(kernel: Kernel) -> list[Network]:
    """The service range of each family, going by the routes that ovnkube adds."""
    gateway = gateway_link(kernel)
    bridge_routes = main_routes(kernel, gateway.name) if gateway else []
    surest_first = (
        [route for route in bridge_routes if _by_masquerade_hop(route)],
        [route for route in kernel.routes if route.table == SERVICE_TABLE],
        [route for route in bridge_routes if route.mtu],
        main_routes(kernel, MANAGEMENT_PORT),
    )
    port = kernel.management_port
    own_addresses = [interface_address(text).ip for text in port.addresses] if port else []
    ranges: dict[int, Network] = {}
    for routes in surest_first:
        destinations = [network(route.destination) for route in routes if route.gateway]
        # A second cluster range looks the same from here, but is larger than a service range.
        for destination in sorted(destinations, key=lambda destination: -destination.prefixlen):
            is_cluster_range = any(ip in destination for ip in own_addresses)
            is_range = destination.prefixlen > 0 and destination.num_addresses > 8
            if is_range and not is_cluster_range and not destination.is_link_local:
                ranges.setdefault(destination.version, destination)
    return [ranges[version] for version in sorted(ranges)]


def _by_masquerade_hop(route: Route) -> bool:
    return route.gateway is not None and is_dummy_next_hop(address(route.gateway))


def is_masquerade(ip: Address) -> bool:
    return any(ip in subnet for subnet in USUAL_MASQUERADE_SUBNETS)


def is_dummy_next_hop(ip: Address) -> bool:
    """The address in the masquerade subnet that only the gateway bridge's flows know."""
    return any(ip == subnet[4] for subnet in USUAL_MASQUERADE_SUBNETS)


def management_port_id(node_name: str) -> str:
    """mp0's logical port in OVN."""
    return names.Names(node_name).management_port


def pod_of_port(port: Interface) -> str | None:
    """As namespace/name. On a further network the port's ID has that network's name in front."""
    is_a_pods = port.bridge == INTEGRATION_BRIDGE and port.type in ("", "system")
    return names.pod_of_port(port.iface_id or "") if is_a_pods else None


def pod_port_id(pod: Pod) -> str:
    """A pod's logical port in OVN, and the iface-id of its OVS port."""
    return names.pod_port(pod.namespace, pod.name)


def own_addresses(port: Link) -> list[InterfaceAddress]:
    """Leaves out addresses that something other than ovnkube has put on mp0."""
    return [interface_address(text) for text in port.addresses if _is_management_address(text)]


@lru_cache(maxsize=64)
def _is_management_address(text: str) -> bool:
    ip = interface_address(text)
    return ip.network.num_addresses >= 4 and ip == management_address(ip.network)


def without_wrong_guesses(paths: ApiPaths) -> ApiPaths:
    """The routes give a VIP for each family, but the `kubernetes` Service has only one. An answer tells which."""
    answering = tuple(probe for probe in paths.vips if probe.ok)
    return replace(paths, vips=answering) if paths.vip_origin == "routes" and answering else paths
