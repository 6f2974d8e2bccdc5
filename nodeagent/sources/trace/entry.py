"""Where the packet of a request comes into OVS, and on which network."""

import asyncio
import ipaddress
from typing import NamedTuple

from nodeagent.errors import InputError
from nodeagent.model import topology
from nodeagent.model.addresses import Address
from nodeagent.model.facts import Switch
from nodeagent.model.text import listed
from nodeagent.ovn.names import DEFAULT_NETWORK
from nodeagent.sources.kernel.queries import interface_toward
from nodeagent.sources.trace.lookups import Lookups
from nodeagent.trace.packet import Packet
from nodeagent.trace.request import HOST, PodName, Request
from nodeagent.trace.wiring import CannotTrace, Port, Wiring

_ROUTE_PATIENCE = 1.0


class Entry(NamedTuple):
    packet: Packet
    network: str | None = DEFAULT_NETWORK  # None: only the tunnel's header says
    sender: Port | None = None
    tunnels: tuple[Port, ...] = ()
    is_from_outside: bool = False


async def find_entry(request: Request, wiring: Wiring, switch: Switch | None, lookups: Lookups) -> Entry | None:
    """None for a packet that the host sends to itself."""
    source = request.source
    if isinstance(source, PodName):
        return await _from_pod(await _port_toward(source, request, wiring, lookups), request, wiring, lookups)
    if source == HOST or (not request.tunnel and isinstance(source, Address) and wiring.is_own(source)):
        packet = await from_host(request, wiring)
        return Entry(packet) if packet else None
    assert isinstance(source, Address)
    tunnel, network = request.tunnel, None
    if tunnel is None:
        if sender := _only(wiring.pods_at(source), request):
            return await _from_pod(sender, request, wiring, lookups)
        receiver = _only(wiring.pods_at(request.destination), request)
        is_inside = receiver or wiring.is_service(request.destination) or wiring.is_in_cluster_range(source)
        if not (is_inside or request.network):
            return _from_outside(source, request, wiring, switch)
        network = receiver.network if receiver else request.network or DEFAULT_NETWORK
        tunnel = await lookups.arrival(source, network)
    if tunnel is None:
        if network != DEFAULT_NETWORK:
            raise CannotTrace(f"no other node has a subnet of {network} with that address. Trace from the pod itself")
        raise InputError(f"{source} is neither a pod's address on this node nor in another node's subnet")
    tunnels = tuple(await lookups.tunnels(str(tunnel.sender)))
    return Entry(wiring._replace(ports=tunnels).from_tunnel(source, request, tunnel), network, tunnels=tunnels)


async def from_host(request: Request, wiring: Wiring) -> Packet | None:
    interface = await link_toward(request.destination)
    return None if interface == "lo" or wiring.is_own(request.destination) else wiring.from_host(request, interface)


async def link_toward(destination: Address) -> str | None:
    """The one that the host would send by. None if the kernel is slow to say."""
    try:
        return await asyncio.wait_for(asyncio.to_thread(interface_toward, str(destination)), _ROUTE_PATIENCE)
    except TimeoutError:
        return None
    except OSError:
        raise CannotTrace(f"the host has no route to {destination}") from None


def _only(ports: list[Port], request: Request) -> Port | None:
    fitting = {port.network: port for port in ports if not request.network or port.is_on(request.network)}
    if len(fitting) > 1 and DEFAULT_NETWORK not in fitting:
        raise InputError(f"the networks {listed(sorted(fitting))} each have that address. Name one of them")
    return fitting.get(DEFAULT_NETWORK) or next(iter(fitting.values()), None)


async def _port_toward(pod: PodName, request: Request, wiring: Wiring, lookups: Lookups) -> Port:
    """As the routes that ovnkube gives a pod would choose."""
    ports, destination = wiring.pod_ports(pod), request.destination
    if request.network:
        fitting = [port for port in ports if port.is_on(request.network)]
        if not fitting:
            known = listed(sorted({port.network for port in ports}))
            raise InputError(f"pod {pod} has no port on the network {request.network}. It is on: {known}")
        return max(fitting, key=lambda port: port.has_on_link(destination))
    default = next((port for port in ports if port.network == DEFAULT_NETWORK), None)
    primary = next(filter(wiring.is_primary, ports), default)
    if on_link := next((port for port in (primary, *ports) if port and port.has_on_link(destination)), None):
        return on_link
    if default and wiring.is_in_cluster_range(destination):
        return default
    for port in ports:
        own = port.own_address(destination)
        if own and port not in (default, primary) and not wiring.is_service(destination):
            subnet = ipaddress.ip_network((destination, own.network.prefixlen), strict=False)
            if await lookups.node_with([subnet], port.network):
                return port
    if primary is None:
        raise CannotTrace("the pod has no port on its primary network")
    return primary


async def _from_pod(port: Port, request: Request, wiring: Wiring, lookups: Lookups) -> Entry:
    is_looked_up = port.network != DEFAULT_NETWORK and port.addresses
    next_hop = await lookups.next_hop(port, request.destination) if is_looked_up else ""
    return Entry(wiring.from_pod(port, request, next_hop), port.network, port)


def _from_outside(source: Address, request: Request, wiring: Wiring, switch: Switch | None) -> Entry:
    bridge = wiring.kernel.gateway_bridge
    if bridge is None or switch is None:
        raise CannotTrace("the node's gateway bridge is not known")
    uplinks = [port.name for port in topology.uplinks(switch, bridge.name)]
    packet = wiring.from_outside(source, request, topology.uplink_bridge(switch, bridge.name), uplinks)
    return Entry(packet, None, is_from_outside=True)
