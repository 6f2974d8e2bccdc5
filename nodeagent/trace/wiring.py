"""How the packet of a request enters Open vSwitch on this node."""

import ipaddress
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeagent.errors import InputError
from nodeagent.model import topology
from nodeagent.model.addresses import Address, InterfaceAddress, address, derived_mac, interface_address, network
from nodeagent.model.facts import INTEGRATION_BRIDGE, MANAGEMENT_PORT, Kernel, Link, Route
from nodeagent.ovn import names
from nodeagent.ovn.names import DEFAULT_NETWORK, Names
from nodeagent.trace.packet import LOCAL_PORT, SOURCE_PORT, Headers, Packet, mac_bytes
from nodeagent.trace.request import PodName, Request, Tunnel, pod_name

GENEVE_PORT = 6081
# For a machine on the node's network, whose MAC the agent does not know. The bridge floods it to the uplink.
SOME_MACHINE = "02:00:00:00:00:01"


class CannotTrace(Exception):
    """The request is sound, but the node does not show enough to trace it."""


class Port(NamedTuple):
    """A row of the Interface table."""

    name: str
    number: int  # below 1 if OVS could not open it
    logical_port: str = ""
    mac: str = ""  # a pod's
    addresses: tuple[InterfaceAddress, ...] = ()  # a pod's
    installed: bool = False
    tunnel_to: str = ""
    network: str = DEFAULT_NETWORK
    attachment: str = ""  # NAMESPACE/NAME of a pod's NetworkAttachmentDefinition
    pod_interface: str = ""

    @property
    def pod(self) -> PodName | None:
        return pod_name(names.pod_of_port(self.logical_port) or "") if self.mac else None

    def own_address(self, like: Address) -> InterfaceAddress | None:
        return next((own for own in self.addresses if own.version == like.version), None)

    def has_on_link(self, ip: Address) -> bool:
        return any(ip in own.network for own in self.addresses)

    def is_on(self, network: str) -> bool:
        return network in (self.network, self.attachment, self.attachment.partition("/")[2])


