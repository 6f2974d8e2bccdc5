"""A row type for each table that is read. To read more of a table in one place alone, subclass its type."""

from nodeagent.model.text import printable
from nodeagent.ovn import names
from nodeagent.ovn.rows import Row, key

SWITCH_DATABASE, NORTHBOUND, SOUTHBOUND = "Open_vSwitch", "OVN_Northbound", "OVN_Southbound"
MAX_BACKENDS = 64  # of one VIP, in a fact

_IDS = "external_ids"

# ---- Open vSwitch. None of these columns changes by itself, as statistics do, so an idle node sends nothing.


class Identity(Row, frozen=True):
    table = "Open_vSwitch"
    system_id: str | None = key(_IDS, "system-id")
    southbound_remote: str | None = key(_IDS, "ovn-remote")
    bridge_mappings: str | None = key(_IDS, "ovn-bridge-mappings")
    encap_ips: str | None = key(_IDS, "ovn-encap-ip")
    is_interconnect: str | None = key(_IDS, "ovn-is-interconn")
    dpu_host_name: str | None = key(_IDS, "host-k8s-nodename")


class Bridge(Row, frozen=True):
    table = "Bridge"
    name: str = ""
    ports: tuple[str, ...] = ()
    uplink: str | None = key(_IDS, "bridge-uplink")
    # ovn-controller notes a conntrack zone on br-int for each logical router and switch that this node takes part in.
    router_zone: str | None = key(_IDS, f"ct-zone-{names.Names('').cluster_router}_dnat")
    transit_zone: str | None = key(_IDS, f"ct-zone-{names.Names('').transit_switch}_dnat")


class Port(Row, frozen=True):
    table = "Port"
    interfaces: tuple[str, ...] = ()


class Interface(Row, frozen=True):
    table = "Interface"
    name: str = ""
    type: str = ""
    error: str | None = None
    admin_state: str | None = None
    logical_port: str | None = key(_IDS, "iface-id")
    pod_uid: str | None = key(_IDS, "iface-id-ver")
    installed: str | None = key(_IDS, "ovn-installed")
    ip_addresses: str | None = key(_IDS, "ip_addresses")
    network: str | None = key(_IDS, names.NETWORK)
    nad: str | None = key(_IDS, names.NAD)
    peer: str | None = key("options", "peer")
    remote_ip: str | None = key("options", "remote_ip")
    tunnel_port: str | None = key("options", "dst_port")
    ipsec_peer: str | None = key("options", "remote_name")  # ovn-controller sets it only while IPsec is on


class NumberedInterface(Interface, frozen=True):
    """With what a trace needs to put a packet in."""

    ofport: int = 0
    mac: str | None = key(_IDS, "attached_mac")
    ip_address: str | None = key(_IDS, "ip_address")  # before dual stack


# ---- Both of OVN's databases


class NorthboundGlobal(Row, frozen=True):
    table = "NB_Global"
    heartbeat: str | None = key("options", "e2e_timestamp")


class SouthboundGlobal(NorthboundGlobal, frozen=True):
    table = "SB_Global"


class LoadBalancer(Row, frozen=True):
    table = "Load_Balancer"
    name: str = ""
    vips: dict[str, str] = {}  # noqa: RUF012

    def backends(self) -> dict[str, tuple[str, ...]]:
        """Of each VIP, in order and up to a bound."""
        return {
            vip: tuple(map(printable, sorted(filter(None, listed.split(",")))[:MAX_BACKENDS]))
            for vip, listed in self.vips.items()
        }


class NorthboundBalancer(LoadBalancer, frozen=True):
    # Groups of many switches and routers hold these, and each one outside the default network has the key.
    network: str | None = key(_IDS, names.NETWORK)


class SouthboundBalancer(LoadBalancer, frozen=True):
    is_optional = True


# ---- Northbound


class Holder(Row, frozen=True):
    """A router or a switch. The rows that it holds are on its network, whatever they say themselves."""

    name: str = ""
    named_network: str | None = key(_IDS, names.NETWORK)

    @property
    def network(self) -> str:
        return self.named_network or names.DEFAULT_NETWORK


class LogicalSwitch(Holder, frozen=True):
    table = "Logical_Switch"
    topology: str | None = key(_IDS, names.TOPOLOGY)
    role: str | None = key(_IDS, names.ROLE)


class Router(Holder, frozen=True):
    table = "Logical_Router"
    static_routes: tuple[str, ...] = ()
    nat: tuple[str, ...] = ()


class StaticRoute(Row, frozen=True):
    table = "Logical_Router_Static_Route"
    ip_prefix: str = ""
    peer: str | None = key(_IDS, names.PEER)


class SourceRoute(Row, frozen=True):
    table = StaticRoute.table
    ip_prefix: str = ""


class Nat(Row, frozen=True):
    table = "NAT"
    logical_ip: str = ""


class SwitchPort(Row, frozen=True):
    table = "Logical_Switch_Port"
    name: str = ""


class PortGroup(Row, frozen=True):
    table = "Port_Group"
    owner_name: str | None = key(_IDS, names.OWNER_NAME)


class Acl(Row, frozen=True):
    table = "ACL"
    owner_type: str | None = key(_IDS, names.OWNER_TYPE)
    owner_name: str | None = key(_IDS, names.OWNER_NAME)
    direction: str | None = key(_IDS, "direction")


# ---- Southbound


class PortBinding(Row, frozen=True):
    table = "Port_Binding"
    logical_port: str = ""
    mac: tuple[str, ...] = ()  # each reads "MAC ADDRESS...", or is a keyword such as "unknown"


class KeyedBinding(PortBinding, frozen=True):
    """With what names the port in a tunnel's header."""

    tunnel_key: int = 0
    datapath: str = ""


class Datapath(Row, frozen=True):
    table = "Datapath_Binding"
    tunnel_key: int = 0
    name: str | None = key(_IDS, "name")
    router: str | None = key(_IDS, "logical-router")


class LogicalFlow(Row, frozen=True):
    table = "Logical_Flow"
    stage: str | None = key(_IDS, "stage-name")
    hint: str | None = key(_IDS, "stage-hint")


class Chassis(Row, frozen=True):
    table = "Chassis"
    name: str = ""
    hostname: str = ""


class Encap(Row, frozen=True):
    table = "Encap"
    chassis_name: str = ""
    ip: str = ""
