"""What a trace needs from the node's databases: its ports before, and the names for what it found after."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from nodeagent.model.addresses import Address, Network, without_prefix
from nodeagent.model.facts import OVSDB_SERVER, Policy
from nodeagent.ovn import names, tables
from nodeagent.ovn.names import DEFAULT_NETWORK, Names
from nodeagent.ovn.rows import R, key
from nodeagent.ovn.southbound import port_record
from nodeagent.ovn.switch import CENTRAL, has_central_databases
from nodeagent.ovn.tables import Acl, Chassis, Datapath, Encap, KeyedBinding, NumberedInterface, StaticRoute
from nodeagent.ovn.views import Condition, has_pair, has_uuid
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.trace.daemons import Database
from nodeagent.sources.trace.gate import Gate, Party
from nodeagent.trace.packet import mac_bytes
from nodeagent.trace.pipeline import ACL_PRIORITY_OFFSET, LogicalFlow
from nodeagent.trace.request import Tunnel
from nodeagent.trace.wiring import SOME_MACHINE, CannotTrace, Port, pod_addresses

_PREFIX_LENGTHS = {4: (23, 24, 32, 22, 25, 26, 27, 28, 29, 30, 21, 20, 19, 18, 17, 16), 6: (64, 128)}  # likeliest first

MAX_NODE_BALANCERS = 500
MAX_UDP_BALANCERS = 500


class _Interface(NumberedInterface, frozen=True):
    pod_interface: str | None = key("external_ids", "pod-if-name")


class _BalancingRouter(tables.Holder, frozen=True):
    table = tables.Router.table
    load_balancer: tuple[str, ...] = ()


class OwnedBalancer(tables.NorthboundBalancer, frozen=True):
    protocol: str = ""
    owner: str | None = key("external_ids", names.OWNER)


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

    async def ports_with_ids(self, ids: Iterable[str]) -> list[Port]:
        conditions = (has_pair("external_ids", names.PORT_ID, each) for each in ids)
        return [_port(row) for row in (await self._switch.select_any(_Interface, conditions)).values()]

    async def tunnels(self, far_end: str) -> list[Port]:
        """Newer releases can have one port for all peers."""
        for remote in (far_end, "flow"):
            if ports := await self._ports(has_pair("options", "remote_ip", remote)):
                return ports
        return []

    async def _ports(self, condition: Condition) -> list[Port]:
        return [_port(row) for row in (await self._switch.select(_Interface, condition)).values()]

    async def node_with(self, subnets: Iterable[Network], network: str) -> str | None:
        """The other node that has one of the subnets, on a layer 3 network."""
        name = self._own._replace(network=network).cluster_router
        routers = await self._north.select(tables.Router, ("name", "==", name))
        held = {uuid for router in routers.values() for uuid in router.static_routes}
        for subnet in subnets if held else ():
            for uuid, route in (await self._north.select(StaticRoute, ("ip_prefix", "==", str(subnet)))).items():
                if route.peer and uuid in held:
                    return route.peer
        return None

    async def arrival(self, source: Address, network: str) -> Tunnel | None:
        """How another node's packets come in by the transit switch. None if the address is no other node's."""
        # OVSDB cannot select by what a prefix contains, so each length that a node's subnet can have is tried.
        subnets = (ipaddress.ip_network((source, length), strict=False) for length in _PREFIX_LENGTHS[source.version])
        node, own = await self.node_with(subnets, network), self._own._replace(network=network)
        if node is None:
            return None
        far, near, router = [
            await self._binding(name)
            for name in (Names(node, network).transit_port, own.transit_port, own.transit_router_port)
        ]
        switch = await self._south.first(Datapath, has_uuid(near.datapath))
        chassis = await self._south.first(Chassis, ("hostname", "==", node))
        encap = await self._south.first(Encap, ("chassis_name", "==", chassis.name))
        try:
            sender, macs = ipaddress.ip_address(encap.ip), (mac_bytes(_mac(far)), mac_bytes(_mac(router)))
        except ValueError:
            raise CannotTrace(f"OVN has no tunnel address or no MAC for {node}") from None
        return Tunnel(sender, switch.tunnel_key, far.tunnel_key << 16 | near.tunnel_key, *macs)

    async def _binding(self, port: str) -> KeyedBinding:
        return await self._south.first(KeyedBinding, ("logical_port", "==", port))

    async def next_hop(self, port: Port, destination: Address) -> str:
        """What ARP would answer on a user-defined network, where a MAC need not follow from the address."""
        if port.has_on_link(destination):
            datapath = (await self._binding(port.logical_port)).datapath
            neighbours = await self._south.select(KeyedBinding, ("datapath", "==", ("uuid", datapath)))
            if mac := _mac_of(destination, neighbours.values()):
                return mac
        own = self._own._replace(network=port.network)
        ports = own.router_port, own.layer2_old_router_port, own.layer2_router_port
        routers = await self._south.select_any(KeyedBinding, (("logical_port", "==", name) for name in ports))
        if port.has_on_link(destination):
            return _mac_of(destination, routers.values()) or SOME_MACHINE
        for router in routers.values():
            return _mac(router)
        raise CannotTrace(f"OVN has no router on the network {port.network}, so the pod's own routes decide")

    async def balancers_of_node_port(self, port: int, protocol: str) -> list[OwnedBalancer]:
        """All those of the Service that has it. Only a node's own rows and templates can hold a node port."""
        router = await self._north.first(_BalancingRouter, ("name", "==", self._own.gateway_router))
        if len(router.load_balancer) > MAX_NODE_BALANCERS:
            raise CannotTrace(f"{router.name} has over {MAX_NODE_BALANCERS} load balancers of its own to look through")
        places = [*map(has_uuid, router.load_balancer), has_pair("options", "template", "true")]
        for row in (await self._north.select_any(OwnedBalancer, places)).values():
            vips = (vip.rpartition(":") for vip in row.vips)
            if row.owner and row.protocol == protocol and any(number == str(port) for _, _, number in vips):
                owned = await self._north.select(OwnedBalancer, has_pair("external_ids", names.OWNER, row.owner))
                return [each for each in owned.values() if each.protocol == protocol]
        return []

    async def udp_backends(self, vip: str) -> set[str]:
        """Those that any switch or router of this node has for it."""
        is_udp = ("protocol", "==", "udp")
        if len(await self._north.search(OwnedBalancer, is_udp)) > MAX_UDP_BALANCERS:
            raise CannotTrace(f"OVN has over {MAX_UDP_BALANCERS} UDP load balancers to look through")
        rows = (await self._north.select(OwnedBalancer, is_udp)).values()
        lists = [row.vips[vip] for row in rows if vip in row.vips]
        if not lists or any("^" in backends for backends in lists):  # a template's variable
            raise CannotTrace(f"no load balancer of OVN spells out the backends of {vip}")
        return {backend for backends in lists for backend in backends.split(",")}

    async def node_at(self, tunnel_address: Address) -> str:
        encap = await self._south.first(Encap, ("ip", "==", str(tunnel_address)))
        return (await self._south.first(Chassis, ("name", "==", encap.chassis_name))).hostname

    async def datapath(self, number: int) -> str:
        row = await self._south.first(Datapath, ("tunnel_key", "==", number))
        return f"{'router' if row.router else 'switch'} {row.name or number}"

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


def _port(row: _Interface) -> Port:
    return Port(
        name=row.name,
        number=row.ofport,
        logical_port=row.logical_port or "",
        mac=row.mac or "",
        addresses=pod_addresses(row.ip_addresses or row.ip_address or ""),
        installed=row.installed == "true",
        tunnel_to=row.remote_ip or "",
        network=row.network or DEFAULT_NETWORK,
        attachment=row.nad or "",
        pod_interface=row.pod_interface or "",
    )


async def _by_prefix(database: Database, row: type[R], prefix: str, *narrowed: Condition) -> R:
    """OVSDB cannot select by a UUID's prefix, and the whole table can have a million rows."""
    for uuid in await database.search(row, *narrowed) if prefix else ():
        if uuid.startswith(prefix.zfill(8)):
            return await database.first(row, has_uuid(uuid))
    raise CannotTrace("the row is gone")


def _mac_of(ip: Address, ports: Iterable[KeyedBinding]) -> str | None:
    records = filter(None, map(port_record, ports))
    return next((r.mac for r in records if any(without_prefix(a) == ip for a in r.addresses)), None)


def _mac(port: KeyedBinding) -> str:
    return next(iter(port.mac), "").partition(" ")[0]
