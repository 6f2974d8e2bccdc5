"""Netlink reads whose cost does not grow with the number of pods.

They block while another program holds the kernel's routing lock, so they belong in a thread.
"""

import errno
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyroute2.iproute.linux import IPRoute
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.rtnl.marshal import MarshalRtnl

from nodeagent.model.addresses import Address, address, interface_address, router_of
from nodeagent.model.facts import Kernel, Link, Neighbour, Route
from nodeagent.own_troubles import lacks_descriptors
from nodeagent.sources.kernel.reading import Reading, Wanted
from nodeagent.sources.kernel.sieve import Sieve

_ANYWHERE = {socket.AF_INET: "0.0.0.0", socket.AF_INET6: "::"}
_IFF_UP, _IFF_LOWER_UP = 0x1, 0x10000
IFA_F_DADFAILED = 0x8
RTN_UNICAST, _RTN_LOCAL = 1, 2
_RTM_F_FIB_MATCH = 0x2000  # the route as it stands in its table, which for a local address names the link
# No route; or one of the types unreachable, prohibit and blackhole.
_NO_WAY = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EACCES, errno.EINVAL, errno.EOPNOTSUPP)
_MAX_LINK_NAME = 15


# Takes a message's type and its bytes.
Keeps = Callable[[int, bytes], bool]


class _Skimmer(MarshalRtnl):  # type: ignore[misc]
    """Leaves unparsed what is not to be kept."""

    keeps: Keeps | None = None

    def parse_one_message(self, kind: int, flags: int, sequence: int, data: bytes, offset: int, length: int) -> Any:
        # A copy, as a message lives until the collector finds it, and would keep its whole datagram.
        own_bytes = bytes(data[offset : offset + length])
        is_kept = self.keeps is None or self.keeps(kind, own_bytes)
        if offset and not is_kept:  # pyroute2 takes a datagram with no message in it for the end
            return None
        message = super().parse_one_message(kind, flags, sequence, own_bytes, 0, length)
        message["is_kept"] = is_kept
        return message


@contextmanager
def open_netlink() -> Iterator[Any]:
    if lacks_descriptors():  # pyroute2 opens four, and cannot clean up after getting only some
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    try:
        # The kernel filters a dump only with both `strict_check` here and `dump_filter=None` in the request.
        with IPRoute(strict_check=True, groups=0, nlm_generator=True) as netlink:
            netlink.set_marshal(_Skimmer())
            yield netlink
    except NetlinkError as error:
        raise OSError(error.code, os.strerror(error.code)) from None


def dump(netlink: Any, request: Any, keeps: Keeps, **selection: int) -> list[Any]:
    netlink.marshal.keeps = keeps
    try:
        return [message for message in request("dump", dump_filter=None, **selection) if message["is_kept"]]
    finally:
        netlink.marshal.keeps = None


def destination_of(route: Any, family: socket.AddressFamily) -> str | None:
    """None for a link-local one, and for another family's: a kernel that lacks one answers with all that it has."""
    if route["family"] != family:
        return None
    destination = f"{route.get('dst') or _ANYWHERE[family]}/{route['dst_len']}"
    return None if destination.startswith("fe80:") else destination


def read_kernel(wanted: Wanted) -> tuple[Kernel, set[int]]:
    """The facts, and the indexes of the links that they are about. Raises OSError."""
    with open_netlink() as netlink:
        reading = NetlinkReading(netlink, wanted)
        return reading.kernel(), set(reading.indexes.values())


def neighbour_macs(link: str, addresses: list[str]) -> dict[str, str]:
    """Of those that the kernel has one for. Raises OSError."""
    macs, index = {}, socket.if_nametoindex(link)
    with open_netlink() as netlink:
        for each in addresses:
            macs[each] = (_neighbour(netlink, each, index) or Neighbour(each, None)).mac
    return {each: mac for each, mac in macs.items() if mac}


def interface_toward(destination: str) -> str:
    """Raises OSError if the kernel has no route."""
    with open_netlink() as netlink:
        [route] = netlink.route("get", dst=destination, dst_len=address(destination).max_prefixlen)
        return socket.if_indextoname(route.get("oif"))


class NetlinkReading(Reading):
    def __init__(self, netlink: Any, wanted: Wanted) -> None:
        super().__init__(wanted)
        self.indexes: dict[str, int] = {}
        self._netlink = netlink

    def link_named(self, name: str) -> Link | None:
        return self._find(ifname=name) if len(name.encode()) <= _MAX_LINK_NAME else None  # OVS takes longer ones

    def router_neighbours(self, port: Link) -> Iterator[Neighbour]:
        return _router_neighbours(self._netlink, port, self.indexes[port.name])

    def link_holding(self, ip: Address) -> Link | None:
        route = self.local_route(ip)
        return self._find(index=route.get("oif")) if route else None

    def local_route(self, ip: Address) -> Any:
        """None unless a link outside any VRF has the address."""
        try:
            [route] = self._netlink.route("get", dst=str(ip), dst_len=ip.max_prefixlen, flags=_RTM_F_FIB_MATCH)
        except NetlinkError as error:
            if error.code not in _NO_WAY:
                raise
            return None
        return route if route["type"] == _RTN_LOCAL else None

    def _find(self, **which: object) -> Link | None:
        try:
            [message] = self._netlink.link("get", **which)
            name, index = message.get("ifname"), message["index"]
            entries = self._dump(name, self._netlink.addr, family=socket.AF_UNSPEC, index=index)
        except NetlinkError as error:
            if error.code != errno.ENODEV:
                raise
            return None
        listed = {
            f"{entry.get('local') or entry.get('address')}/{entry['prefixlen']}": entry["flags"] & IFA_F_DADFAILED
            for entry in entries
            if entry["family"] in _ANYWHERE and not entry.get("address").startswith("fe80:")
        }
        self.indexes[name] = index
        return Link(
            name=name,
            up=bool(message["flags"] & _IFF_UP),
            carrier=bool(message["flags"] & _IFF_LOWER_UP),
            mac=message.get("address") or "",
            mtu=message.get("mtu"),
            addresses=tuple(text for text, has_failed in listed.items() if not has_failed),
            dad_failed=tuple(text for text, has_failed in listed.items() if has_failed),
        )

    def routes_through(self, name: str) -> Iterator[Route]:
        for family in _ANYWHERE:
            routes = self._dump(name, self._netlink.route, family=family, oif=self.indexes[name], type=RTN_UNICAST)
            for message in routes:
                if destination := destination_of(message, family):
                    metrics = message.get("metrics")
                    mtu = metrics.get("mtu") if metrics else None
                    yield Route(destination, name, message.get("gateway"), message.get("table"), mtu)

    def _dump(self, name: str, request: Any, **selection: int) -> list[Any]:
        sieve = Sieve(self.sought)
        kept = dump(self._netlink, request, sieve.keeps, **selection)
        if sieve.left_out:
            self.crowded.add(name)
        return kept


def _router_neighbours(netlink: Any, port: Link, index: int) -> Iterator[Neighbour]:
    for subnet in dict.fromkeys(interface_address(text).network for text in port.addresses):
        if subnet.num_addresses >= 4 and (router := _neighbour(netlink, str(router_of(subnet)), index)):
            yield router


def _neighbour(netlink: Any, ip: str, index: int) -> Neighbour | None:
    try:
        [entry] = netlink.neigh("get", dst=ip, ifindex=index)
    except NetlinkError as error:
        if error.code != errno.ENOENT:
            raise
        return None
    return Neighbour(ip, entry.get("lladdr"))
