"""What a node's OVN databases say of it. A database from before interconnect has every node's rows."""

from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from nodeagent.inspection.audits import packed, with_audited_columns
from nodeagent.inspection.collected import Member
from nodeagent.inspection.comparison import SavedScan, scan_saved, with_scanned_columns
from nodeagent.inspection.ovsdb_file import NONSENSE, Database, read_database
from nodeagent.model.facts import Fact, OvnNetwork, PortRecord, Southbound, Translations
from nodeagent.model.snapshot import Thresholds
from nodeagent.ovn import names, tables
from nodeagent.ovn.names import Names
from nodeagent.ovn.northbound import NetworksView, TranslationsView
from nodeagent.ovn.rows import reader
from nodeagent.ovn.southbound import port_record
from nodeagent.ovn.tables import NorthboundBalancer, PortBinding, Router
from nodeagent.ovn.views import columns

_MOST_ROUTERS = 4


@dataclass
class _File:
    written_at: float | None
    problem: str | None
    audited_rows: bytes

    def is_usable(self, collected_at: float | None) -> bool:
        """A copy of a live file can end in half a record. Earlier damage leaves a state that may be long past."""
        is_current = collected_at and self.written_at and collected_at - self.written_at < Thresholds().log_window
        return bool(is_current or not self.problem)


@dataclass
class NorthboundFile(_File):
    by_node: dict[str, Translations]
    networks: tuple[OvnNetwork, ...]
    scans: dict[str, SavedScan]  # by node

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
        return Fact(Southbound(self.ports.get(Names(node).management_port)))

    def router_addresses(self, node: str) -> tuple[str, ...]:
        """With prefix lengths. ovnkube took them from the Node's subnets."""
        port = self.ports.get(Names(node).router_port)
        return port.addresses if port else ()


def read_southbound(member: Member) -> SouthboundFile:
    bindings = reader(PortBinding)
    database = _read(member, tables.SOUTHBOUND, {PortBinding.table: set(bindings.columns)})
    rows = database.rows(PortBinding.table)
    try:
        ports = [bindings.read(row) for row in rows if names.is_management_or_router_port(str(row.get("logical_port")))]
    except NONSENSE as error:
        raise ValueError("its rows make no sense") from error
    records = {port.logical_port: record for port in ports if (record := port_record(port))}
    return SouthboundFile(database.written_at, database.problem, packed(database, tables.SOUTHBOUND), records)


def read_northbound(member: Member) -> NorthboundFile:
    """A node's own. Its name is in that of its gateway routers."""
    database = _read(member, tables.NORTHBOUND, with_scanned_columns(columns(TranslationsView(""), NetworksView())))
    routers = [str(row.get("name")) for row in database.rows(Router.table)]
    nodes = (
        node for name in routers if (node := names.node_of_gateway_router(name)) and Names(node).gateway_router == name
    )
    try:
        by_node = {node: _translations(database, node) for node in islice(nodes, _MOST_ROUTERS)}
        rows, networks = packed(database, tables.NORTHBOUND), NetworksView().load(database.tables)
        scans = {node: found for node in by_node if (found := scan_saved(database, node))}
        return NorthboundFile(database.written_at, database.problem, rows, by_node, networks, scans)
    except NONSENSE as error:
        raise ValueError("its rows make no sense") from error


def _translations(database: Database, node: str) -> Translations:
    view = TranslationsView(node)
    found = view.load(database.tables)
    changes = (database.changed_at[uuid] for uuid in view.rows(NorthboundBalancer))
    return replace(found, changed_at=max(changes, default=None))


def _read(member: Member, name: str, columns: dict[str, set[str]]) -> Database:
    database = read_database(member.content, name, with_audited_columns(name, columns))
    if not member.is_whole():
        database.problem = database.problem or "it is cut short"
    if database.problem:
        member.note(database.problem)
    return database
