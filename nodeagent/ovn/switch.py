"""The Open_vSwitch database."""

from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from nodeagent.model.addresses import literal_address
from nodeagent.model.facts import INTEGRATION_BRIDGE, Interface, Switch
from nodeagent.model.text import CLIPPED
from nodeagent.ovn import tables
from nodeagent.ovn.tables import Bridge, Identity, Port
from nodeagent.ovn.views import Query, View

GENEVE_PORT = 6081
CENTRAL = "this node has no OVN databases of its own"


def has_central_databases(switch: Switch | None) -> bool:
    """A control-plane node then has their sockets, but they hold the whole cluster and must not be given more load."""
    return bool(switch and switch.southbound_remote and not switch.southbound_remote.startswith("unix:"))


class SwitchView(View[Switch]):
    def queries(self) -> tuple[Query, ...]:
        return Query(Identity), Query(Bridge), Query(Port), Query(tables.Interface)

    def fact(self) -> Switch:
        identity, bridges = next(iter(self.rows(Identity).values()), Identity()), self.rows(Bridge).values()
        mappings = bridge_mappings(identity.bridge_mappings or "")
        encap_ips = (literal_address(text.strip()) for text in (identity.encap_ips or "").split(","))
        br_int = next((bridge for bridge in bridges if bridge.name == INTEGRATION_BRIDGE), Bridge())
        has_no_transit_zone = br_int.router_zone is not None and br_int.transit_zone is None
        tunnels = [row for row in self.rows(tables.Interface).values() if row.type == "geneve" and not row.error]
        return Switch(
            system_id=identity.system_id,
            southbound_remote=identity.southbound_remote,
            physical_bridge=next((bridge for network, bridge in mappings if network == "physnet"), None),
            bridges=tuple(sorted(bridge.name for bridge in bridges)),
            interfaces=tuple(sorted(self._interfaces(), key=attrgetter("name"))),
            encap_ips=tuple(dict.fromkeys(str(ip) for ip in encap_ips if ip)),
            named_uplinks=tuple(sorted((bridge.name, bridge.uplink) for bridge in bridges if bridge.uplink)),
            lacks_transit_switch=identity.is_interconnect == "true" and has_no_transit_zone,
            dpu_host_name=identity.dpu_host_name,
            geneve_port=_udp_port(tunnels[0]) if tunnels else None,
            has_ipsec=any(row.ipsec_peer for row in tunnels),
            bridge_mappings=None if (identity.bridge_mappings or "").endswith(CLIPPED) else mappings,
        )

    def _interfaces(self) -> Iterator[Interface]:
        ports, interfaces = self.rows(Port), self.rows(tables.Interface)
        for bridge in self.rows(Bridge).values():
            held = (uuid for port in filter(None, map(ports.get, bridge.ports)) for uuid in port.interfaces)
            for row in filter(None, map(interfaces.get, held)):
                yield Interface(
                    row.name,
                    bridge.name,
                    row.type,
                    row.error,
                    iface_id=row.logical_port,
                    pod_uid=row.pod_uid,
                    installed=row.installed == "true",
                    peer=row.peer,
                    ip_addresses=row.ip_addresses,
                    network=row.network,
                    nad=row.nad,
                    is_down=row.admin_state == "down" and row.type != "internal" and bool(row.logical_port),
                    remote_ip=row.remote_ip,
                )


def bridge_mappings(text: str) -> tuple[tuple[str, str], ...]:
    """Each physical network with its bridge."""
    pairs = (mapping.strip().partition(":") for mapping in text.split(","))
    return tuple((network, bridge) for network, _, bridge in pairs if bridge)


def _udp_port(tunnel: tables.Interface) -> int:
    text = tunnel.tunnel_port or ""
    return int(text) if text.isdecimal() and 0 < int(text) < 1 << 16 else GENEVE_PORT


def with_arrival_times(switch: Switch, earlier: Switch | None, now: float) -> Switch:
    """What was there at the first look has none."""
    if earlier is None:
        return switch
    times = {port.name: port.added_at for port in earlier.interfaces}
    timed = (replace(port, added_at=at) if (at := times.get(port.name, now)) else port for port in switch.interfaces)
    return replace(switch, interfaces=tuple(timed))
