"""What the sources learn. These types are the snapshot format: a new field needs a default.

Times are seconds since the epoch, by the node's clock unless a field says that the cluster's clock applies.
"""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

from nodeagent.model.addresses import address, interface_address, network

T = TypeVar("T")

MANAGEMENT_PORT = "ovn-k8s-mp0"
INTEGRATION_BRIDGE = "br-int"
VSWITCHD, OVSDB_SERVER, OVN_CONTROLLER = OVS_PROCESSES = ("ovs-vswitchd", "ovsdb-server", "ovn-controller")
MAX_BACKENDS = 16
MAIN_TABLE = 254
SERVICE_TABLE = 7  # ovnkube's table for services with a local traffic policy


class Value(Struct, frozen=True, omit_defaults=True):
    """Base of all immutable records."""


class Fact(Value, Generic[T], frozen=True):
    """A value, or why there is none. With both, the value is the last known one and `problem` says why it is old."""

    value: T | None = None
    age: float = 0.0  # seconds since the value was last confirmed
    problem: str | None = None
    hint: str | None = None  # how to let the source look
    absent: bool = False  # the thing does not exist on this node, as opposed to being out of reach


# --- The kernel


class Link(Value, frozen=True):
    name: str
    up: bool
    carrier: bool
    mac: str
    mtu: int
    addresses: tuple[str, ...] = ()  # with prefix length; no fe80::

    def __post_init__(self) -> None:
        """A damaged snapshot is refused here, so that no check need doubt the kernel's addresses."""
        for text in self.addresses:
            interface_address(text)


class Route(Value, frozen=True):
    destination: str
    interface: str
    gateway: str | None = None
    table: int = MAIN_TABLE
    mtu: int | None = None

    def __post_init__(self) -> None:
        network(self.destination)
        if self.gateway is not None:
            address(self.gateway)


class Neighbour(Value, frozen=True):
    address: str
    mac: str | None


class Kernel(Value, frozen=True):
    management_port: Link | None = None
    gateway_bridge: Link | None = None
    uplinks: tuple[Link, ...] = ()
    routes: tuple[Route, ...] = ()  # through mp0, the gateway bridge and whichever link leads to the VIP
    router_neighbours: tuple[Neighbour, ...] = ()
    links_sought: tuple[str, ...] = ()  # of any other link these facts say nothing


class Sysctls(Value, frozen=True):
    """None where the kernel has no such setting."""

    ipv4_forwarding: bool | None = None  # on mp0
    ipv6_forwarding: bool | None = None  # any of the switches that can turn it on for mp0
    reverse_path_filter: int | None = None  # in effect on mp0
    conntrack_count: int | None = None
    conntrack_max: int | None = None


class Process(Value, frozen=True):
    name: str
    pid: int
    started_at: float
    stopped: bool
    cpu_seconds: float
    resident_bytes: int


class Processes(Value, frozen=True):
    running: tuple[Process, ...] = ()
    sees_host: bool = False  # else a daemon's absence from the list proves nothing


# --- Probes

VipOrigin = Literal["option", "service", "routes", "default"]
Phase = Literal["dns", "route", "connect", "tls", "http", "echo"]


class Probe(Value, frozen=True):
    target: str
    failed_phase: Phase | None = None
    detail: str = ""
    interface: str | None = None  # the one that the kernel chose
    seconds: dict[Phase, float] = {}

    @property
    def ok(self) -> bool:
        return self.failed_phase is None


class ApiPaths(Value, frozen=True):
    """The ways to the API, probed at the same moment so that they can be compared."""

    vips: tuple[Probe, ...]
    vip_origin: VipOrigin
    direct: Probe | None = None  # the configured address, where there is one
    backends: tuple[Probe, ...] = ()


class Readiness(Value, frozen=True):
    target: str
    failed_checks: tuple[str, ...] = ()


# --- Kubernetes


class ApiAddress(Value, frozen=True):
    """The API's configured address. Never the service VIP: with nothing else configured the fact is absent."""

    host: str
    port: int
    origin: str  # "--api-server", or the file that named it


class ApiSession(Value, frozen=True):
    address: str  # host:port in use
    credentials: str  # where they came from, never the secret itself


class Node(Value, frozen=True):
    uid: str
    created_at: float  # cluster's clock
    resource_version: str = ""
    annotations: dict[str, str] = {}  # OVN's only, keys in full
    labels: dict[str, str] = {}  # roles, operating system, DPU and smart NIC, node.openshift.io/os_id


class NodeLookup(Value, frozen=True):
    node: Node | None  # None: the API says that there is no such Node


class ApiService(Value, frozen=True):
    """The `default/kubernetes` Service and its Endpoints, as host:port with IPv6 in brackets."""

    uid: str
    vips: tuple[str, ...]
    backends: tuple[str, ...] = ()


class TrackedObject(Value, frozen=True):
    kind: Literal["endpoints", "configmap"]
    namespace: str
    name: str
    uid: str | None  # None: it does not exist now


