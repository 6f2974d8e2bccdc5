"""Netlink reads whose cost does not grow with the number of pods.

They block while another program holds the kernel's routing lock, so they belong in a thread.
"""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pyroute2.iproute.linux import IPRoute
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.rtnl.marshal import MarshalRtnl

from nodeagent.model import topology
from nodeagent.model.addresses import Address, Network, address, interface_address, router_of
from nodeagent.model.facts import MANAGEMENT_PORT, Kernel, Link, Neighbour, Route, TunnelEnd
from nodeagent.sources.kernel.sieve import Sieve

_FAMILIES = {socket.AF_INET: "0.0.0.0", socket.AF_INET6: "::"}
_IFF_UP, _IFF_LOWER_UP = 0x1, 0x10000
_RTN_UNICAST, _RTN_LOCAL = 1, 2
_RTM_F_FIB_MATCH = 0x2000  # the route as it stands in its table, which for a local address names the link
# No route; or one of the types unreachable, prohibit and blackhole.
_NO_WAY = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EACCES, errno.EINVAL, errno.EOPNOTSUPP)
_MAX_LINK_NAME = 15


class Wanted(NamedTuple):
    bridges: tuple[str, ...]  # the first that exists is the gateway bridge
    uplinks: tuple[str, ...]
    toward_vip: tuple[str, ...]
    encap_ips: tuple[Address, ...] = ()
    vips: tuple[Address, ...] = ()
    masquerade_subnets: tuple[Network, ...] = topology.USUAL_MASQUERADE_SUBNETS
    gateway_ips: tuple[Address, ...] = ()  # these two as the Node records them
    gateway_mac: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((MANAGEMENT_PORT, *self.bridges, *self.uplinks, *self.toward_vip)))

    @property
    def masquerade_ips(self) -> tuple[Address, ...]:
        return tuple(subnet[2] for subnet in self.masquerade_subnets)

    @property
    def held(self) -> tuple[Address, ...]:
        """The addresses for which it matters which link has them."""
        return (*self.encap_ips, *self.gateway_ips, *self.masquerade_ips)


class _Skimmer(MarshalRtnl):  # type: ignore[misc]
    """Leaves unparsed what the sieve would throw away."""

    sieve: Sieve | None = None

    def parse_one_message(self, kind: int, flags: int, sequence: int, data: bytes, offset: int, length: int) -> Any:
        # A copy, as a message lives until the collector finds it, and would keep its whole datagram.
        own_bytes = bytes(data[offset : offset + length])
        is_kept = self.sieve is None or self.sieve.keeps(kind, own_bytes)
        if offset and not is_kept:  # pyroute2 takes a datagram with no message in it for the end
            return None
        message = super().parse_one_message(kind, flags, sequence, own_bytes, 0, length)
        message["is_kept"] = is_kept
        return message


@contextmanager
def _netlink() -> Iterator[Any]:
    try:
        # The kernel filters a dump only with both `strict_check` here and `dump_filter=None` in the request.
        with IPRoute(strict_check=True, groups=0, nlm_generator=True) as netlink:
            netlink.set_marshal(_Skimmer())
            yield netlink
    except NetlinkError as error:
        raise OSError(error.code, os.strerror(error.code)) from None


def read_kernel(wanted: Wanted) -> tuple[Kernel, set[int]]:
    """The facts, and the indexes of the links that they are about. Raises OSError."""
    with _netlink() as netlink:
        reading = _Reading(netlink, wanted)
        return reading.kernel(), set(reading.indexes.values())


def interface_toward(destination: str) -> str:
    """Raises OSError if the kernel has no route."""
    with _netlink() as netlink:
        [route] = netlink.route("get", dst=destination, dst_len=address(destination).max_prefixlen)
        return socket.if_indextoname(route.get("oif"))


