"""What a trace needs from the node's databases: its ports before, and the names for what it found after."""

import ipaddress
from contextlib import suppress
from functools import partial
from typing import Literal

from msgspec import Struct, field

from nodeagent.model.addresses import Address
from nodeagent.model.facts import OVSDB_SERVER, Policy
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.rows import Map, Set, members, pairs
from nodeagent.sources.ovs.rpc import Condition
from nodeagent.sources.trace.daemons import CENTRAL, Database, has_central_databases
from nodeagent.sources.trace.gate import Gate, Party
from nodeagent.trace.pipeline import ACL_PRIORITY_OFFSET, LogicalFlow
from nodeagent.trace.wiring import Arrival, CannotTrace, Port, pod_addresses

OWNER_TYPE, OWNER_NAME = "k8s.ovn.org/owner-type", "k8s.ovn.org/name"

_PREFIX_LENGTHS = {4: (23, 24, 32, 22, 25, 26, 27, 28, 29, 30, 21, 20, 19, 18, 17, 16), 6: (64, 128)}  # likeliest first

_Uuid = tuple[Literal["uuid"], str]


class _Row(Struct):
    uuid: _Uuid = field(name="_uuid")


class _Identified(_Row):
    external_ids: Map


class _Interface(Struct):
    name: Set
    ofport: int | tuple[Literal["set"], list[int]]
    external_ids: Map
    options: Map


class _Datapath(Struct):
    tunnel_key: int
    external_ids: Map


class _Binding(Struct):
    tunnel_key: int
    datapath: _Uuid
    mac: Set


class _Encap(Struct):
    ip: Set
    chassis_name: Set


class _Chassis(Struct):
    name: Set
    hostname: Set


class _Route(Struct):
    external_ids: Map


