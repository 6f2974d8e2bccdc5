"""The rows that the audits of pods, peers and routes share."""

import ipaddress
from contextlib import suppress

from nodeagent.model.addresses import Address, InterfaceAddress, without_prefix
from nodeagent.ovn import names
from nodeagent.ovn.audits.frame import Reading, select
from nodeagent.ovn.rows import Row, key
from nodeagent.ovn.tables import Chassis, Datapath, Holder, LogicalSwitch, PortBinding, Router, StaticRoute, SwitchPort
from nodeagent.ovn.views import has_pair


class Binding(PortBinding, frozen=True):
    type: str = ""
    chassis: str = ""
    datapath: str = ""
    network: str | None = key("external_ids", names.NETWORK)
    nad: str | None = key("external_ids", names.NAD)

    @property
    def addresses(self) -> list[str]:
        """As written. A router's have prefix lengths."""
        return [word for entry in self.mac for word in entry.split()[1:]]


class PlacedChassis(Chassis, frozen=True):
    is_remote: str | None = key("other_config", "is-remote")


class RoutingRouter(Holder, frozen=True):
    table = Router.table
    static_routes: tuple[str, ...] = ()
    ports: tuple[str, ...] = ()


class SwitchWithPorts(Holder, frozen=True):
    table = LogicalSwitch.table
    ports: tuple[str, ...] = ()


class AddressedPort(SwitchPort, frozen=True):
    addresses: tuple[str, ...] = ()  # each reads "MAC ADDRESS...", or is a keyword

    @property
    def ips(self) -> list[Address]:
        return [ip for entry in self.addresses for word in entry.split()[1:] if (ip := without_prefix(word))]


class RouterPort(Row, frozen=True):
    table = "Logical_Router_Port"
    networks: tuple[str, ...] = ()


class NamedRouterPort(RouterPort, frozen=True):
    name: str = ""


class Route(StaticRoute, frozen=True):
    nexthop: str = ""
    policy: str = ""
    route_table: str = ""

    @property
    def is_by_destination(self) -> bool:
        return self.policy != "src-ip" and not self.route_table


def ports_of(switch: str) -> Reading[dict[str, Binding]]:
    datapaths = yield from select(Datapath, has_pair("external_ids", "name", switch))
    conditions = [("datapath", "==", ("uuid", uuid)) for uuid in datapaths]
    return (yield from select(Binding, *conditions)) if conditions else {}


def addresses_of(port: str) -> Reading[list[InterfaceAddress]]:
    found = yield from select(Binding, ("logical_port", "==", port))
    return [ip for row in found.values() for ip in map(parsed, row.addresses) if ip]


def parsed(text: str) -> InterfaceAddress | None:
    with suppress(ValueError):
        return ipaddress.ip_interface(text)
    return None


def family(text: str) -> int:
    return 6 if ":" in text else 4


def bare(text: str) -> str:
    """The one spelling of an address, with no prefix length. IPv4 has only one, which saves parsing thousands."""
    return str(ip.ip) if family(text) == 6 and (ip := parsed(text)) else text.partition("/")[0]