class _Reading:
    def __init__(self, netlink: Any, wanted: Wanted) -> None:
        self.indexes: dict[str, int] = {}
        self._netlink = netlink
        self._wanted = wanted
        self._links: dict[str, Link] = {}
        self._crowded: set[str] = set()
        masquerade = (net[host] for net in wanted.masquerade_subnets for host in (1, 4) if host < net.num_addresses)
        self._sought = {*wanted.held, *wanted.vips, *masquerade}

    def kernel(self) -> Kernel:
        wanted, links = self._wanted, self._links
        for name in wanted.names:
            if len(name.encode()) <= _MAX_LINK_NAME:  # OVS takes longer ones
                self._find(ifname=name)
        port = links.get(MANAGEMENT_PORT)
        self._sought.update(ip.ip for ip in (topology.own_addresses(port) if port else ()))
        bridge = next((links[name] for name in wanted.bridges if name in links), None)
        gateway = self._gateway_interface(bridge)
        routed = {MANAGEMENT_PORT, *wanted.toward_vip, *(link.name for link in (bridge, gateway) if link)}
        routes = tuple(route for name in links if name in routed for route in self._routes(name))
        return Kernel(
            management_port=port,
            gateway_bridge=bridge,
            uplinks=tuple(links[name] for name in wanted.uplinks if name in links),
            routes=routes,
            router_neighbours=tuple(_router_neighbours(self._netlink, port, self.indexes[port.name])) if port else (),
            links_sought=tuple(dict.fromkeys((*wanted.names, *([gateway.name] if gateway else ())))),
            tunnel_ends=tuple(map(self._tunnel_end, wanted.encap_ips)),
            gateway_interface=gateway,
            crowded_links=tuple(sorted(self._crowded)),
        )

    def _gateway_interface(self, bridge: Link | None) -> Link | None:
        """The holder of the masquerade address; where that is lost, of the address and MAC that the Node records."""
        wanted = self._wanted
        if bridge and (bridge.mac == wanted.gateway_mac or any(_holds(bridge, ip) for ip in wanted.masquerade_ips)):
            return None
        for ip in (*wanted.masquerade_ips, *wanted.gateway_ips):
            link = self._holder(ip)
            is_apart = link and link.name not in (MANAGEMENT_PORT, "lo", *wanted.bridges, *wanted.uplinks)
            if link and is_apart and (ip in wanted.masquerade_ips or link.mac == wanted.gateway_mac):
                return link
        return None

    def _tunnel_end(self, ip: Address) -> TunnelEnd:
        link = self._holder(ip)
        return TunnelEnd(str(ip), link.name, link.mtu) if link else TunnelEnd(str(ip))

    def _holder(self, ip: Address) -> Link | None:
        if known := next((link for link in self._links.values() if _holds(link, ip)), None):
            return known
        try:
            [route] = self._netlink.route("get", dst=str(ip), dst_len=ip.max_prefixlen, flags=_RTM_F_FIB_MATCH)
        except NetlinkError as error:
            if error.code not in _NO_WAY:
                raise
            return None
        return self._find(index=route.get("oif")) if route["type"] == _RTN_LOCAL else None

    def _find(self, **which: object) -> Link | None:
        try:
            [message] = self._netlink.link("get", **which)
            name, index = message.get("ifname"), message["index"]
            entries = self._dump(name, self._netlink.addr, family=socket.AF_UNSPEC, index=index)
        except NetlinkError as error:
            if error.code != errno.ENODEV:
                raise
            return None
        addresses = (
            f"{entry.get('local') or entry.get('address')}/{entry['prefixlen']}"
            for entry in entries
            if entry["family"] in _FAMILIES
        )
        self.indexes[name] = index
        link = self._links[name] = Link(
            name=name,
            up=bool(message["flags"] & _IFF_UP),
            carrier=bool(message["flags"] & _IFF_LOWER_UP),
            mac=message.get("address") or "",
            mtu=message.get("mtu"),
            addresses=tuple(text for text in addresses if not text.startswith("fe80:")),
        )
        return link

    def _routes(self, name: str) -> Iterator[Route]:
        for family, anywhere in _FAMILIES.items():
            dump = self._dump(name, self._netlink.route, family=family, oif=self.indexes[name], type=_RTN_UNICAST)
            for message in dump:
                destination = f"{message.get('dst') or anywhere}/{message['dst_len']}"
                if not destination.startswith("fe80:"):
                    metrics = message.get("metrics")
                    mtu = metrics.get("mtu") if metrics else None
                    yield Route(destination, name, message.get("gateway"), message.get("table"), mtu)

    def _dump(self, name: str, request: Any, **selection: int) -> list[Any]:
        sieve = self._netlink.marshal.sieve = Sieve(self._sought)
        try:
            kept = [message for message in request("dump", dump_filter=None, **selection) if message["is_kept"]]
        finally:
            self._netlink.marshal.sieve = None
        if sieve.left_out:
            self._crowded.add(name)
        return kept


def _holds(link: Link, ip: Address) -> bool:
    return any(text.startswith(f"{ip}/") for text in link.addresses)


def _router_neighbours(netlink: Any, port: Link, index: int) -> Iterator[Neighbour]:
    for subnet in dict.fromkeys(interface_address(text).network for text in port.addresses):
        if subnet.num_addresses < 4:
            continue
        router = str(router_of(subnet))
        try:
            [entry] = netlink.neigh("get", dst=router, ifindex=index)
        except NetlinkError as error:
            if error.code != errno.ENOENT:
                raise
        else:
            yield Neighbour(router, entry.get("lladdr"))