class Wiring(NamedTuple):
    kernel: Kernel
    ports: Sequence[Port]
    node: str = ""

    def pod_ports(self, pod: PodName) -> list[Port]:
        """One for each attachment. A pod whose sandbox was re-created can have dead ports too."""
        own = sorted((p for p in self.ports if p.pod == pod), key=lambda p: (p.number > 0, p.installed, p.number))
        if not own:
            raise InputError(
                f"pod {pod} has no port on this node. Run the trace on the pod's node; "
                "for a pod on the host network, give the source `host`"
            )
        return list({port.logical_port: port for port in own}.values())

    def pods_at(self, ip: Address) -> list[Port]:
        """The subnets of user-defined networks may overlap."""
        return [p for p in self.ports if p.pod and p.number > 0 and any(a.ip == ip for a in p.addresses)]

    def pod_at(self, ip: Address, network: str = DEFAULT_NETWORK) -> Port | None:
        return next((port for port in self.pods_at(ip) if port.network == network), None)

    def is_primary(self, port: Port) -> bool:
        """On a user-defined network. Only a primary one has a management port and a gateway, and either can be lost."""
        own, bridge = Names(self.node, port.network), self.kernel.gateway_bridge
        signs = {own.management_port, *(own.patch_ports(bridge.name) if bridge else ())}
        has_a_sign = any(each.name in signs or each.logical_port in signs for each in self.ports)
        return port.network != DEFAULT_NETWORK and (port.pod_interface == names.PRIMARY_INTERFACE or has_a_sign)

    def is_in_cluster_range(self, ip: Address) -> bool:
        """Of the default network's pods."""
        ranges = (network(route.destination) for route in topology.main_routes(self.kernel, MANAGEMENT_PORT))
        return any(each.prefixlen and ip in each for each in ranges) and not self.is_service(ip)

    def is_own(self, ip: Address) -> bool:
        return any(ip == own.ip for link in self._links() for own in _addresses(link, ip))

    def is_service(self, ip: Address) -> bool:
        return any(ip in service_range for service_range in topology.service_ranges(self.kernel))

    def from_pod(self, port: Port, request: Request, next_hop: str = "") -> Packet:
        """`next_hop` is a MAC, which on the default network need not be given."""
        if port.number < 1:
            raise CannotTrace(f"OVS could not open the pod's port {port.name}")
        if not port.addresses:
            raise CannotTrace(f"the port {port.name} does not give the pod's address")
        own = port.own_address(request.destination)
        if own is None:
            raise InputError(f"pod {port.pod} has no IPv{request.destination.version} address")
        mac = _mac(next_hop) if next_hop else self._mac_on_switch(request.destination, own, port.addresses[0])
        return _packet(INTEGRATION_BRIDGE, port.number, port.mac, mac, own.ip, request)

    def from_outside(self, source: Address, request: Request, bridge: str, uplinks: Sequence[str]) -> Packet:
        link = topology.gateway_link(self.kernel)
        port = next((port for port in self.ports if port.name in uplinks and port.number > 0), None)
        if link is None or port is None:
            raise CannotTrace("the node's gateway bridge has no uplink that it could come in by")
        return _packet(bridge, port.number, SOME_MACHINE, _mac(link.mac), source, request)

    def from_host(self, request: Request, interface: str | None) -> Packet:
        """`interface` is the one that the kernel would choose."""
        bridge = self.kernel.gateway_bridge
        route = self._route(request.destination, interface)
        interface = interface or (route.interface if route else None)
        if interface == MANAGEMENT_PORT:
            return self._from_management_port(request)
        if bridge is None or interface != bridge.name:
            way = f"by {interface}, which is not OVN's" if interface else "nowhere: it has no route"
            raise CannotTrace(f"the host sends packets for {request.destination} {way}")
        held = _addresses(bridge, request.destination)
        gateway = address(route.gateway) if route and route.gateway else None
        # Services are routed to a next hop that does not exist, from the masquerade address beside it.
        for own in held:
            if gateway == own.network.network_address + 4 and own.ip == gateway - 2 and self._is_dummy(route):
                return _packet(bridge.name, LOCAL_PORT, bridge.mac, mac_bytes(derived_mac(gateway)), own.ip, request)
        held.sort(key=lambda own: (gateway or request.destination) not in own.network)
        if not held:
            raise CannotTrace(f"{bridge.name} has no IPv{request.destination.version} address")
        return _packet(bridge.name, LOCAL_PORT, bridge.mac, _mac(SOME_MACHINE), held[0].ip, request)

    def from_tunnel(self, source: Address, request: Request, tunnel: Tunnel) -> Packet:
        for port in self.ports:
            if port.tunnel_to in (str(tunnel.sender), "flow") and port.number > 0:
                macs = tunnel.source_mac.hex(":"), tunnel.destination_mac
                packet = _packet(INTEGRATION_BRIDGE, port.number, *macs, source, request)
                return packet._replace(metadata=(("tun_id", tunnel.datapath), ("tun_metadata0", tunnel.ports)))
        raise CannotTrace(f"{INTEGRATION_BRIDGE} has no tunnel to {tunnel.sender}")

    def _from_management_port(self, request: Request) -> Packet:
        link = self.kernel.management_port
        port = next((port for port in self.ports if port.name == MANAGEMENT_PORT and port.number > 0), None)
        held = topology.own_addresses(link) if link else []
        own = next((own for own in held if own.version == request.destination.version), None)
        if link is None or port is None or own is None:
            raise CannotTrace(f"{MANAGEMENT_PORT} has no port in OVS, or no address")
        next_hop = self._mac_on_switch(request.destination, own, held[0])
        return _packet(INTEGRATION_BRIDGE, port.number, link.mac, next_hop, own.ip, request)

    def _mac_on_switch(self, destination: Address, own: InterfaceAddress, primary: InterfaceAddress) -> bytes:
        """What ARP would answer: the MAC of a neighbour on the node's switch, else that of its router."""
        router = own.network.network_address + 1
        if destination in own.network and destination != router:
            link, pod = self.kernel.management_port, self.pod_at(destination)
            if link and self.is_own(destination):
                return _mac(link.mac)
            return _mac(pod.mac if pod else derived_mac(destination))
        known = (neighbour.mac for neighbour in self.kernel.router_neighbours if neighbour.address == str(router))
        return _mac(next(known, None) or derived_mac(primary.network.network_address + 1))

    def _route(self, destination: Address, interface: str | None) -> Route | None:
        names = [interface] if interface else [link.name for link in self._links()]
        routes = (route for name in names for route in topology.main_routes(self.kernel, name))
        fitting = [route for route in routes if destination in network(route.destination)]
        return max(fitting, key=lambda route: network(route.destination).prefixlen, default=None)

    def _is_dummy(self, route: Route | None) -> bool:
        return route is not None and network(route.destination) in topology.service_ranges(self.kernel)

    def _links(self) -> Iterator[Link]:
        return filter(None, (self.kernel.management_port, self.kernel.gateway_bridge))


def is_management_link(name: str) -> bool:
    """Of any network."""
    return name.rstrip("0123456789") == MANAGEMENT_PORT.rstrip("0")


def pod_addresses(text: str) -> tuple[InterfaceAddress, ...]:
    """From a port's `ip_addresses`."""
    try:
        return tuple(map(ipaddress.ip_interface, text.split(","))) if "%" not in text else ()
    except ValueError:
        return ()


def _addresses(link: Link, like: Address) -> list[InterfaceAddress]:
    return [own for own in map(interface_address, link.addresses) if own.version == like.version]


def _packet(bridge: str, in_port: int, mac: str, next_hop: bytes, source: Address, request: Request) -> Packet:
    headers = Headers(source, request.destination, SOURCE_PORT, request.port)
    return Packet(bridge, in_port, _mac(mac), next_hop, request.protocol, headers)


def _mac(text: str) -> bytes:
    try:
        return mac_bytes(text)
    except ValueError:
        raise CannotTrace("a port on its way has no MAC address on record") from None
