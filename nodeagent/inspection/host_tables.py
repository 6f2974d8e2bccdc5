"""A sosreport's VRFs, rules and other routing tables, through the code that the daemon has for a live node."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from nodeagent.model.addresses import Address, interface_address
from nodeagent.model.facts import Link, NetworkPort, Route, Rule
from nodeagent.sources.kernel.tables import TableReading

_RULE = re.compile(r"^(\d{1,10}):\s(.{0,300}) lookup (\d{1,10})\b", re.MULTILINE)
_SELECTOR = re.compile(r"(?<!\S)(to|fwmark|iif) ([^\s/]+)")
_LINK = re.compile(r"^\d+: ([^\s@:]{1,64})\S*: <(.*)((?:\n[ \t].*)*)", re.MULTILINE)


def rules_in(text: str, version: int) -> list[Rule]:
    """From `ip rule`. Raises ValueError for other text."""
    if not re.search(r"^\d+:\s+from all lookup (?:main|254)\b", text, re.MULTILINE):
        raise ValueError("it is not the whole output of `ip rule`")
    rules = []
    for priority, selectors, table in _RULE.findall(text):
        found = dict(_SELECTOR.findall(selectors))
        mark = int(found["fwmark"], 0) if "fwmark" in found else None
        rules.append(Rule(version, int(priority), int(table), mark, found.get("to"), found.get("iif")))
    return rules


def vrfs_in(text: str) -> dict[str, tuple[str, int]]:
    """From `ip -d address`: each member of a VRF, with that VRF and its table."""
    links = _LINK.findall(text)
    tables = {name: int(found[1]) for name, _, details in links if (found := re.search(r"\svrf table (\d+)", details))}
    masters = {name: found[1] for name, line, _ in links if (found := re.search(r" master (\S+)", line))}
    return {name: (master, tables[master]) for name, master in masters.items() if master in tables}


class SavedTables(TableReading):
    def __init__(
        self, links: dict[str, Link], vrfs: dict[str, tuple[str, int]], routes: list[Route], rules: list[Rule]
    ) -> None:
        self._links, self._vrfs, self._routes, self._rules = links, vrfs, routes, rules

    def link_names(self) -> Iterable[str]:
        return self._links

    def with_links(self, port: NetworkPort) -> NetworkPort:
        vrf, table = self._vrfs.get(port.name, ("", None))
        return replace(port, link=self._links.get(port.name), vrf=self._links.get(vrf), table=table)

    def rules(self) -> list[Rule]:
        return self._rules

    def routes_in(self, table: int) -> list[Route]:
        return [route for route in self._routes if route.table == table]

    def has_default_route(self, table: int, family: int) -> bool:
        return any(route.destination == ("::/0" if family == 6 else "0.0.0.0/0") for route in self.routes_in(table))

    def usable(self, addresses: tuple[Address, ...]) -> dict[Address, bool]:
        links = self._links.values()
        held = {interface_address(text).ip: False for link in links for text in link.dad_failed}
        held |= {interface_address(text).ip: True for link in links for text in link.addresses}
        return {ip: held[ip] for ip in addresses if ip in held}