class Lookups:
    """Each raises CannotTrace. None reads a table that grows with the cluster, but by a condition."""

    def __init__(self, settings: Settings, board: Board, gate: Gate, party: Party) -> None:
        self._node = settings.node_name
        database = partial(Database, settings, gate, party)
        self._switch = database(OVSDB_SERVER, sockets.SWITCH_DATABASE, "Open_vSwitch")
        self._north = database("the northbound database", sockets.NORTHBOUND, "OVN_Northbound")
        self._south = database("the southbound database", sockets.SOUTHBOUND, "OVN_Southbound")
        if board.switch.value is None or has_central_databases(board):
            why = CENTRAL if board.switch.value else "it is not known whether OVN's databases here are this node's own"
            self._north.rule_out(why)
            self._south.rule_out(why)

    def close(self) -> None:
        for database in (self._switch, self._north, self._south):
            database.close()

    async def ports(self) -> list[Port]:
        """All but the tunnels."""
        return [_port(row) for row in await self._switch.select("Interface", _Interface, ("type", "!=", "geneve"))]

    async def tunnels(self, far_end: str) -> list[Port]:
        """Newer releases can have one port for all peers."""
        for remote in (far_end, "flow"):
            to_there = ("options", "includes", ["map", [["remote_ip", remote]]])
            if rows := await self._switch.select("Interface", _Interface, to_there):
                return [_port(row) for row in rows]
        return []

    async def _node_of(self, source: Address) -> str | None:
        """OVSDB cannot select by what a prefix contains, so each length that a node's subnet can have is tried."""
        for length in _PREFIX_LENGTHS[source.version]:
            prefix = ("ip_prefix", "==", str(ipaddress.ip_network((source, length), strict=False)))
            for route in await self._north.select("Logical_Router_Static_Route", _Route, prefix):
                if node := pairs(route.external_ids).get("ic-node"):
                    return node
        return None

    async def arrival(self, source: Address) -> Arrival | None:
        """None if the address is no other node's."""
        node = await self._node_of(source)
        if node is None:
            return None
        far, near, router = [
            await self._south.first("Port_Binding", _Binding, ("logical_port", "==", name))
            for name in (f"tstor-{node}", f"tstor-{self._node}", f"rtots-{self._node}")
        ]
        switch = await self._south.first("Datapath_Binding", _Datapath, ("_uuid", "==", near.datapath))
        chassis = await self._south.first("Chassis", _Chassis, ("hostname", "==", node))
        encap = await self._south.first("Encap", _Encap, ("chassis_name", "==", chassis.name))
        keys = switch.tunnel_key, far.tunnel_key, near.tunnel_key
        return Arrival(node, _first_word(encap.ip), *keys, _first_word(far.mac), _first_word(router.mac))

    async def node_at(self, tunnel_address: Address) -> str:
        encap = await self._south.first("Encap", _Encap, ("ip", "==", str(tunnel_address)))
        return _first_word((await self._south.first("Chassis", _Chassis, ("name", "==", encap.chassis_name))).hostname)

    async def datapath(self, key: int) -> str:
        ids = pairs((await self._south.first("Datapath_Binding", _Datapath, ("tunnel_key", "==", key))).external_ids)
        return f"{'router' if 'logical-router' in ids else 'switch'} {ids.get('name', key)}"

    async def stage(self, flow: LogicalFlow) -> tuple[str, str]:
        """Its name, and the start of the UUID of the northbound row that the flow was made from."""
        narrowed = ("pipeline", "==", flow.pipeline), ("table_id", "==", flow.table), ("priority", "==", flow.priority)
        ids = await _by_prefix(self._south, "Logical_Flow", flow.uuid_prefix, *narrowed)
        return ids.get("stage-name", ""), ids.get("stage-hint", "")

    async def policy(self, flow: LogicalFlow, hint: str, sender: Port | None, receiver: Port | None) -> Policy:
        priority = ("priority", "==", flow.priority - ACL_PRIORITY_OFFSET)
        denying = [("action", "!=", action) for action in ("allow", "allow-related", "allow-stateless")]
        ids = await _by_prefix(self._north, "ACL", hint, priority, *denying)
        kind, name, direction = ids.get(OWNER_TYPE), ids.get(OWNER_NAME, ""), ids.get("direction", "")
        if kind == "NetpolNamespace":  # the default deny, which the namespace's policies share
            names: tuple[str, ...] = ()
            if port := receiver if direction == "Ingress" else sender:
                with suppress(CannotTrace):
                    names = await self._policies_selecting(port)
            return Policy("NetworkPolicy", name, names, direction)
        if kind == "EgressFirewall":
            return Policy(kind, name, ("default",), "Egress")  # the only name that one can have
        if kind:
            return Policy(kind, "", (name,), direction)
        return Policy("ACL", "", (hint,), direction)

    async def _policies_selecting(self, port: Port) -> tuple[str, ...]:
        row = await self._north.first("Logical_Switch_Port", _Identified, ("name", "==", port.logical_port))
        of_a_policy = ("external_ids", "includes", ["map", [[OWNER_TYPE, "NetworkPolicy"]]])
        groups = await self._north.select("Port_Group", _Identified, ("ports", "includes", row.uuid), of_a_policy)
        return tuple(sorted(pairs(group.external_ids).get(OWNER_NAME, "").rpartition(":")[2] for group in groups))


def _port(row: _Interface) -> Port:
    ids = pairs(row.external_ids)
    return Port(
        name=_first_word(row.name),
        number=row.ofport if isinstance(row.ofport, int) else 0,
        logical_port=ids.get("iface-id", ""),
        mac=ids.get("attached_mac", ""),
        addresses=pod_addresses(ids.get("ip_addresses") or ids.get("ip_address", "")),
        installed=ids.get("ovn-installed") == "true",
        tunnel_to=pairs(row.options).get("remote_ip", ""),
    )


async def _by_prefix(database: Database, table: str, prefix: str, *narrowed: Condition) -> dict[str, str]:
    """A row's external IDs. OVSDB cannot select by a UUID's prefix, and the whole table can have a million rows."""
    for row in await database.select(table, _Row, *narrowed, is_large=True) if prefix else ():
        if row.uuid[1].startswith(prefix.zfill(8)):
            return pairs((await database.first(table, _Identified, ("_uuid", "==", row.uuid))).external_ids)
    raise CannotTrace("the row is gone")


def _first_word(column: Set) -> str:
    return next(iter(members(column)), "").partition(" ")[0]
