"""What Open vSwitch and OVN say over their sockets."""

from typing import Literal

from nodeagent.model.facts.fact import Value
from nodeagent.model.facts.probes import Probe

INTEGRATION_BRIDGE = "br-int"
VSWITCHD, OVSDB_SERVER, OVN_CONTROLLER = OVS_PROCESSES = ("ovs-vswitchd", "ovsdb-server", "ovn-controller")


class _WithVersion(Value, frozen=True, kw_only=True):
    """By name only, so that the released fields of Daemon's subclasses keep their places."""

    version: str | None = None  # of ovs-vswitchd and ovn-controller, as they last gave it


class Daemon(_WithVersion, frozen=True):
    """What a daemon's socket did when asked."""

    state: Literal["answering", "dead", "frozen", "paused"]  # only ovn-controller is ever `paused`
    detail: str = ""
    silent_for: float = 0.0  # seconds, while frozen
    lost_upcalls: int | None = None  # ovs-vswitchd
    southbound_connected: bool | None = None  # ovn-controller


class Interface(Value, frozen=True, gc=False):
    name: str
    bridge: str
    type: str = ""
    error: str | None = None
    iface_id: str | None = None
    pod_uid: str | None = None
    installed: bool = False
    added_at: float | None = None  # None: it was there when the agent first looked
    peer: str | None = None  # a patch port's other end
    ip_addresses: str | None = None  # a pod's, as ovnkube wrote them: with prefix lengths and commas
    # A pod's network, and its NetworkAttachmentDefinition. None where ovnkube names none, as on the default network.
    network: str | None = None
    nad: str | None = None
    is_down: bool = False  # a pod's, at the host's end. A database file does not keep it
    remote_ip: str | None = None  # a tunnel's far end


class Switch(Value, frozen=True, cache_hash=True):
    """The Open_vSwitch database."""

    system_id: str | None = None
    southbound_remote: str | None = None
    physical_bridge: str | None = None  # the one mapped to `physnet`
    bridges: tuple[str, ...] = ()
    interfaces: tuple[Interface, ...] = ()
    encap_ips: tuple[str, ...] = ()  # where this node's tunnels end
    named_uplinks: tuple[tuple[str, str], ...] = ()  # each bridge that has `bridge-uplink`, with its value
    lacks_transit_switch: bool = False  # each node has its own OVN databases, and no logical switch joins them
    dpu_host_name: str | None = None  # on a DPU, the Node that it serves
    geneve_port: int | None = None  # the tunnels' UDP port. None: there is no tunnel
    has_ipsec: bool = False  # the tunnels are to be encrypted
    bridge_mappings: tuple[tuple[str, str], ...] | None = None  # physical networks and their bridges, if known


class OvnNetwork(Value, frozen=True):
    """A user-defined or secondary network, as its switches in the node's own northbound database describe it."""

    name: str
    topology: str  # layer3, layer2 or localnet
    role: str = ""  # primary or secondary. Older releases do not say


class PortRecord(Value, frozen=True):
    mac: str
    addresses: tuple[str, ...]


class Southbound(Value, frozen=True):
    management_port: PortRecord | None = None
    load_balancers: dict[str, tuple[str, ...]] = {}  # the API's VIPs only, each with its backends
    dns_backends: dict[str, tuple[str, ...]] = {}  # of cluster DNS's VIPs, as this node's pods get them

    def lacks_dns(self, queries: tuple[Probe, ...]) -> bool:
        return all(self.dns_backends.get(query.target) == () for query in queries)
