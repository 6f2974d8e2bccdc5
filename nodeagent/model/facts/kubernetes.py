"""What the API says of this node, its pods and the API itself."""

from typing import Literal

from nodeagent.model.facts.fact import Value
from nodeagent.model.facts.ovnkube import NetworkPod

SANDBOX_FAILED = "FailedCreatePodSandBox"  # the reason of the kubelet's Event
CREDENTIALS_REFUSED = "(401)"  # in the problem of `api_session`, which a stored snapshot has only as text


class ApiAddress(Value, frozen=True):
    """The API's configured address. Never the service VIP: with nothing else configured the fact is absent."""

    host: str
    port: int
    origin: str  # "--api-server", or the file that named it


class ApiSession(Value, frozen=True):
    address: str  # host:port in use
    credentials: str  # where they came from, never the secret itself


class Condition(Value, frozen=True):
    since: float
    message: str


class Node(Value, frozen=True):
    uid: str
    created_at: float  # cluster's clock
    resource_version: str = ""
    annotations: dict[str, str] = {}  # OVN's only, keys in full
    labels: dict[str, str] = {}  # roles, operating system, DPU and smart NIC, node.openshift.io/os_id

    network_not_ready: Condition | None = None  # Ready is False, and the kubelet blames the network plugin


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
    prefix_length: int | None = None  # of its first address, from its annotation
    canary: Literal["running", "waiting"] | None = None  # None unless it has the canary's label
    sandbox_lost_at: float | None = None  # it has run, and needs a new sandbox, as after a reboot
    # The other entries of its annotation: each NetworkAttachmentDefinition, with the pod's bare addresses on it.
    attachments: tuple[tuple[str, tuple[str, ...]], ...] = ()
    has_other_default_network: bool = False  # Multus was told to give it one, so it may have no port for OVN's

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def waiting_since(self) -> float:
        return max(self.scheduled_at, self.sandbox_lost_at or 0)


class Pods(Value, frozen=True, cache_hash=True):
    """This node's pods. The first two groups leave out the host-network, finished and deleted ones."""

    networked: tuple[Pod, ...] = ()
    waiting: tuple[Pod, ...] = ()  # no sign yet that the sandbox has a network
    leaving: tuple[str, ...] = ()  # namespace/name of those that are being deleted, and may still have a sandbox
    network: tuple[NetworkPod, ...] = ()
    terminating: tuple[Pod, ...] = ()  # those of `leaving` that hold an address from ovnkube


class PodEvent(Value, frozen=True):
    """The latest sandbox or volume Event of a pod that is past its grace period."""

    pod_uid: str
    reason: str
    message: str
