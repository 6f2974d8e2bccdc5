"""Netlink reads whose cost does not grow with the number of pods.

They block while another program holds the kernel's routing lock, so they belong in a thread.
"""

import errno
import ipaddress
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from pyroute2.iproute.linux import IPRoute
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.rtnl import RTM_NEWROUTE
from pyroute2.netlink.rtnl.marshal import MarshalRtnl

from nodeagent.model.addresses import interface_address, router_of
from nodeagent.model.facts import MAIN_TABLE, MANAGEMENT_PORT, SERVICE_TABLE, Kernel, Link, Neighbour, Route

MAX_ROUTES = 2000  # through one link
MAX_ADDRESSES = 2000

_FAMILIES = {socket.AF_INET: "0.0.0.0", socket.AF_INET6: "::"}
_IFF_UP, _IFF_LOWER_UP = 0x1, 0x10000
_RTN_UNICAST = 1
# From the kernel, by hand, from a router advertisement and from DHCP. A routing daemon's are not ovnkube's.
_OWN_PROTOCOLS = {0, 1, 2, 3, 4, 9, 16}
_ROUTE_HEADER = struct.Struct("=20xBB")  # the table and the protocol


class Wanted(NamedTuple):
    bridges: tuple[str, ...]  # the first that exists is the gateway bridge
    uplinks: tuple[str, ...]
    toward_vip: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((MANAGEMENT_PORT, *self.bridges, *self.uplinks, *self.toward_vip)))


def _is_own(table: int, protocol: int) -> bool:
    return table in (MAIN_TABLE, SERVICE_TABLE) and protocol in _OWN_PROTOCOLS


class _Skimmer(MarshalRtnl):  # type: ignore[misc]
    """Leaves unparsed the routes that would be thrown away: pyroute2 holds a whole dump, at 3 KiB for each route."""

    _kept = 0

    def parse_one_message(self, kind: int, flags: int, sequence: int, data: bytes, offset: int, length: int) -> Any:
        if kind != RTM_NEWROUTE:
            self._kept = 0  # the dump has ended
        elif _is_own(*_ROUTE_HEADER.unpack_from(data, offset)) and self._kept <= MAX_ROUTES:
            self._kept += 1
        elif offset:  # pyroute2 takes a datagram with no message in it for the end
            return None
        # A message lives until the collector finds it, and would keep its whole datagram.
        return super().parse_one_message(kind, flags, sequence, data[offset : offset + length], 0, length)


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
        found = {name: message for name in wanted.names if (message := _find_link(netlink, name))}
        links = {name: _link(netlink, name, message) for name, message in found.items()}
        bridge = next((name for name in wanted.bridges if name in links), None)
        routed = [name for name in found if name in (MANAGEMENT_PORT, bridge, *wanted.toward_vip)]
        port = links.get(MANAGEMENT_PORT)
        kernel = Kernel(
            management_port=port,
            gateway_bridge=links[bridge] if bridge else None,
            uplinks=tuple(links[name] for name in wanted.uplinks if name in links),
            routes=tuple(route for name in routed for route in _routes(netlink, name, found[name]["index"])),
            router_neighbours=tuple(_router_neighbours(netlink, port, found[port.name]["index"])) if port else (),
            links_sought=wanted.names,
        )
    return kernel, {message["index"] for message in found.values()}


def interface_toward(address: str) -> str:
    """Raises OSError if the kernel has no route."""
    with _netlink() as netlink:
        bits = ipaddress.ip_address(address).max_prefixlen
        [route] = netlink.route("get", dst=address, dst_len=bits)
        return socket.if_indextoname(route.get("oif"))


def _find_link(netlink: Any, name: str) -> Any:
    try:
        [message] = netlink.link("get", index=socket.if_nametoindex(name))
    except (OSError, ValueError):
        return None
    return message


def _link(netlink: Any, name: str, message: Any) -> Link:
    dump = netlink.addr("dump", family=socket.AF_UNSPEC, index=message["index"], dump_filter=None)
    addresses = [
        f"{entry.get('local') or entry.get('address')}/{entry['prefixlen']}"
        for entry in _bounded(dump, MAX_ADDRESSES, f"addresses on {name}")
        if entry["family"] in _FAMILIES
    ]
    return Link(
        name=name,
        up=bool(message["flags"] & _IFF_UP),
        carrier=bool(message["flags"] & _IFF_LOWER_UP),
        mac=message.get("address") or "",
        mtu=message.get("mtu"),
        addresses=tuple(address for address in addresses if not address.startswith("fe80:")),
    )


def _routes(netlink: Any, name: str, index: int) -> Iterator[Route]:
    for family, anywhere in _FAMILIES.items():
        dump = netlink.route("dump", family=family, oif=index, type=_RTN_UNICAST, dump_filter=None)
        own = (m for m in dump if _is_own(m.get("table"), m["proto"]))
        for message in _bounded(own, MAX_ROUTES, f"routes through {name}"):
            destination = f"{message.get('dst') or anywhere}/{message['dst_len']}"
            if not destination.startswith("fe80:"):
                metrics = message.get("metrics")
                mtu = metrics.get("mtu") if metrics else None
                yield Route(destination, name, message.get("gateway"), message.get("table"), mtu)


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


def _bounded(messages: Iterator[Any], limit: int, what: str) -> Iterator[Any]:
    remaining = iter(messages)
    yield from islice(remaining, limit)
    if next(remaining, None) is not None:
        raise OSError(errno.EOVERFLOW, f"there are over {limit} {what}")
