"""What user-defined networks and EgressIPs have on the host. None of it changes as pods come and go."""

from nodeagent.model.facts.fact import Value
from nodeagent.model.facts.kernel import Link, Route

NETWORK_RULE_PRIORITY, EGRESS_RULE_PRIORITY = 2000, 6000


class Rule(Value, frozen=True):
    """An `ip rule`."""

    family: int
    priority: int
    table: int
    mark: int | None = None
    destination: str | None = None  # without its prefix length
    interface: str | None = None  # that packets come in by


class NetworkPort(Value, frozen=True):
    """A network's management port, in OVS and in the kernel."""

    name: str
    logical_port: str | None = None
    network: str | None = None  # older releases do not say
    link: Link | None = None
    vrf: Link | None = None
    table: int | None = None  # in which the packets that come in by it are looked up
    routes: tuple[Route, ...] = ()  # of that table. Of a routing daemon's, only default routes
    rules: tuple[Rule, ...] = ()  # of ovnkube's priority, that lead to that table

    @property
    def routers(self) -> list[str]:
        """OVN's, as the routes name them. On layer 2 they need not have the subnet's first address."""
        return sorted({route.gateway for route in self.routes if route.interface == self.name and route.gateway})


class HostNetworks(Value, frozen=True):
    ports: tuple[NetworkPort, ...] = ()
    vrfs: tuple[str, ...] = ()  # all that are named after a management port
    patch_ports: tuple[str, ...] = ()  # of the bridges other than br-int
    # Of the addresses that the Node lists as its egress IPs, those that cannot be used.
    absent_addresses: tuple[str, ...] = ()
    duplicate_addresses: tuple[str, ...] = ()
    dead_egress_rules: tuple[Rule, ...] = ()  # one for each table that has no default route
    has_more_ports: bool = False  # than are read
