"""Which of a link's routes and addresses are worth parsing, told from their bytes.

pyroute2 holds a whole dump, at 3 KiB for each message. So each rank of message has a quota of its own, and a crowd of
ordinary ones can neither fill the agent's memory nor hide those that a check looks for.
"""

import struct
from collections import Counter
from collections.abc import Iterable
from ipaddress import ip_address

from nodeagent.model.addresses import Address
from nodeagent.model.facts import MAIN_TABLE, SERVICE_TABLE

QUOTA = 200  # of each rank, in one dump

NEW_ADDRESS, NEW_ROUTE = 20, 24
_ROUTE = struct.Struct("=17xB2xBB6x")  # the prefix length, the table and the protocol
_ADDRESS = struct.Struct("=17xBB5x")  # the prefix length and the flags
_ATTRIBUTE = struct.Struct("=HH")
_RTA_DST, _RTA_GATEWAY, _RTA_METRICS, IFA_ADDRESS = 1, 5, 8, 1
_IFA_F_SECONDARY = 0x1
# From the kernel, by hand, from a router advertisement and from DHCP. A routing daemon's are not ovnkube's.
_OWN_PROTOCOLS = {0, 1, 2, 3, 4, 9, 16}


class Sieve:
    """For one dump."""

    def __init__(self, addresses: Iterable[Address]) -> None:
        """A route that leads to one of these, or by one, has the first rank. So has the address itself."""
        self._sought = {ip.packed for ip in addresses}
        self._seen = Counter[str]()

    @property
    def left_out(self) -> int:
        return sum(max(count - QUOTA, 0) for count in self._seen.values())

    def keeps(self, kind: int, message: bytes) -> bool:
        if kind not in (NEW_ADDRESS, NEW_ROUTE):
            return True
        rank = self._rank_of_route(message) if kind == NEW_ROUTE else self._rank_of_address(message)
        if rank is None:
            return False
        self._seen[rank] += 1
        return self._seen[rank] <= QUOTA

    def _rank_of_route(self, message: bytes) -> str | None:
        prefix_length, table, protocol = _ROUTE.unpack_from(message)
        if table not in (MAIN_TABLE, SERVICE_TABLE):
            return None
        if not prefix_length:
            return "default route"
        if protocol not in _OWN_PROTOCOLS:
            return None
        attributes = attributes_of(message, _ROUTE.size)
        destination = attributes[_RTA_DST]
        host_bits = 8 * len(destination) - prefix_length
        prefix = int.from_bytes(destination) >> host_bits
        if any(len(ip) == len(destination) and int.from_bytes(ip) >> host_bits == prefix for ip in self._sought):
            return "route to a sought address"
        if attributes.get(_RTA_GATEWAY) in self._sought or table == SERVICE_TABLE:
            return "route by a sought address"
        return "route with an MTU" if _RTA_METRICS in attributes else "other route"

    def _rank_of_address(self, message: bytes) -> str:
        prefix_length, flags = _ADDRESS.unpack_from(message)
        packed = attributes_of(message, _ADDRESS.size)[IFA_ADDRESS]
        if packed in self._sought:
            return "sought address"
        is_extra = flags & _IFA_F_SECONDARY or prefix_length == ip_address(packed).max_prefixlen
        return "extra address" if is_extra else "other address"


def attributes_of(message: bytes, offset: int) -> dict[int, bytes]:
    found = {}
    while offset < len(message):
        length, kind = _ATTRIBUTE.unpack_from(message, offset)
        found[kind] = message[offset + _ATTRIBUTE.size : offset + length]
        offset += (length + 3) & ~3
    return found
