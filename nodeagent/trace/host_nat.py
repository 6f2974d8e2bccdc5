"""What the host does to a Service's packet. Its rules cannot be read, so this goes by what ovnkube puts there."""

from collections.abc import Mapping, Sequence

from nodeagent.model import topology
from nodeagent.model.addresses import Address, literal_address
from nodeagent.trace.packet import Packet
from nodeagent.trace.wiring import CannotTrace, Wiring

USUAL_NODE_PORTS = range(30000, 32768)


def cluster_address(
    vips: Sequence[Mapping[str, Sequence[str]]], own: Address, port: int, wiring: Wiring, *, is_from_outside: bool
) -> tuple[Address, int] | None:
    """Where the host sends a node port, given the VIPs of its Service's load balancers. None if it is none."""
    of_node_port: set[str] = set()
    in_cluster: dict[tuple[Address, int], set[str]] = {}
    is_node_port = False
    for vip, backends in (pair for row in vips for pair in row.items()):
        host, _, number = vip.rpartition(":")
        ip, targets = literal_address(host.strip("[]")), {backend.rpartition(":")[2] for backend in backends}
        if not number.isdecimal() or (ip and ip.version != own.version):
            continue
        if ip and wiring.is_service(ip):
            in_cluster.setdefault((ip, int(number)), set()).update(targets)
        elif int(number) == port and ip and topology.is_masquerade(ip) and is_from_outside:
            raise CannotTrace("the host passes it on by the Service's Local traffic policy")
        elif int(number) == port and (ip == own or host.startswith("^")):  # or a template for the node's address
            is_node_port = True
            of_node_port |= targets
    if not is_node_port:
        return None
    # No row says which of a Service's ports a node port belongs to, but both have the same target port.
    fitting = [vip for vip, targets in in_cluster.items() if len(in_cluster) == 1 or targets & of_node_port]
    if not fitting:
        raise CannotTrace("it is a node port, and OVN does not show which cluster address the host gives it")
    return fitting[0]


def masqueraded(from_host: Packet, management_link: str) -> Packet:
    """A user-defined network's packet, which the host sends on from that network's own masquerade address."""
    number = int(management_link.rpartition("mp")[2] or 0)
    if not number or not topology.is_masquerade(from_host.headers.source):
        return from_host
    source = from_host.headers.source - 2 + 10 + 2 * number
    return from_host._replace(headers=from_host.headers._replace(source=source))
