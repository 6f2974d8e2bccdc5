"""The packet that a message is about, from OVS's description of its flow."""

from nodeagent.model.addresses import join_host_port

_PROTOCOLS = ("arp", "rarp", "icmp", "icmp6", "igmp", "tcp", "tcp6", "udp", "udp6", "sctp", "sctp6", "ip", "ipv6")
_SOURCES = ("arp_spa", "nw_src", "ipv6_src", "dl_src")
_DESTINATIONS = ("arp_tpa", "nd_target", "nw_dst", "ipv6_dst", "dl_dst")


def packet_evidence(flow: str) -> dict[str, str]:
    """Those of its protocol, source, destination, destination_port and in_port that the flow gives."""
    values = dict(field.partition("=")[::2] for field in flow.split(","))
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
