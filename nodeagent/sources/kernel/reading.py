"""Which links and routes make up the kernel's facts, whether netlink or a saved listing gives them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nodeagent.model import annotations, topology
from nodeagent.model.addresses import Address, Network, host_of, literal_address
from nodeagent.model.facts import (
    MANAGEMENT_PORT,
    ApiPaths,
    Kernel,
    Link,
    Neighbour,
    Node,
    Probe,
    Route,
    Switch,
    TunnelEnd,
)

_DATAPATH = "ovs-system"
MAX_UPLINKS = MAX_SOUGHT_ADDRESSES = 8


class Wanted(NamedTuple):
    bridges: tuple[str, ...]  # the first that exists is the gateway bridge
    uplinks: tuple[str, ...]
    toward_vip: tuple[str, ...]
    encap_ips: tuple[Address, ...] = ()
    vips: tuple[Address, ...] = ()
    masquerade_subnets: tuple[Network, ...] = topology.USUAL_MASQUERADE_SUBNETS
    gateway_ips: tuple[Address, ...] = ()  # these two as the Node records them
    gateway_mac: str = ""
    local_endpoints: tuple[Address, ...] = ()  # of the API
    tunnel_device: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        names = (MANAGEMENT_PORT, *self.bridges, *self.uplinks, *self.toward_vip, self.tunnel_device)
        return tuple(dict.fromkeys(filter(None, names)))

    @property
    def masquerade_ips(self) -> tuple[Address, ...]:
        return tuple(subnet[2] for subnet in self.masquerade_subnets)

    @property
    def held(self) -> tuple[Address, ...]:
        """The addresses for which it matters which link has them."""
        return (*self.encap_ips, *self.gateway_ips, *self.masquerade_ips, *self.local_endpoints)


def wanted_for(node: Node | None, switch: Switch | None, paths: ApiPaths | None) -> Wanted:
    configured = topology.gateway_bridge_name(node, switch)
    bridges = (configured,) if configured else topology.USUAL_GATEWAY_BRIDGES
    uplinks = [port.name for bridge in bridges for port in topology.uplinks(switch, bridge)] if switch else []
    vips, backends = (paths.vips, paths.backends) if paths else ((), ())
    gateway = (annotations.gateway(node) if node else None) or annotations.Gateway()
    own_subnets = annotations.masquerade_subnets(node)[:MAX_SOUGHT_ADDRESSES] if node else ()
    return Wanted(
        bridges,
        uplinks=tuple(sorted(uplinks)[:MAX_UPLINKS]),
        toward_vip=tuple(sorted({probe.interface for probe in vips if probe.interface} - set(bridges))),
        encap_ips=_addresses(switch.encap_ips if switch else annotations.encap_ips(node) if node else ()),
        vips=_hosts(vips),
        masquerade_subnets=tuple(dict.fromkeys((*own_subnets, *topology.USUAL_MASQUERADE_SUBNETS))),
        gateway_ips=_addresses(text.partition("/")[0] for text in gateway.ip_addresses or ()),
        gateway_mac=gateway.mac_address.lower(),
        local_endpoints=_hosts(probe for probe in backends if probe.interface == "lo"),
        tunnel_device=topology.tunnel_device_name(switch),
    )


def _hosts(probes: Iterable[Probe]) -> tuple[Address, ...]:
    return _addresses(host_of(probe.target) for probe in probes)


def _addresses(texts: Iterable[str]) -> tuple[Address, ...]:
    return tuple(filter(None, map(literal_address, texts)))[:MAX_SOUGHT_ADDRESSES]


class Reading(ABC):
    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._links: dict[str, Link] = {}
        self.crowded: set[str] = set()
        masquerade = (net[host] for net in wanted.masquerade_subnets for host in (1, 4) if host < net.num_addresses)
        self.sought = {*wanted.held, *wanted.vips, *masquerade}

    @abstractmethod
    def link_named(self, name: str) -> Link | None: ...

    @abstractmethod
    def link_holding(self, ip: Address) -> Link | None: ...

    @abstractmethod
    def routes_through(self, name: str) -> Iterator[Route]: ...

    @abstractmethod
    def router_neighbours(self, port: Link) -> Iterator[Neighbour]: ...

    def kernel(self) -> Kernel:
        wanted, links = self._wanted, self._links
        for name in wanted.names:
            if link := self.link_named(name):
                links[name] = link
        port = links.get(MANAGEMENT_PORT)
        self.sought.update(ip.ip for ip in (topology.own_addresses(port) if port else ()))
        bridge = next((links[name] for name in wanted.bridges if name in links), None)
        gateway = self._gateway_interface(bridge)
        routed = {MANAGEMENT_PORT, *wanted.toward_vip, *(link.name for link in (bridge, gateway) if link)}
        routes = tuple(route for name in links if name in routed for route in self.routes_through(name))
        tunnel_device = links.get(wanted.tunnel_device or "")
        return Kernel(
            management_port=port,
            gateway_bridge=bridge,
            uplinks=tuple(links[name] for name in wanted.uplinks if name in links),
            routes=routes,
            router_neighbours=tuple(self.router_neighbours(port)) if port else (),
            links_sought=tuple(dict.fromkeys((*wanted.names, *([gateway.name] if gateway else ())))),
            tunnel_ends=tuple(map(self._tunnel_end, wanted.encap_ips)),
            gateway_interface=gateway,
            crowded_links=tuple(sorted(self.crowded)),
            tunnel_device=tunnel_device,
            has_datapath=bool(wanted.tunnel_device and (tunnel_device or self.link_named(_DATAPATH))),
            api_on_loopback=tuple(str(ip) for ip in wanted.local_endpoints if self._is_on_loopback(ip)),
        )

    def _gateway_interface(self, bridge: Link | None) -> Link | None:
        """The holder of the masquerade address; where that is lost, of the address and MAC that the Node records."""
        wanted = self._wanted
        if bridge and (bridge.mac == wanted.gateway_mac or any(holds(bridge, ip) for ip in wanted.masquerade_ips)):
            return None
        for ip in (*wanted.masquerade_ips, *wanted.gateway_ips):
            link = self._holder(ip)
            is_apart = link and link.name not in (MANAGEMENT_PORT, "lo", *wanted.bridges, *wanted.uplinks)
            if link and is_apart and (ip in wanted.masquerade_ips or link.mac == wanted.gateway_mac):
                return link
        return None

    def _is_on_loopback(self, ip: Address) -> bool:
        """The route to any of the node's addresses is by `lo`, so only the holder tells a proxy from a server."""
        link = None if ip.is_loopback else self._holder(ip)
        return link is not None and link.name == "lo"

    def _tunnel_end(self, ip: Address) -> TunnelEnd:
        link = self._holder(ip)
        return TunnelEnd(str(ip), link.name, link.mtu) if link else TunnelEnd(str(ip))

    def _holder(self, ip: Address) -> Link | None:
        link = next((link for link in self._links.values() if holds(link, ip)), None) or self.link_holding(ip)
        if link:
            self._links[link.name] = link
        return link


def holds(link: Link, ip: Address) -> bool:
    return any(text.startswith(f"{ip}/") for text in link.addresses)
