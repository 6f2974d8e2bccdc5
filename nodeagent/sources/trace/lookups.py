"""What a trace needs from the node's databases: its ports before, and the names for what it found after."""

import ipaddress
from contextlib import suppress
from functools import partial

from nodeagent.model.addresses import Address
from nodeagent.model.facts import OVSDB_SERVER, Policy
from nodeagent.ovn import names, tables
from nodeagent.ovn.names import Names
from nodeagent.ovn.rows import R
from nodeagent.ovn.switch import CENTRAL, has_central_databases
from nodeagent.ovn.tables import Acl, Chassis, Datapath, Encap, KeyedBinding, NumberedInterface, StaticRoute
from nodeagent.ovn.views import Condition, has_pair, has_uuid
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.trace.daemons import Database
from nodeagent.sources.trace.gate import Gate, Party
from nodeagent.trace.pipeline import ACL_PRIORITY_OFFSET, LogicalFlow
from nodeagent.trace.wiring import Arrival, CannotTrace, Port, pod_addresses

_PREFIX_LENGTHS = {4: (23, 24, 32, 22, 25, 26, 27, 28, 29, 30, 21, 20, 19, 18, 17, 16), 6: (64, 128)}  # likeliest first


class Lookups:
    """Each raises CannotTrace. None reads a table that grows with the cluster, but by a condition."""

    def __init__(self, settings: Settings, board: Board, gate: Gate, party: Party) -> None:
        self._own = Names(settings.node_name)
        database = partial(Database, settings, gate, party)
        self._switch = database(OVSDB_SERVER, sockets.SWITCH_DATABASE, tables.SWITCH_DATABASE)
        self._north = database("the northbound database", sockets.NORTHBOUND, tables.NORTHBOUND)
        self._south = database("the southbound database", sockets.SOUTHBOUND, tables.SOUTHBOUND)
        if board.switch.value is None or has_central_databases(board.switch.value):
            why = CENTRAL if board.switch.value else "it is not known whether OVN's databases here are this node's own"
            self._north.rule_out(why)
            self._south.rule_out(why)

    def close(self) -> None:
        for database in (self._switch, self._north, self._south):
            database.close()

    async def ports(self) -> list[Port]:
        """All but the tunnels."""
        return await self._ports(("type", "!=", "geneve"))

    async def tunnels(self, far_end: str) -> list[Port]:
        """Newer releases can have one port for all peers."""
        for remote in (far_end, "flow"):
            if ports := await self._ports(has_pair("options", "remote_ip", remote)):
                return ports
        return []

    async def _ports(self, condition: Condition) -> list[Port]:
        return [_port(row) for row in (await self._switch.select(NumberedInterface, condition)).values()]

    async def _node_of(self, source: Address) -> str | None:
        """OVSDB cannot select by what a prefix contains, so each length that a node's subnet can have is tried."""
        routers = await self._north.select(tables.Router, ("name", "==", self._own.cluster_router))
        held = {uuid for router in routers.values() for uuid in router.static_routes}
        for length in _PREFIX_LENGTHS[source.version]:
            prefix = ("ip_prefix", "==", str(ipaddress.ip_network((source, length), strict=False)))
            for uuid, route in (await self._north.select(StaticRoute, prefix)).items():
                if route.peer and uuid in held:
                    return route.peer
        return None

    async def arrival(self, source: Address) -> Arrival | None:
        """None if the address is no other node's."""
        node = await self._node_of(source)
        if node is None:
            return None
        far, near, router = [
            await self._south.first(KeyedBinding, ("logical_port", "==", name))
            for name in (
                Names(node, self._own.network).transit_port,
                self._own.transit_port,
                self._own.transit_router_port,
            )
        ]
        switch = await self._south.first(Datapath, has_uuid(near.datapath))
        chassis = await self._south.first(Chassis, ("hostname", "==", node))
        encap = await self._south.first(Encap, ("chassis_name", "==", chassis.name))
        return Arrival(node, encap.ip, switch.tunnel_key, far.tunnel_key, near.tunnel_key, _mac(far), _mac(router))

    async def node_at(self, tunnel_address: Address) -> str:
        encap = await self._south.first(Encap, ("ip", "==", str(tunnel_address)))
        return (await self._south.first(Chassis, ("name", "==", encap.chassis_name))).hostname

    async def datapath(self, key: int) -> str:
        row = await self._south.first(Datapath, ("tunnel_key", "==", key))
        return f"{'router' if row.router else 'switch'} {row.name or key}"

    async def stage(self, flow: LogicalFlow) -> tuple[str, str]:
        """Its name, and the start of the UUID of the northbound row that the flow was made from."""
        narrowed = ("pipeline", "==", flow.pipeline), ("table_id", "==", flow.table), ("priority", "==", flow.priority)
        row = await _by_prefix(self._south, tables.LogicalFlow, flow.uuid_prefix, *narrowed)
        return row.stage or "", row.hint or ""

    async def policy(self, flow: LogicalFlow, hint: str, sender: Port | None, receiver: Port | None) -> Policy:
        priority = ("priority", "==", flow.priority - ACL_PRIORITY_OFFSET)
        denying = [("action", "!=", action) for action in ("allow", "allow-related", "allow-stateless")]
        acl = await _by_prefix(self._north, Acl, hint, priority, *denying)
        kind, name, direction = acl.owner_type, acl.owner_name or "", acl.direction or ""
        if kind == "NetpolNamespace":  # the default deny, which the namespace's policies share
            policies: tuple[str, ...] = ()
            if port := receiver if direction == "Ingress" else sender:
                with suppress(CannotTrace):
                    policies = await self._policies_selecting(port)
            return Policy("NetworkPolicy", name, policies, direction)
        if kind == "EgressFirewall":
            return Policy(kind, name, ("default",), "Egress")  # the only name that one can have
        if kind:
            return Policy(kind, "", (name,), direction)
        return Policy("ACL", "", (hint,), direction)

    async def _policies_selecting(self, port: Port) -> tuple[str, ...]:
        of_a_policy = has_pair("external_ids", names.OWNER_TYPE, "NetworkPolicy")
        for uuid in await self._north.select(tables.SwitchPort, ("name", "==", port.logical_port)):
            groups = await self._north.select(tables.PortGroup, ("ports", "includes", ("uuid", uuid)), of_a_policy)
            return tuple(sorted((group.owner_name or "").rpartition(":")[2] for group in groups.values()))
        return ()


def _port(row: NumberedInterface) -> Port:
    return Port(
        name=row.name,
        number=row.ofport,
        logical_port=row.logical_port or "",
        mac=row.mac or "",
        addresses=pod_addresses(row.ip_addresses or row.ip_address or ""),
        installed=row.installed == "true",
        tunnel_to=row.remote_ip or "",
    )


async def _by_prefix(database: Database, row: type[R], prefix: str, *narrowed: Condition) -> R:
    """OVSDB cannot select by a UUID's prefix, and the whole table can have a million rows."""
    for uuid in await database.search(row, *narrowed) if prefix else ():
        if uuid.startswith(prefix.zfill(8)):
            return await database.first(row, has_uuid(uuid))
    raise CannotTrace("the row is gone")


def _mac(port: KeyedBinding) -> str:
    return next(iter(port.mac), "").partition(" ")[0]
