"""Links, routes, sysctls and processes."""

from nodeagent.model.addresses import address, interface_address, network
from nodeagent.model.facts.fact import Value

MANAGEMENT_PORT = "ovn-k8s-mp0"
MAIN_TABLE = 254
SERVICE_TABLE = 7  # ovnkube's table for services with a local traffic policy


class Link(Value, frozen=True):
    name: str
    up: bool
    carrier: bool
    mac: str
    mtu: int
    addresses: tuple[str, ...] = ()  # with prefix length; no fe80::
    dad_failed: tuple[str, ...] = ()  # listed on the link too, but unusable: duplicate address detection failed

    def __post_init__(self) -> None:
        """A damaged snapshot is refused here, so that no check need doubt the kernel's addresses."""
        for text in (*self.addresses, *self.dad_failed):
            interface_address(text)


class Route(Value, frozen=True):
    destination: str
    interface: str
    gateway: str | None = None
    table: int = MAIN_TABLE
    mtu: int | None = None

    def __post_init__(self) -> None:
        network(self.destination)
        if self.gateway is not None:
            address(self.gateway)


class Neighbour(Value, frozen=True):
    address: str
    mac: str | None


class TunnelEnd(Value, frozen=True):
    """One of the node's tunnel addresses, and the link that holds it."""

    address: str
    interface: str | None = None  # None: no link does
    mtu: int | None = None


class Kernel(Value, frozen=True):
    management_port: Link | None = None
    gateway_bridge: Link | None = None
    uplinks: tuple[Link, ...] = ()
    routes: tuple[Route, ...] = ()  # through mp0, the gateway bridge and whichever link leads to the VIP
    router_neighbours: tuple[Neighbour, ...] = ()
    links_sought: tuple[str, ...] = ()  # of any other link these facts say nothing
    tunnel_ends: tuple[TunnelEnd, ...] = ()
    gateway_interface: Link | None = None  # a link that has the bridge's role on the host: an accelerated VF, say
    crowded_links: tuple[str, ...] = ()  # with so many routes or addresses that those of no concern were left out
    api_on_loopback: tuple[str, ...] = ()  # the addresses of the API's endpoints that `lo` holds
    tunnel_device: Link | None = None
    has_datapath: bool = False  # OVS uses the kernel's datapath. Looked up only on a node with tunnels


class Sysctls(Value, frozen=True):
    """None where the kernel has no such setting."""

    ipv4_forwarding: bool | None = None  # on mp0
    ipv6_forwarding: bool | None = None  # any of the switches that can turn it on for mp0
    reverse_path_filter: int | None = None  # in effect on mp0
    conntrack_count: int | None = None
    conntrack_max: int | None = None


class Process(Value, frozen=True):
    name: str
    pid: int
    started_at: float
    stopped: bool
    cpu_seconds: float
    resident_bytes: int


class Processes(Value, frozen=True):
    running: tuple[Process, ...] = ()
    sees_host: bool = False  # else a daemon's absence from the list proves nothing
