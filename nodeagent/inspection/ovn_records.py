"""What a node's OVN databases say of it. A database from before interconnect has every node's rows."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

from msgspec.structs import replace

from nodeagent.inspection.collected import Member
from nodeagent.inspection.ovsdb_file import (
    NONSENSE,
    Columns,
    Database,
    as_update,
    atoms,
    columns_of,
    is_selected,
    read_database,
)
from nodeagent.model import topology
from nodeagent.model.facts import Fact, PortRecord, Southbound, Translations
from nodeagent.model.snapshot import Thresholds
from nodeagent.model.text import printable
from nodeagent.sources.ovs import southbound
from nodeagent.sources.trace import translations

_MANAGEMENT_PORT, _ROUTER_PORT = topology.management_port_id(""), "rtos-"
_BALANCERS = "Load_Balancer"
_MOST_ROUTERS = 4


@dataclass
class _File:
    written_at: float | None
    problem: str | None

    def is_usable(self, collected_at: float | None) -> bool:
        """A copy of a live file can end in half a record. Earlier damage leaves a state that may be long past."""
        is_current = collected_at and self.written_at and collected_at - self.written_at < Thresholds().log_window
        return bool(is_current or not self.problem)


@dataclass
class NorthboundFile(_File):
    by_node: dict[str, Translations]

    def fact(self, node: str, collected_at: float | None) -> Fact[Translations]:
        if not self.is_usable(collected_at):
            return Fact(problem="the northbound database is unreadable", hint=self.problem)
        if node not in self.by_node:
            return Fact(problem="the northbound database has no gateway router for this node")
        return Fact(self.by_node[node])


@dataclass
class SouthboundFile(_File):
    ports: dict[str, PortRecord]  # the management and router ports, by name

    def fact(self, node: str, collected_at: float | None) -> Fact[Southbound]:
        if not self.is_usable(collected_at):
            return Fact(problem="the southbound database is unreadable", hint=self.problem)
        return Fact(Southbound(self.ports.get(topology.management_port_id(node))))

    def router_addresses(self, node: str) -> tuple[str, ...]:
        """With prefix lengths. ovnkube took them from the Node's subnets."""
        port = self.ports.get(f"{_ROUTER_PORT}{node}")
        return port.addresses if port else ()


def read_southbound(member: Member) -> SouthboundFile:
    database = _read(member, southbound.DATABASE, {southbound.PORTS: ("logical_port", "mac")})
    ports = {}
    for row in database.rows(southbound.PORTS):
        name, entries = row.get("logical_port"), _strings(row.get("mac"))
        is_wanted = isinstance(name, str) and name.startswith((_MANAGEMENT_PORT, _ROUTER_PORT))
        if is_wanted and (record := southbound.port_record(entries)):
            ports[str(name)] = record
    return SouthboundFile(database.written_at, database.problem, ports)


def read_northbound(member: Member) -> NorthboundFile:
    """A node's own. Its name is in that of the gateway router: other networks' routers have a second underscore."""
    database = _read(member, translations.DATABASE, columns_of(translations.monitored("")))
    names = (re.fullmatch("GR_([^_]+)", str(row.get("name"))) for row in database.rows("Logical_Router"))
    try:
        by_node = {name[1]: _translations(database, name[1]) for name in islice(filter(None, names), _MOST_ROUTERS)}
    except NONSENSE as error:
        raise ValueError("its rows make no sense") from error
    return NorthboundFile(database.written_at, database.problem, by_node)


def _translations(database: Database, node: str) -> Translations:
    requests: dict[str, Any] = translations.monitored(node)
    mirror = translations.Mirror()
    mirror.apply(as_update(database.tables, requests))
    balancers = database.tables[_BALANCERS].items()
    changes = (database.changed_at[uuid] for uuid, row in balancers if is_selected(row, requests[_BALANCERS]))
    return replace(mirror.translations(), changed_at=max(changes, default=None))


def _read(member: Member, name: str, columns: Columns) -> Database:
    database = read_database(member.content, name, columns)
    if not member.is_whole():
        database.problem = database.problem or "it is cut short"
    if database.problem:
        member.note(database.problem)
    return database


def _strings(value: Any) -> list[str]:
    return [printable(atom) for atom in atoms(value) if isinstance(atom, str)]
