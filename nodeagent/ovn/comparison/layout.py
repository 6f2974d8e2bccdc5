"""What a Node's annotations say about the rows that it should have."""

from typing import NamedTuple

from nodeagent.model import annotations
from nodeagent.model.addresses import Network, literal_address, literal_network
from nodeagent.model.facts import Node
from nodeagent.ovn.audits.rows import bare, family

_OLD_MASQUERADE = {4: "169.254.169.0", 6: "fd69::"}  # the defaults, from before a Node told its own
HOST_MASQUERADE, LOCAL_MASQUERADE = 2, 3  # from the start of the range


class Layout(NamedTuple):
    name: str = ""
    mode: str = ""  # empty: it has no gateway router
    has_node_ports: bool = False
    families: tuple[int, ...] = ()
    masquerade: tuple[Network, ...] = ()
    addresses: tuple[str, ...] = ()  # the host's
    gateway_addresses: tuple[str, ...] = ()
    transit_addresses: tuple[str, ...] = ()
    egress_addresses: tuple[str, ...] = ()  # that ovnkube has put on a link
    other_subnets: tuple[Network, ...] = ()  # of NICs besides the gateway's

    def masquerade_address(self, version: int, offset: int) -> str:
        starts = (subnet.network_address for subnet in self.masquerade if subnet.version == version)
        start = next(starts, None) or literal_address(_OLD_MASQUERADE[version])
        assert start
        return str(start + offset)


def layout_of(name: str, node: Node) -> Layout | None:
    """None until ovnkube has set the node up."""
    gateway, subnets = annotations.gateway(node), annotations.usable_subnets(node)
    if gateway is None or not subnets:
        return None
    own, host = gateway.ip_addresses or (), annotations.host_cidrs(node)
    primary = set(map(literal_network, own))
    return Layout(
        name,
        gateway.mode,
        gateway.node_port_enable == "true",
        tuple(sorted(subnet.version for subnet in subnets)),
        tuple(annotations.masquerade_subnets(node)),
        tuple(sorted(set(map(bare, host or own)), key=lambda address: (family(address), address))),
        tuple(map(bare, own)),
        tuple(map(bare, annotations.transit_addresses(node))),
        tuple(map(str, annotations.egress_ips(node))),
        tuple(subnet for subnet in map(literal_network, host) if subnet and subnet not in primary),
    )
