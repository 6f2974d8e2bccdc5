"""Reduces a pod to the few facts that the checks need."""

import sys
from collections.abc import Iterable
from ipaddress import ip_address
from itertools import product
from typing import Literal

import msgspec
from msgspec.structs import replace

from nodeagent.kube.containers import ContainerStatus
from nodeagent.kube.objects import Metadata, Object, Query, Time, Wire
from nodeagent.model.facts import Container, NetworkPod, Pod, Pods, ovnkube
from nodeagent.model.text import printable

_CHECK_TARGET = ("openshift-network-diagnostics", "network-check-target")
_MAX_ATTACHMENTS = 16
_CANARY = "nodeagent-canary"
_FINISHED = ("Succeeded", "Failed")
_SANDBOX_CONDITIONS = ("PodReadyToStartContainers", "PodHasNetwork")  # the second is its earlier name

_NETWORK_PODS = {
    *product(ovnkube.OVNKUBE_NAMESPACES, (*ovnkube.OVNKUBE_NODE_APPS, ovnkube.OVNKUBE_MASTER_APP, ovnkube.IPSEC_APP)),
    *product(ovnkube.MULTUS_NAMESPACES, (ovnkube.MULTUS_APP, ovnkube.MULTUS_PLUGINS_APP)),
}

# A pod with whether its sandbox has a network; one of ovnkube or Multus; or one that is being deleted.
Entry = tuple[Pod, bool] | NetworkPod | Pod


class _Annotations(Wire, frozen=True):
    networks: str | None = msgspec.field(default=None, name="k8s.ovn.org/pod-networks")
    legacy_network: str | None = msgspec.field(default=None, name="ovn")
    default_network: str | None = msgspec.field(default=None, name="v1.multus-cni.io/default-network")


class _Labels(Wire, frozen=True):
    app: str = ""
    name: str = msgspec.field(default="", name="app.kubernetes.io/name")
    kubevirt: str = msgspec.field(default="", name="kubevirt.io")


class _PodMetadata(Metadata, frozen=True):
    deletion_timestamp: Time | None = None
    annotations: _Annotations = _Annotations()
    labels: _Labels = _Labels()


class _Named(Wire, frozen=True):
    name: str = ""


class _Spec(Wire, frozen=True):
    host_network: bool = False
    restart_policy: str = "Always"
    containers: tuple[_Named, ...] = ()


class _Condition(Wire, frozen=True):
    type: str
    status: str
    last_transition_time: Time | None = None


class _PodIP(Wire, frozen=True):
    ip: str = ""


class _Status(Wire, frozen=True):
    phase: str = ""
    start_time: Time | None = None
    pod_ip: str = msgspec.field(default="", name="podIP")
    pod_ips: tuple[_PodIP, ...] = msgspec.field(default=(), name="podIPs")
    conditions: tuple[_Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()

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

    def sandbox_lost_at(self, restart_policy: str) -> float | None:
        """An address and the traces of containers outlast a sandbox. The condition follows the sandbox alone."""
        gone = next((c for c in self.conditions if c.type in _SANDBOX_CONDITIONS and c.status == "False"), None)
        if gone is None or gone.last_transition_time is None or not (self.has_network or self.phase == "Running"):
            return None
        containers = self.container_statuses
        is_back = any(container.has_sandbox for container in self.init_container_statuses + containers)
        # The kubelet stops a finished pod's sandbox before it posts the pod's last phase.
        is_over = all(container.has_finished(restart_policy) for container in containers)
        return None if is_back or is_over else gone.last_transition_time.timestamp()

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
        """None for a pod that neither needs the pod network nor provides it."""
        metadata = self.metadata
        if self.status.phase in _FINISHED:
            return None
        if self.spec.host_network:
            return self._network_pod() if (metadata.namespace, metadata.labels.app) in _NETWORK_PODS else None
        network = _default_network(metadata.annotations) or _Network()
        cidrs = network.ip_addresses or [network.ip_address]
        assigned, length = _bare(cidrs), cidrs[0].partition("/")[2]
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
            prefix_length=int(length) if length.isdecimal() and len(length) < 4 else None,
            sandbox_lost_at=self.status.sandbox_lost_at(self.spec.restart_policy),
            attachments=_attachments(metadata.annotations),
            has_other_default_network=metadata.annotations.default_network is not None,
        )
        if metadata.deletion_timestamp:
            return pod
        return pod, self.status.has_network and pod.sandbox_lost_at is None

    def _network_pod(self) -> NetworkPod:
        metadata, status = self.metadata, self.status
        reported = {container.name: container.digest() for container in status.container_statuses}
        return NetworkPod(
            namespace=metadata.namespace,
            name=metadata.name,
            app=metadata.labels.app,
            started_at=status.start_time.timestamp() if status.start_time else metadata.created_at,
            containers=tuple(reported.get(one.name, Container(one.name)) for one in self.spec.containers),
            deleted_at=metadata.deletion_timestamp.timestamp() if metadata.deletion_timestamp else None,
        )


def _default_network(annotations: _Annotations) -> _Network | None:
    try:
        if annotations.networks is not None:
            return msgspec.json.decode(annotations.networks, type=_Networks).default
        return msgspec.json.decode(annotations.legacy_network or "{}", type=_Network)
    except (msgspec.DecodeError, RecursionError):
        return None


def _attachments(annotations: _Annotations) -> tuple[tuple[str, tuple[str, ...]], ...]:
    try:
        networks = msgspec.json.decode(annotations.networks or "{}", type=dict[str, _Network])
    except (msgspec.DecodeError, RecursionError):
        return ()
    others = [nad for nad in networks if "/" in nad][:_MAX_ATTACHMENTS]
    return tuple((sys.intern(printable(nad)), _bare(networks[nad].ip_addresses or [])) for nad in others)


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
    leaving: list[Pod] = []
    network: list[NetworkPod] = []
    for entry in entries:
        if isinstance(entry, Pod):
            leaving.append(entry)
        elif isinstance(entry, NetworkPod):
            network.append(entry)
        else:
            pod, has_network = entry
            (networked if has_network else waiting).append(pod)
    terminating = tuple(pod for pod in leaving if pod.annotated)
    return Pods(tuple(networked), tuple(waiting), tuple(pod.key for pod in leaving), tuple(network), terminating)


def with_departed(pods: Pods, before: Pods | None, now: float) -> Pods:
    """Keeps a pod that the node needs, as deleted, until another has come, so that the gap can be timed."""
    present = {pod.app for pod in pods.network}
    needed = {*ovnkube.OVNKUBE_NODE_APPS, ovnkube.OVNKUBE_MASTER_APP}
    needed |= {ovnkube.MULTUS_APP} if ovnkube.MULTUS_PLUGINS_APP in present else set()
    departed = tuple(
        pod if pod.deleted_at else replace(pod, deleted_at=now)
        for pod in (before.network if before else ())
        if pod.app in needed - present
        and not (pod.app in ovnkube.OVNKUBE_NODE_APPS and present.intersection(ovnkube.OVNKUBE_NODE_APPS))
    )
    return replace(pods, network=pods.network + departed) if departed else pods
