"""Reduces a pod to the few facts that the checks need."""

import sys
from collections.abc import Iterable
from ipaddress import ip_address
from typing import Literal

import msgspec

from nodeagent.kube.objects import Metadata, Object, Query, Time, Wire
from nodeagent.model.facts import Pod, Pods

_CHECK_TARGET = ("openshift-network-diagnostics", "network-check-target")
_CANARY = "nodeagent-canary"
_FINISHED = ("Succeeded", "Failed")
_SANDBOX_CONDITIONS = ("PodReadyToStartContainers", "PodHasNetwork")  # the second is its earlier name
# Any other reason to wait, such as a missing image, arises only once the sandbox is there.
_REASONS_WITHOUT_SANDBOX = ("", "ContainerCreating", "PodInitializing")

Entry = tuple[Pod, bool]  # with whether its sandbox has a network


class _Annotations(Wire, frozen=True):
    networks: str | None = msgspec.field(default=None, name="k8s.ovn.org/pod-networks")
    legacy_network: str | None = msgspec.field(default=None, name="ovn")


class _Labels(Wire, frozen=True):
    app: str = ""
    name: str = msgspec.field(default="", name="app.kubernetes.io/name")
    kubevirt: str = msgspec.field(default="", name="kubevirt.io")


class _PodMetadata(Metadata, frozen=True):
    deletion_timestamp: str | None = None
    annotations: _Annotations = _Annotations()
    labels: _Labels = _Labels()


class _Spec(Wire, frozen=True):
    host_network: bool = False


class _Condition(Wire, frozen=True):
    type: str
    status: str
    last_transition_time: Time | None = None


class _Reason(Wire, frozen=True):
    reason: str = ""


class _State(Wire, frozen=True):
    waiting: _Reason = _Reason()
    running: Wire | None = None
    terminated: Wire | None = None


class _Container(Wire, frozen=True):
    state: _State = _State()
    last_state: _State = _State()

    @property
    def had_sandbox(self) -> bool:
        ran = self.state.running or self.state.terminated or self.last_state.terminated
        return bool(ran) or self.state.waiting.reason not in _REASONS_WITHOUT_SANDBOX


class _PodIP(Wire, frozen=True):
    ip: str = ""


class _Status(Wire, frozen=True):
    phase: str = ""
    pod_ip: str = msgspec.field(default="", name="podIP")
    pod_ips: tuple[_PodIP, ...] = msgspec.field(default=(), name="podIPs")
    conditions: tuple[_Condition, ...] = ()
    init_container_statuses: tuple[_Container, ...] = ()
    container_statuses: tuple[_Container, ...] = ()

    @property
    def addresses(self) -> tuple[str, ...]:
        return _bare([entry.ip for entry in self.pod_ips] or [self.pod_ip])

    @property
    def has_network(self) -> bool:
        return (
            bool(self.pod_ip or self.pod_ips)
            or any(entry.type in _SANDBOX_CONDITIONS and entry.status == "True" for entry in self.conditions)
            or any(container.had_sandbox for container in self.init_container_statuses + self.container_statuses)
        )

    @property
    def readiness(self) -> Literal["running", "waiting"]:
        """Not by the Ready condition, which a broken network or a silent kubelet takes away."""
        runs = self.phase == "Running" and all(each.state.running is not None for each in self.container_statuses)
        return "running" if runs else "waiting"

    @property
    def scheduled_at(self) -> float | None:
        for condition in self.conditions:
            if condition.type == "PodScheduled" and condition.status == "True" and condition.last_transition_time:
                return condition.last_transition_time.timestamp()
        return None


class _Network(msgspec.Struct):
    ip_addresses: list[str] | None = None
    ip_address: str = ""
    role: str = ""


class _Networks(msgspec.Struct):
    default: _Network | None = None


class PodObject(Object, frozen=True):
    metadata: _PodMetadata
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def digest(self) -> Entry | None:
        """None for a pod that needs nothing from the pod network."""
        metadata = self.metadata
        if self.spec.host_network or metadata.deletion_timestamp or self.status.phase in _FINISHED:
            return None
        network = _default_network(metadata.annotations) or _Network()
        assigned = _bare(network.ip_addresses or [network.ip_address])
        is_check_target = (metadata.namespace, metadata.labels.app) == _CHECK_TARGET
        pod = Pod(
            namespace=sys.intern(metadata.namespace),
            name=metadata.name,
            uid=metadata.uid,
            scheduled_at=self.status.scheduled_at or metadata.created_at,
            annotated=bool(assigned),
            addresses=assigned or self.status.addresses,
            migratable=metadata.labels.kubevirt == "virt-launcher",
            canary=self.status.readiness if metadata.labels.name == _CANARY else None,
            check_target=is_check_target and network.role != "infrastructure-locked",
        )
        return pod, self.status.has_network


def _default_network(annotations: _Annotations) -> _Network | None:
    try:
        if annotations.networks is not None:
            return msgspec.json.decode(annotations.networks, type=_Networks).default
        return msgspec.json.decode(annotations.legacy_network or "{}", type=_Network)
    except (msgspec.DecodeError, RecursionError):
        return None


def _bare(addresses: list[str]) -> tuple[str, ...]:
    """One of each family. Whoever makes a pod can write its annotation, and an IPv6 zone may be any text."""
    try:
        return tuple(str(ip_address(text.partition("/")[0].partition("%")[0])) for text in addresses[:2])
    except ValueError:
        return ()


def pods_query(node_name: str) -> Query[PodObject]:
    fields = ",".join([f"spec.nodeName={node_name}", *(f"status.phase!={phase}" for phase in _FINISHED)])
    return Query("pods", PodObject, fields=fields, from_cache=True)


def gather(entries: Iterable[Entry]) -> Pods:
    networked: list[Pod] = []
    waiting: list[Pod] = []
    for pod, has_network in entries:
        (networked if has_network else waiting).append(pod)
    return Pods(tuple(networked), tuple(waiting))
