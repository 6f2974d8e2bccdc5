"""Puts a sosreport's links, routes and OVS rows through the code that the daemon has for a live node."""

from collections.abc import Iterator

from nodeagent.inspection.ovsdb_file import NONSENSE, Rows
from nodeagent.model.addresses import Address
from nodeagent.model.facts import Kernel, Link, Neighbour, Node, Route, Switch
from nodeagent.ovn.switch import SwitchView
from nodeagent.sources.kernel.reading import Reading, Wanted, holds, wanted_for


def kernel_from(links: dict[str, Link], routes: list[Route], node: Node | None, switch: Switch | None) -> Kernel:
    return _SavedReading(links, routes, wanted_for(node, switch, None)).kernel()


class _SavedReading(Reading):
    def __init__(self, links: dict[str, Link], routes: list[Route], wanted: Wanted) -> None:
        super().__init__(wanted)
        self._saved_links = links
        self._saved_routes = routes

    def link_named(self, name: str) -> Link | None:
        return self._saved_links.get(name)

    def link_holding(self, ip: Address) -> Link | None:
        return next((link for link in self._saved_links.values() if holds(link, ip)), None)

    def routes_through(self, name: str) -> Iterator[Route]:
        return (route for route in self._saved_routes if route.interface == name)

    def router_neighbours(self, port: Link) -> Iterator[Neighbour]:
        return iter(())  # they are evidence only beside a failed probe


def switch_from(tables: dict[str, Rows]) -> Switch:
    """As if a server had sent these rows. Raises ValueError if they make no sense."""
    try:
        return SwitchView().load(tables)
    except NONSENSE as error:
        raise ValueError(f"its rows make no sense: {error}") from None


def tables_from_listings(listings: dict[str, Rows], bridges: dict[str, list[list[str]]] | None) -> dict[str, Rows]:
    """sos lists no ports, so `ovs-vsctl show` has to join the interfaces to their bridges."""
    if bridges is None or not listings.keys() >= {"open_vswitch", "interface"}:
        raise ValueError("a listing is missing")
    uuids = {str(row.get("name")): uuid for uuid, row in listings["interface"].items()}
    listed_bridges = {str(row.get("name")): row for row in listings.get("bridge", {}).values()}
    tables = {"Open_vSwitch": listings["open_vswitch"], "Interface": listings["interface"], "Bridge": {}, "Port": {}}
    for bridge, ports in bridges.items():
        keys = [f"{bridge}/{number}" for number in range(len(ports))]
        tables["Bridge"][bridge] = listed_bridges.get(bridge, {}) | {"name": bridge, "ports": ["set", keys]}
        for key, names in zip(keys, ports, strict=True):
            # A pod's port can come or go between the two commands.
            tables["Port"][key] = {"interfaces": ["set", [uuids[name] for name in names if name in uuids]]}
    return tables