class Pod(Value, frozen=True):
    namespace: str
    name: str
    uid: str
    scheduled_at: float  # cluster's clock; its creation where it has no PodScheduled condition
    annotated: bool = False
    addresses: tuple[str, ...] = ()  # bare, on the default network: from its annotation, else from its status
    migratable: bool = False  # a KubeVirt pod, which may keep another node's address
    check_target: bool = False  # OpenShift's network-check-target, and open to probes

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Pods(Value, frozen=True, cache_hash=True):
    """This node's pods, without the host-network, finished and deleted ones."""

    networked: tuple[Pod, ...] = ()
    waiting: tuple[Pod, ...] = ()  # no sign yet that the sandbox has a network


class PodEvent(Value, frozen=True):
    """The latest sandbox or volume Event of a pod that is past its grace period."""

    pod_uid: str
    reason: str
    message: str


# --- OVS and OVN


class Daemon(Value, frozen=True):
    """What a daemon's socket did when asked."""

    state: Literal["answering", "dead", "frozen"]
    detail: str = ""
    silent_for: float = 0.0  # seconds, while frozen
    lost_upcalls: int | None = None  # ovs-vswitchd
    southbound_connected: bool | None = None  # ovn-controller


class Interface(Value, frozen=True):
    name: str
    bridge: str
    type: str = ""
    error: str | None = None
    iface_id: str | None = None
    pod_uid: str | None = None
    installed: bool = False
    added_at: float | None = None  # None: it was there when the agent first looked


class Switch(Value, frozen=True, cache_hash=True):
    """The Open_vSwitch database."""

    system_id: str | None = None
    southbound_remote: str | None = None
    physical_bridge: str | None = None  # the one mapped to `physnet`
    bridges: tuple[str, ...] = ()
    interfaces: tuple[Interface, ...] = ()


class PortRecord(Value, frozen=True):
    mac: str
    addresses: tuple[str, ...]


class Southbound(Value, frozen=True):
    management_port: PortRecord | None = None
    load_balancers: dict[str, tuple[str, ...]] = {}  # the API's VIPs only, each with its backends


# --- Logs


class LogEvent(Value, frozen=True):
    """The lines of one catalogue entry about one subject, since their writer last started."""

    kind: str
    subject: str  # a bridge, port, peer or namespace/pod; empty where the entry has none
    count: int
    first_seen: float
    last_seen: float
    message: str  # the latest one, clipped
    fields: dict[str, str] = {}
    suppressed: int = 0  # at most this many more fell to the writer's rate limit
    healed: bool = False  # a later line says that it is over
    relapsed_at: float | None = None  # when it came back after that


class Log(Value, frozen=True):
    origin: str  # a path, or the journal
    events: tuple[LogEvent, ...] = ()
    claimed_management_port: PortRecord | None = None  # ovn-controller's last `Claiming` line, however old
    read_since: float | None = None  # set where the log held too much to read the whole window


NOT_READ = "not read"


class Facts(Value, frozen=True):
    kernel: Fact[Kernel] = Fact(problem=NOT_READ)
    sysctls: Fact[Sysctls] = Fact(problem=NOT_READ)
    processes: Fact[Processes] = Fact(problem=NOT_READ)

    api_paths: Fact[ApiPaths] = Fact(problem=NOT_READ)
    routers: Fact[tuple[Probe, ...]] = Fact(problem=NOT_READ)
    local_pod: Fact[tuple[Probe, ...]] = Fact(problem=NOT_READ)
    readiness: Fact[Readiness] = Fact(problem=NOT_READ)

    api_address: Fact[ApiAddress] = Fact(problem=NOT_READ)
    api_session: Fact[ApiSession] = Fact(problem=NOT_READ)
    # The cluster's revision as the API last gave it. It falls only if the API's own did.
    api_revision: Fact[int] = Fact(problem=NOT_READ)
    node: Fact[NodeLookup] = Fact(problem=NOT_READ)
    api_service: Fact[ApiService] = Fact(problem=NOT_READ)
    tracked_objects: Fact[tuple[TrackedObject, ...]] = Fact(problem=NOT_READ)
    pods: Fact[Pods] = Fact(problem=NOT_READ)
    pod_events: Fact[tuple[PodEvent, ...]] = Fact(problem=NOT_READ)

    vswitchd: Fact[Daemon] = Fact(problem=NOT_READ)
    ovsdb_server: Fact[Daemon] = Fact(problem=NOT_READ)
    ovn_controller: Fact[Daemon] = Fact(problem=NOT_READ)
    switch: Fact[Switch] = Fact(problem=NOT_READ)
    southbound: Fact[Southbound] = Fact(problem=NOT_READ)

    vswitchd_log: Fact[Log] = Fact(problem=NOT_READ)
    ovsdb_log: Fact[Log] = Fact(problem=NOT_READ)
    ovn_controller_log: Fact[Log] = Fact(problem=NOT_READ)
    # Its events have a CniFault as their kind, and namespace/pod as their subject.
    ovnkube_log: Fact[Log] = Fact(problem=NOT_READ)
