"""How the packet of a request enters Open vSwitch on this node."""

import ipaddress
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeagent.errors import InputError
from nodeagent.model import topology
from nodeagent.model.addresses import Address, InterfaceAddress, address, derived_mac, interface_address, network
from nodeagent.model.facts import INTEGRATION_BRIDGE, MANAGEMENT_PORT, Kernel, Link, Route
from nodeagent.trace.packet import LOCAL_PORT, SOURCE_PORT, Headers, Packet, mac_bytes
from nodeagent.trace.request import PodName, Request, pod_name

GENEVE_PORT = 6081
# For a machine on the node's network, whose MAC the agent does not know. The bridge floods it to the uplink.
_SOME_MACHINE = mac_bytes("02:00:00:00:00:01")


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

    @property
    def pod(self) -> PodName | None:
        """None also for a pod's port on another network, whose name has a prefix."""
        return pod_name(self.logical_port.replace("_", "/", 1))


class Arrival(NamedTuple):
    """How another node's packets come in by the transit switch."""

    node: str
    tunnel_from: str
    switch_key: int
    far_key: int
    near_key: int
    far_mac: str
    near_mac: str


class Wiring(NamedTuple):
    kernel: Kernel
    ports: Sequence[Port]

    def pod_port(self, pod: PodName) -> Port:
        """A pod whose sandbox was re-created can have a dead port too."""
        ports = [port for port in self.ports if port.logical_port == pod.logical_port]
        if not ports:
            raise InputError(
                f"pod {pod} has no port on this node. Run the trace on the pod's node; "
                "for a pod on the host network, give the source `host`"
            )
        return max(ports, key=lambda port: (port.number > 0, port.installed, port.number))

    def pod_at(self, ip: Address) -> Port | None:
        return next((p for p in self.ports if p.pod and p.number > 0 and any(a.ip == ip for a in p.addresses)), None)

    def is_own(self, ip: Address) -> bool:
        return any(ip == own.ip for link in self._links() for own in _addresses(link, ip))

    def is_service(self, ip: Address) -> bool:
        return any(ip in service_range for service_range in topology.service_ranges(self.kernel))

    def from_pod(self, port: Port, request: Request) -> Packet:
        if port.number < 1:
            raise CannotTrace(f"OVS could not open the pod's port {port.name}")
        if not port.addresses:
            raise CannotTrace(f"the port {port.name} does not give the pod's address")
        own = next((own for own in port.addresses if own.version == request.destination.version), None)
        if own is None:
            raise InputError(f"pod {port.pod} has no IPv{request.destination.version} address")
        next_hop = self._mac_on_switch(request.destination, own, port.addresses[0])
        return _packet(INTEGRATION_BRIDGE, port.number, port.mac, next_hop, own.ip, request)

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
        return _packet(bridge.name, LOCAL_PORT, bridge.mac, _SOME_MACHINE, held[0].ip, request)

    def from_tunnel(self, source: Address, request: Request, arrival: Arrival) -> Packet:
        for port in self.ports:
            if port.tunnel_to in (arrival.tunnel_from, "flow") and port.number > 0:
                near_mac = _mac(arrival.near_mac)
                packet = _packet(INTEGRATION_BRIDGE, port.number, arrival.far_mac, near_mac, source, request)
                ports = arrival.far_key << 16 | arrival.near_key
                return packet._replace(metadata=(("tun_id", arrival.switch_key), ("tun_metadata0", ports)))
        raise CannotTrace(f"{INTEGRATION_BRIDGE} has no tunnel to {arrival.node} at {arrival.tunnel_from}")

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
