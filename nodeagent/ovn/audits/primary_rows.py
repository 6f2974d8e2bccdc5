"""What the northbound database has of a primary user-defined network's way to the host and to the outside."""

from typing import NamedTuple

from nodeagent.model.addresses import Address, literal_network
from nodeagent.model.facts import OvnNetwork
from nodeagent.ovn.audits.frame import THE_DEFAULT_NETWORK, Given, Reading, held, holder, select
from nodeagent.ovn.audits.rows import AddressedPort, SwitchWithPorts
from nodeagent.ovn.rows import Row, key
from nodeagent.ovn.tables import Holder, Nat, Router
from nodeagent.ovn.views import named


class _Router(Holder, frozen=True):
    table = Router.table
    nat: tuple[str, ...] = ()


class Snat(Row, frozen=True):
    table = Nat.table
    newer_columns = ("match",)
    logical_port: str = ""
    logical_ip: str = ""
    external_ip: str = ""
    match: str = ""
    allowed_ext_ips: str = ""
    exempted_ext_ips: str = ""

    @property
    def is_towards_host(self) -> bool:
        """It is for packets that go back out to the network's own switch, where the management port is."""
        return bool(self.logical_port) or "eth.dst" in self.match


class Port(AddressedPort, frozen=True):
    type: str = ""
    physical_network: str | None = key("options", "network_name")


ROWS = (_Router, SwitchWithPorts, Snat, Port)


class Primary(NamedTuple):
    addresses: list[Address]  # of its management port. Empty if OVN has no such port
    has_gateway_router: bool
    localnet: Port | None  # by which that router reaches a bridge
    to_outside: list[Snat]
    to_host: list[Snat]

    @property
    def has_no_snat_by_design(self) -> bool:
        """The first releases that could advertise a network left it only the SNAT of the router's own address."""
        return bool(self.to_outside) and not any(covering(self.to_outside + self.to_host, ip) for ip in self.addresses)

    @property
    def is_advertised(self) -> bool:
        """By BGP. Then SNAT is only for a set of destinations, and the routes and rules vary with the release."""
        rows = self.to_outside + self.to_host
        return self.has_no_snat_by_design or any(
            "$" in r.match or r.allowed_ext_ips or r.exempted_ext_ips for r in rows
        )


def is_primary(network: OvnNetwork) -> bool:
    """And user-defined."""
    return network.role == "primary" and network is not THE_DEFAULT_NETWORK


def covering(rows: list[Snat], ip: Address) -> Snat | None:
    return next((row for row in rows if (source := literal_network(row.logical_ip)) and ip in source), None)


def read_primary(given: Given) -> Reading[Primary | None]:
    """None if this node has no part in it, as when the network has no subnet left."""
    own = given.names
    inner = own.pods_router(given.network.topology)
    found = yield from select(_Router, *named([own.gateway_router, inner]))
    routers = {router.name: router for router in found.values() if router.network == given.network.name}
    ports = yield from select(Port, *named([own.management_port]))
    gateway = routers.get(own.gateway_router)
    if not (gateway or ports):
        return None
    nat = yield from held(Snat, (uuid for router in routers.values() for uuid in router.nat))
    external = yield from holder(SwitchWithPorts, own.external_switch, given.network)
    outer_ports = yield from held(Port, external.ports if external else ())
    return Primary(
        [ip for port in ports.values() for ip in port.ips],
        gateway is not None,
        next((port for port in outer_ports.values() if port.type == "localnet"), None),
        # Older releases have both kinds on the gateway router of a layer 2 network.
        to_outside=[row for uuid, row in nat.items() if gateway and uuid in gateway.nat and not row.is_towards_host],
        to_host=[row for row in nat.values() if row.is_towards_host],
    )
