"""A packet as it enters a bridge, in the flow syntax of ovs-fields(7)."""

from typing import NamedTuple

from nodeagent.model.addresses import Address
from nodeagent.model.topology import TRACE_TTL
from nodeagent.trace.request import Protocol

LOCAL_PORT = 65534
SOURCE_PORT = 45001

# OVS deals a group's buckets out in turn over the low bits of `dp_hash`, and takes 0 for no hash at all.
_NONZERO_HASH = 1 << 16
_NUMBERS = {"tcp": 6, "udp": 17, "icmp": 1, "icmp6": 58}
_ECHO_REQUEST = {4: 8, 6: 128}


class Headers(NamedTuple):
    source: Address
    destination: Address
    source_port: int
    port: int


class Packet(NamedTuple):
    """Numbers and addresses only, so that no text can become a field or an option of the command."""

    bridge: str
    in_port: int
    source_mac: bytes
    destination_mac: bytes
    protocol: Protocol
    headers: Headers
    ttl: int = TRACE_TTL
    metadata: tuple[tuple[str, int], ...] = ()  # a tunnel's, or a recirculation's
    tracked_as: Headers | None = None  # the connection's first packet, where NAT has changed this one since
    choice: int = 0  # which of a group's buckets takes it

    def flow(self) -> str:
        """Without `dp_hash` and the conntrack fields, a healthy load balancer seems to drop."""
        now, first = self.headers, self.tracked_as or self.headers
        version = now.source.version
        protocol = self.protocol + "6" * (version == 6)
        ip = "nw" if version == 4 else "ipv6"
        fields: dict[str, object] = {
            "in_port": "LOCAL" if self.in_port == LOCAL_PORT else self.in_port,
            "dl_src": self.source_mac.hex(":"),
            "dl_dst": self.destination_mac.hex(":"),
            f"{ip}_src": now.source,
            f"{ip}_dst": now.destination,
            "nw_ttl": self.ttl,
            "dp_hash": _NONZERO_HASH + self.choice,
            "ct_state": "trk|new",
            "ct_nw_proto": _NUMBERS[protocol if self.protocol == "icmp" else self.protocol],
            f"ct_{ip}_src": first.source,
            f"ct_{ip}_dst": first.destination,
        }
        if self.protocol == "icmp":
            kind = "icmp_type" if version == 4 else "icmpv6_type"
            fields |= dict.fromkeys((kind, "ct_tp_src"), _ECHO_REQUEST[version])
        else:
            fields |= {f"{self.protocol}_src": now.source_port, f"{self.protocol}_dst": now.port}
            fields |= {"ct_tp_src": first.source_port, "ct_tp_dst": first.port}
        fields |= {name: hex(value) for name, value in self.metadata}
        return ",".join([protocol, *(f"{name}={value}" for name, value in fields.items())])


def mac_bytes(text: str) -> bytes:
    """Raises ValueError."""
    mac = bytes.fromhex(text.replace(":", ""))
    if len(mac) != 6:
        raise ValueError("not a MAC address")
    return mac
