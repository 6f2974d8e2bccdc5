"""Who has which address. The machine network uses ranges that are reserved for documentation."""

import hashlib
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

API_NAME = "api-int.lab.test"
API_PORT = 6443
MP0 = "ovn-k8s-mp0"
CLUSTER_MTU = 1400
GENEVE_PORT = 6081
CONTROL_PLANE_MAC = "52:54:00:00:00:01"


@dataclass(frozen=True)
class Family:
    version: int
    machines: Network
    cluster: Network
    services: Network
    masquerade: Network
    join: Network
    transit: Network
    anywhere: Network
    # The first node's subnet, and the one it gets when it is re-created. Other nodes take those that follow.
    first_subnet: Network
    first_new_subnet: Network

    @property
    def vip(self) -> Address:
        return self.services[1]

    @property
    def dns_vip(self) -> Address:
        return self.services[10]

    @property
    def nft(self) -> str:
        """The family's name in a rule of nftables."""
        return "ip" if self.version == 4 else "ip6"

    @property
    def gateway(self) -> Address:
        return self.machines[1]

    def api_server(self, index: int) -> Address:
        return self.machines[2 + index]

    def node(self, index: int) -> Address:
        return self.machines[10 + index]

    def gateway_router(self, index: int) -> Address:
        """On a real node it shares the node's address. One of its own spares br-ex the flows that part the two."""
        return self.machines[110 + index]


IPV4 = Family(
    version=4,
    machines=ip_network("192.0.2.0/24"),
    cluster=ip_network("10.128.0.0/14"),
    services=ip_network("172.30.0.0/16"),
    masquerade=ip_network("169.254.0.0/17"),
    join=ip_network("100.64.0.0/16"),
    transit=ip_network("100.88.0.0/16"),
    anywhere=ip_network("0.0.0.0/0"),
    first_subnet=ip_network("10.128.2.0/23"),
    first_new_subnet=ip_network("10.131.0.0/23"),
)
IPV6 = Family(
    version=6,
    machines=ip_network("2001:db8::/64"),
    cluster=ip_network("fd01::/48"),
    services=ip_network("fd02::/112"),
    masquerade=ip_network("fd69::/112"),
    join=ip_network("fd98::/64"),
    transit=ip_network("fd97::/64"),
    anywhere=ip_network("::/0"),
    first_subnet=ip_network("fd01:0:0:3::/64"),
    first_new_subnet=ip_network("fd01:0:0:300::/64"),
)
FAMILIES = {"ipv4": (IPV4,), "ipv6": (IPV6,), "dual": (IPV4, IPV6)}


def nth_subnet(first: Network, index: int, ipv4_prefix: int) -> Network:
    prefix = ipv4_prefix if first.version == 4 else first.prefixlen
    size = 2 ** (first.max_prefixlen - prefix)
    return ip_network(f"{first[0] + index * size}/{prefix}", strict=False)


def cidr(network: Network, offset: int) -> str:
    return f"{network[offset]}/{network.prefixlen}"


def host_port(address: Address, port: int) -> str:
    return f"{address}:{port}" if address.version == 4 else f"[{address}]:{port}"


def derived_mac(address: Address) -> str:
    """The MAC that OVN-Kubernetes gives to an address."""
    tail = address.packed if address.version == 4 else hashlib.sha256(str(address).encode()).digest()[:4]
    return f"0a:58:{tail.hex(':')}"
