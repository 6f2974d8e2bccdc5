"""The links, rules and routing tables that user-defined networks and EgressIPs have on the host.

Netlink and a saved listing give the same fact.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.model import annotations
from nodeagent.model.addresses import Address
from nodeagent.model.facts import INTEGRATION_BRIDGE, HostNetworks, NetworkPort, Node, Route, Rule, Switch
from nodeagent.model.facts.user_networks import EGRESS_RULE_PRIORITY, NETWORK_RULE_PRIORITY
from nodeagent.ovn import names

MAX_PORTS = 256
MAX_EGRESS_TABLES = 32  # one for each NIC and family


class Sought(NamedTuple):
    ports: tuple[NetworkPort, ...] = ()  # as far as OVS knows them
    patch_ports: tuple[str, ...] = ()
    egress_ips: tuple[Address, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.ports or self.egress_ips)


def sought_for(node: Node | None, switch: Switch) -> Sought:
    ports = [each for each in switch.interfaces if names.network_number(each.name)]
    patches = (each.name for each in switch.interfaces if each.type == "patch" and each.bridge != INTEGRATION_BRIDGE)
    return Sought(
        tuple(NetworkPort(each.name, each.iface_id, each.network) for each in ports[: MAX_PORTS + 1]),
        tuple(patches) if ports else (),
        annotations.egress_ips(node) if node else (),
    )


class TableReading(ABC):
    @abstractmethod
    def link_names(self) -> Iterable[str]: ...

    @abstractmethod
    def with_links(self, port: NetworkPort) -> NetworkPort:
        """Its own, and its VRF with that one's table."""

    @abstractmethod
    def rules(self) -> list[Rule]:
        """Those that look up a table. Of those for EgressIPs, one for each table is enough."""

    @abstractmethod
    def routes_in(self, table: int) -> list[Route]: ...

    @abstractmethod
    def has_default_route(self, table: int, family: int) -> bool: ...

    @abstractmethod
    def usable(self, addresses: tuple[Address, ...]) -> dict[Address, bool]:
        """Those that a link has. False if duplicate address detection failed."""

    def host_networks(self, sought: Sought) -> HostNetworks:
        named = (link for link in self.link_names() if names.network_number_of_vrf(link) is not None)
        vrfs = tuple(sorted(named)[:MAX_PORTS])
        if sought.is_empty:
            return HostNetworks(vrfs=vrfs)
        rules, usable = self.rules(), self.usable(sought.egress_ips)
        by_table = {(rule.table, rule.family): rule for rule in rules if rule.priority == EGRESS_RULE_PRIORITY}
        return HostNetworks(
            tuple(self._with_table(self.with_links(port), rules) for port in sought.ports[:MAX_PORTS]),
            vrfs,
            sought.patch_ports,
            absent_addresses=tuple(str(ip) for ip in sought.egress_ips if ip not in usable),
            duplicate_addresses=tuple(str(ip) for ip, is_usable in usable.items() if not is_usable),
            dead_egress_rules=tuple(
                by_table[each] for each in sorted(by_table)[:MAX_EGRESS_TABLES] if not self.has_default_route(*each)
            ),
            has_more_ports=len(sought.ports) > MAX_PORTS,
        )

    def _with_table(self, port: NetworkPort, rules: list[Rule]) -> NetworkPort:
        # A rule for the port's own packets does what a VRF does.
        table = port.table or next((rule.table for rule in rules if rule.interface == port.name), None)
        if table is None:
            return port
        own = (rule for rule in rules if rule.table == table and rule.priority == NETWORK_RULE_PRIORITY)
        return replace(port, table=table, routes=tuple(self.routes_in(table)), rules=tuple(own))
