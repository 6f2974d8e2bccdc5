"""The packet that a message is about, from OVS's description of its flow."""

from nodeagent.model.addresses import Address, join_host_port, literal_address

_PROTOCOLS = ("arp", "rarp", "icmp", "icmp6", "igmp", "tcp", "tcp6", "udp", "udp6", "sctp", "sctp6", "ip", "ipv6")
_SOURCES = ("arp_spa", "nw_src", "ipv6_src", "dl_src")
_DESTINATIONS = ("arp_tpa", "nd_target", "nw_dst", "ipv6_dst", "dl_dst")
# Connection tracking keeps the destination from before a load balancer changed it.
_ENDS = [
    (f"{tracked}{family}_{end}", f"{tracked}tp_{end}")
    for tracked in ("", "ct_")
    for family in ("nw", "ipv6")
    for end in ("dst", "src")
]


def packet_evidence(flow: str) -> dict[str, str]:
    """Those of its protocol, source, destination, destination_port and in_port that the flow gives."""
    values = _values(flow)
    found = {
        "protocol": next((name for name in _PROTOCOLS if name in values), None),
        "source": next(filter(None, map(values.get, _SOURCES)), None),
        "destination": next(filter(None, map(values.get, _DESTINATIONS)), None),
        "destination_port": values.get("tp_dst"),
        "in_port": values.get("in_port"),
    }
    return {name: value for name, value in found.items() if value}


def describe_packet(evidence: dict[str, str]) -> str:
    if not evidence.keys() >= {"protocol", "source", "destination"}:
        return "a packet"
    target, port = evidence["destination"], evidence.get("destination_port", "")
    if port.isdecimal():
        target = join_host_port(target, int(port))
    return f"a packet ({evidence['protocol']}, {evidence['source']} to {target})"


def is_between(flow: str, host: str, port: str = "") -> bool:
    """Whether it goes to this address or comes from it, at this port if one is given."""
    values = _values(flow)
    return any(values.get(address) == host and (not port or values.get(ports) == port) for address, ports in _ENDS)


def neighbour_sought(flow: str) -> Address | None:
    """The address that an ARP or neighbour discovery packet resolves."""
    values = _values(flow)
    arp = values.get("arp_spa" if values.get("arp_op") == "2" else "arp_tpa")
    return literal_address(arp or values.get("nd_target", ""))


def _values(flow: str) -> dict[str, str]:
    return dict(field.partition("=")[::2] for field in flow.split(","))
