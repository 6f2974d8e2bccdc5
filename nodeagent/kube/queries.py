"""The objects that the agent reads, but for pods and their events."""

import msgspec
from msgspec.structs import replace

from nodeagent.kube.objects import NodeObject, Object, Query, Time, Wire
from nodeagent.model.addresses import join_host_port, literal_address
from nodeagent.model.facts import MAX_BACKENDS, ApiService, Condition, Node
from nodeagent.model.text import printable


class _Port(Wire, frozen=True):
    port: int
    name: str = ""


class _ServiceSpec(Wire, frozen=True):
    cluster_ip: str = msgspec.field(default="", name="clusterIP")
    cluster_ips: tuple[str, ...] = msgspec.field(default=(), name="clusterIPs")
    ports: tuple[_Port, ...] = ()


class ServiceObject(Object, frozen=True):
    spec: _ServiceSpec

    def digest(self) -> ApiService:
        return ApiService(
            self.metadata.uid, _targets(self.spec.cluster_ips or (self.spec.cluster_ip,), self.spec.ports)
        )


class _Address(Wire, frozen=True):
    ip: str


class _Subset(Wire, frozen=True):
    addresses: tuple[_Address, ...] = ()
    ports: tuple[_Port, ...] = ()


class EndpointsObject(Object, frozen=True):
    subsets: tuple[_Subset, ...] | None = None

    def backends(self) -> tuple[str, ...]:
        targets: set[str] = set()
        for subset in self.subsets or ():
            targets.update(_targets(tuple(address.ip for address in subset.addresses), subset.ports))
        return tuple(sorted(targets)[:MAX_BACKENDS])


def _targets(hosts: tuple[str, ...], ports: tuple[_Port, ...]) -> tuple[str, ...]:
    numbers = [port.port for port in ports if port.name in ("https", "") and 0 < port.port < 65536]
    return tuple(join_host_port(ip, numbers[0]) for ip in map(literal_address, hosts) if ip and numbers)


class _Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    message: str = ""
    last_transition_time: Time | None = None


class _NodeStatus(Wire, frozen=True):
    conditions: tuple[_Condition, ...] = ()


class OwnNode(NodeObject, frozen=True):
    status: _NodeStatus = _NodeStatus()

    def digest(self) -> Node:
        node = super().digest()
        for one in self.status.conditions:
            if (one.type, one.status) == ("Ready", "False") and "NetworkPluginNotReady" in one.message:
                since = one.last_transition_time.timestamp() if one.last_transition_time else node.created_at
                return replace(node, network_not_ready=Condition(since, printable(one.message)))
        return node


def node_query(name: str) -> Query[OwnNode]:
    return Query("nodes", OwnNode, name=name)


API_SERVICE = Query("services", ServiceObject, "default", "kubernetes")
API_ENDPOINTS = Query("endpoints", EndpointsObject, "default", "kubernetes")
ETCD_OBJECTS = (
    Query("endpoints", Object, "openshift-etcd", "host-etcd-2", metadata_only=True),
    Query("configmaps", Object, "openshift-etcd", "etcd-endpoints", metadata_only=True),
)
