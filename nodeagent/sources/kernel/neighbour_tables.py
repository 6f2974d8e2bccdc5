"""How often the neighbour tables have overflowed. Netlink tells that to any network namespace, unlike /proc."""

import socket
import struct

from nodeagent.sources.kernel.sieve import attributes_of

_FIELDS = {socket.AF_INET: "ipv4_neighbours", socket.AF_INET6: "ipv6_neighbours"}
_NEW_TABLE, _GET_TABLE, _DUMP, _NDTA_STATS = 64, 66, 0x301, 7
_MESSAGE = struct.Struct("=IHH8xB3x")  # length, type, flags and family
_TABLE_FULLS = struct.Struct("=80xQ")


def overflow_totals() -> dict[str, int]:
    """By the fields of `Drops`. It blocks while another program holds the kernel's routing lock.

    A table's own message comes first. pyroute2 would go on to parse one for each link, and so for each pod.
    """
    totals = {}
    for family, field in _FIELDS.items():
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as netlink:
            netlink.send(_MESSAGE.pack(_MESSAGE.size, _GET_TABLE, _DUMP, family))
            answer = netlink.recv(4096)
        length, kind, _, _ = _MESSAGE.unpack_from(answer)
        if kind == _NEW_TABLE:  # a kernel with IPv6 turned off has no such table
            (totals[field],) = _TABLE_FULLS.unpack_from(attributes_of(answer[:length], _MESSAGE.size)[_NDTA_STATS])
    return totals
