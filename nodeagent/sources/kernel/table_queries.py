"""`TableReading` by netlink. It blocks as the reads of `queries.py` do, so it belongs in a thread."""

import errno
import socket
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from msgspec.structs import replace
from pyroute2.netlink.exceptions import NetlinkError

from nodeagent.model.addresses import Address, address
from nodeagent.model.facts import HostNetworks, NetworkPort, Route, Rule
from nodeagent.model.facts.user_networks import EGRESS_RULE_PRIORITY
from nodeagent.sources.kernel.proc_net import link_names
from nodeagent.sources.kernel.queries import (
    IFA_F_DADFAILED,
    RTN_UNICAST,
    NetlinkReading,
    destination_of,
    dump,
    open_netlink,
)
from nodeagent.sources.kernel.reading import Wanted
from nodeagent.sources.kernel.sieve import IFA_ADDRESS, NEW_ADDRESS, NEW_ROUTE, QUOTA, attributes_of
from nodeagent.sources.kernel.tables import MAX_PORTS, Sought, TableReading

_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
_VERSIONS = {family: version for version, family in _FAMILIES.items()}
_NEW_RULE = 32
_ROUTE = struct.Struct("=16xBB3xB6x")  # the family, the prefix length and the protocol. A rule's header is as long
_ADDRESS_HEADER = 24
_FRA_PRIORITY, _FRA_TABLE = 6, 15
_ROUTING_DAEMONS = {11, 12, *range(186, 199)}  # zebra, BIRD, and the protocols that FRR names
_MAX_RULES = 8 * MAX_PORTS


def read_host_networks(sought: Sought) -> tuple[HostNetworks, set[int]]:
    """The fact, and the indexes of the links that it is about. Raises OSError."""
    with ExitStack() as stack:
        reading = _Reading(stack)
        return reading.host_networks(sought), reading.indexes


class _Reading(TableReading):
    def __init__(self, stack: ExitStack) -> None:
        self.indexes: set[int] = set()
        self._stack = stack

    @cached_property
    def _netlink(self) -> Any:
        """Opened only where there is something to ask."""
        return self._stack.enter_context(open_netlink())

    @cached_property
    def _links(self) -> NetlinkReading:
        return NetlinkReading(self._netlink, Wanted((), (), ()))

    def link_names(self) -> Iterator[str]:
        return link_names()

    def with_links(self, port: NetworkPort) -> NetworkPort:
        link, message = self._links.link_named(port.name), self._link(ifname=port.name)
        master = self._link(index=message.get("master")) if message and message.get("master") else None
        if master is None or master.get(("linkinfo", "kind")) != "vrf":
            return replace(port, link=link)
        vrf = self._links.link_named(master.get("ifname"))
        return replace(port, link=link, vrf=vrf, table=master.get(("linkinfo", "data", "vrf_table")))

    def _link(self, **which: object) -> Any:
        try:
            [message] = self._netlink.link("get", **which)
        except NetlinkError as error:
            if error.code != errno.ENODEV:
                raise
            return None
        self.indexes.add(message["index"])
        return message

    def rules(self) -> list[Rule]:
        """The kernel cannot filter these, and each pod of an EgressIP on a second NIC has one."""
        seen = Counter[object]()

        def keeps(message: bytes) -> bool:
            found = attributes_of(message, _ROUTE.size)
            if found.get(_FRA_PRIORITY) != struct.pack("=I", EGRESS_RULE_PRIORITY):
                return _is_within(seen, None, _MAX_RULES)
            return _is_within(seen, (message[16], found.get(_FRA_TABLE)), 1) and len(seen) <= _MAX_RULES

        dumps = (self._dump(self._netlink.rule, _NEW_RULE, keeps, family=family) for family in _FAMILIES.values())
        rules = [
            Rule(
                _VERSIONS[each["family"]],
                each.get("FRA_PRIORITY") or 0,
                each.get("FRA_TABLE"),
                each.get("FRA_FWMARK"),
                each.get("FRA_DST"),
                each.get("FRA_IIFNAME"),
            )
            for messages in dumps
            for each in messages
            if each.get("FRA_TABLE") and each["family"] in _VERSIONS
        ]
        if seen[None] > _MAX_RULES:
            raise OSError(errno.E2BIG, f"the host has over {_MAX_RULES} ip rules")
        return rules

    def routes_in(self, table: int) -> list[Route]:
        seen = Counter[object]()

        def keeps(message: bytes) -> bool:
            _, length, protocol = _ROUTE.unpack_from(message)
            return (not length or protocol not in _ROUTING_DAEMONS) and _is_within(seen, None, QUOTA)

        routes = [route for version in _FAMILIES for route in self._routes(table, version, keeps)]
        if seen[None] > QUOTA:
            raise OSError(errno.E2BIG, f"table {table} has over {QUOTA} routes")
        return routes

    def has_default_route(self, table: int, family: int) -> bool:
        return bool(self._routes(table, family, lambda message: not _ROUTE.unpack_from(message)[1]))

    def _routes(self, table: int, version: int, keeps: Callable[[bytes], bool]) -> list[Route]:
        selection = {"family": _FAMILIES[version], "table": table, "type": RTN_UNICAST}
        try:
            messages = self._dump(self._netlink.route, NEW_ROUTE, keeps, **selection)
        except NetlinkError as error:
            if error.code != errno.ENOENT:  # a table exists from its first route
                raise
            return []
        return [
            Route(destination, _name_of(each.get("oif")), each.get("gateway"), table)
            for each in messages
            if (destination := destination_of(each, _FAMILIES[version]))
        ]

    def usable(self, addresses: tuple[Address, ...]) -> dict[Address, bool]:
        """Each pod's link has an IPv6 address, so those are listed only if the route to one is not local."""
        found = dict.fromkeys((ip for ip in addresses if self._is_routed_here(ip)), True)
        others = {ip.packed: ip.version for ip in addresses if ip not in found}

        def keeps(message: bytes) -> bool:
            return attributes_of(message, _ADDRESS_HEADER).get(IFA_ADDRESS) in others

        for version in sorted(set(others.values())):
            for entry in self._dump(self._netlink.addr, NEW_ADDRESS, keeps, family=_FAMILIES[version]):
                found[address(entry.get("address"))] = not entry["flags"] & IFA_F_DADFAILED
        return found

    def _is_routed_here(self, ip: Address) -> bool:
        return ip.version == 6 and self._links.local_route(ip) is not None

    def _dump(self, request: Any, kind: int, keeps: Callable[[bytes], bool], **selection: int) -> list[Any]:
        return dump(self._netlink, request, lambda found, message: found != kind or keeps(message), **selection)


def _is_within(seen: Counter[object], kind: object, quota: int) -> bool:
    seen[kind] += 1
    return seen[kind] <= quota


def _name_of(index: int | None) -> str:
    """Empty for a route with several next hops, and for a link that has just gone."""
    try:
        return socket.if_indextoname(index) if index else ""
    except OSError:
        return ""
