"""A copy of the few columns of the Open_vSwitch database that the checks need."""

import asyncio
import time
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from nodeagent.model.addresses import literal_address
from nodeagent.model.facts import INTEGRATION_BRIDGE, OVSDB_SERVER, Daemon, Interface, Switch
from nodeagent.model.text import printable
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import sockets
from nodeagent.sources.ovs.peer import PeerSource
from nodeagent.sources.ovs.rows import Row, Table, apply_updates, changed_map, changed_set, members
from nodeagent.sources.ovs.rpc import Command, Connection

DATABASE = "Open_vSwitch"
# None of these changes by itself, as statistics do, so an idle node sends nothing.
COLUMNS = {
    "Open_vSwitch": {"columns": ["external_ids"]},
    "Bridge": {"columns": ["name", "ports", "external_ids"]},
    "Port": {"columns": ["interfaces"]},
    "Interface": {"columns": ["name", "type", "error", "external_ids", "options"]},
}
# Posting takes time in proportion to the ports, so the changes of this many seconds are posted together.
GATHER_CHANGES = 0.1

_IDENTITY_KEYS = (
    "system-id",
    "ovn-remote",
    "ovn-bridge-mappings",
    "ovn-encap-ip",
    "ovn-is-interconn",
    "host-k8s-nodename",
)
# ovn-controller notes a conntrack zone on br-int for each logical router and switch that this node takes part in.
_ROUTER_ZONE, _TRANSIT_ZONE = "ct-zone-ovn_cluster_router_dnat", "ct-zone-transit_switch_dnat"
_BRIDGE_KEYS = ("bridge-uplink", _ROUTER_ZONE, _TRANSIT_ZONE)
_INTERFACE_KEYS = ("iface-id", "iface-id-ver", "ovn-installed", "ip_addresses")


class _Bridge(NamedTuple):
    name: str
    ports: tuple[str, ...]
    ids: dict[str, str]


def _change_bridge(bridge: _Bridge, row: Row) -> _Bridge:
    ids = changed_map(bridge.ids, row.external_ids, _BRIDGE_KEYS)
    return _Bridge(printable(row.name or bridge.name), changed_set(bridge.ports, row.ports), ids)


def _change_interface(interface: Interface, row: Row) -> Interface:
    values = interface.iface_id, interface.pod_uid, interface.installed and "true", interface.ip_addresses
    known = zip(_INTERFACE_KEYS, values, strict=True)
    ids = changed_map({key: value for key, value in known if isinstance(value, str)}, row.external_ids, _INTERFACE_KEYS)
    return replace(
        interface,
        name=printable(row.name or interface.name),
        type=interface.type if row.type is None else printable(row.type),
        # A column of at most one value is sent whole, not as a difference.
        error=interface.error if row.error is None else next(iter(members(row.error)), None),
        iface_id=ids.get("iface-id"),
        pod_uid=ids.get("iface-id-ver"),
        installed=ids.get("ovn-installed") == "true",
        peer=changed_map({"peer": interface.peer} if interface.peer else {}, row.options, ("peer",)).get("peer"),
        ip_addresses=ids.get("ip_addresses"),
    )


class Mirror:
    def __init__(self) -> None:
        self._identity = Table[dict[str, str]]({}, lambda ids, row: changed_map(ids, row.external_ids, _IDENTITY_KEYS))
        self._bridges = Table(_Bridge("", (), {}), _change_bridge)
        self._ports = Table[tuple[str, ...]]((), lambda interfaces, row: changed_set(interfaces, row.interfaces))
        self._interfaces = Table(Interface("", ""), _change_interface)

    def apply(self, updates: Raw) -> None:
        tables: tuple[Table[Any], ...] = self._identity, self._bridges, self._ports, self._interfaces
        apply_updates(updates, dict(zip(COLUMNS, tables, strict=True)))

    def switch(self, earlier: Switch | None) -> Switch:
        identity = next(iter(self._identity), {})
        mappings = (mapping.strip().partition(":") for mapping in identity.get("ovn-bridge-mappings", "").split(","))
        encap_ips = (literal_address(text.strip()) for text in identity.get("ovn-encap-ip", "").split(","))
        zones = next((bridge.ids for bridge in self._bridges if bridge.name == INTEGRATION_BRIDGE), {})
        is_own_zone = identity.get("ovn-is-interconn") == "true"
        return Switch(
            system_id=identity.get("system-id"),
            southbound_remote=identity.get("ovn-remote"),
            physical_bridge=next((bridge for network, _, bridge in mappings if network == "physnet" and bridge), None),
            bridges=tuple(sorted(bridge.name for bridge in self._bridges)),
            interfaces=tuple(sorted(self._placed_interfaces(earlier), key=attrgetter("name"))),
            encap_ips=tuple(dict.fromkeys(str(ip) for ip in encap_ips if ip)),
            named_uplinks=tuple(sorted((b.name, name) for b in self._bridges if (name := b.ids.get("bridge-uplink")))),
            lacks_transit_switch=is_own_zone and _ROUTER_ZONE in zones and _TRANSIT_ZONE not in zones,
            dpu_host_name=identity.get("host-k8s-nodename"),
        )

    def _placed_interfaces(self, earlier: Switch | None) -> list[Interface]:
        """Fills in the bridge of each, and when it came. `earlier` carries those times over a new connection."""
        rows, placed = self._interfaces.rows, []
        now = time.time() if earlier else None
        added_at = {interface.name: interface.added_at for interface in earlier.interfaces} if earlier else {}
        for bridge in self._bridges:
            for port in bridge.ports:
                for uuid in self._ports.rows.get(port, ()):
                    if interface := rows.get(uuid):
                        if interface.bridge != bridge.name:
                            came = added_at.get(interface.name, now)
                            interface = rows[uuid] = replace(interface, bridge=bridge.name, added_at=came)
                        placed.append(interface)
        return placed


class SwitchSource(PeerSource):
    name = OVSDB_SERVER
    place = sockets.SWITCH_DATABASE

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.ovsdb_server, board.switch)
        self._mirror = Mirror()
        self._changed = False

    async def converse(self, connection: Connection) -> None:
        def take(updates: Raw) -> None:
            self._mirror.apply(updates)
            if not self._changed:
                asyncio.get_running_loop().call_later(GATHER_CHANGES, self._post_changes, connection)
            self._changed = True

        if connection.is_monitoring(DATABASE):
            await connection.ask(Command.ECHO)
        else:
            self._mirror = Mirror()
            await connection.monitor(DATABASE, DATABASE, COLUMNS, take)
        self.board.ovsdb_server.set(Daemon("answering"), valid_for=self.valid_for)
        self._post()

    def _post_changes(self, connection: Connection) -> None:
        if self._changed and connection.is_monitoring(DATABASE):
            self._post()

    def _post(self) -> None:
        switch = self.board.switch.value
        if self._changed or switch is None:
            switch = self._mirror.switch(switch)
        self._changed = False
        self.board.switch.set(switch, valid_for=self.valid_for)
