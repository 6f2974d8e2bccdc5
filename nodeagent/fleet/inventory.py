"""The cluster's nodes, and the agents' pods."""

from collections.abc import Sequence
from dataclasses import dataclass

from nodeagent.kube.client import Client
from nodeagent.kube.objects import Metadata, NodeObject, Object, Query, Wire
from nodeagent.model.addresses import literal_address
from nodeagent.model.facts import Node
from nodeagent.model.text import listed, printable

AGENT_LABEL = "app.kubernetes.io/name=nodeagent"


@dataclass(frozen=True)
class Member:
    name: str
    address: str | None
    node: Node


@dataclass(frozen=True)
class AgentPod:
    namespace: str
    name: str
    port: int | None
    phase: str
    leaving: bool

    @property
    def running(self) -> bool:
        return self.phase == "Running"


class _Address(Wire, frozen=True):
    type: str
    address: str


class _NodeStatus(Wire, frozen=True):
    addresses: tuple[_Address, ...] = ()


class _NodeObject(NodeObject, frozen=True):
    status: _NodeStatus = _NodeStatus()

    @property
    def address(self) -> str | None:
        for kind in ("InternalIP", "ExternalIP"):
            for entry in self.status.addresses:
                if entry.type == kind and (address := literal_address(entry.address)):
                    return str(address)
        return None


class _Port(Wire, frozen=True):
    container_port: int


class _Container(Wire, frozen=True):
    name: str
    ports: tuple[_Port, ...] = ()


class _PodMetadata(Metadata, frozen=True):
    deletion_timestamp: str | None = None


class _PodSpec(Wire, frozen=True):
    node_name: str = ""
    containers: tuple[_Container, ...] = ()


class _PodStatus(Wire, frozen=True):
    phase: str = "Pending"


class _PodObject(Object, frozen=True):
    metadata: _PodMetadata
    spec: _PodSpec
    status: _PodStatus = _PodStatus()

    def digest(self) -> AgentPod:
        agents = (container for container in self.spec.containers if container.name == "nodeagent")
        port = next((port.container_port for agent in agents for port in agent.ports), None)
        metadata = self.metadata
        return AgentPod(metadata.namespace, metadata.name, port, self.status.phase, bool(metadata.deletion_timestamp))


def runs_windows(node: Node | None) -> bool:
    return node is not None and node.labels.get("kubernetes.io/os") == "windows"


def note_on_windows(names: Sequence[str]) -> list[str]:
    """Such a node could never be `ok`, and so neither could the cluster."""
    return [printable(f"Left out, as Windows runs neither OVN nor an agent: {listed(sorted(names))}.")] if names else []


async def list_members(client: Client, selector: str | None = None, name: str | None = None) -> list[Member]:
    members: list[Member] = []
    query = Query("nodes", _NodeObject, name=name, labels=selector)
    await client.list(query, lambda node: members.append(Member(node.metadata.name, node.address, node.digest())))
    return members


async def list_agent_pods(client: Client, namespace: str, node: str | None = None) -> dict[str, AgentPod]:
    """By node. Only in one namespace: anyone can put the label on a pod of their own."""
    found: list[tuple[str, AgentPod]] = []
    query = Query("pods", _PodObject, namespace, fields=node and f"spec.nodeName={node}", labels=AGENT_LABEL)
    await client.list(query, lambda pod: found.append((pod.spec.node_name, pod.digest())))
    # During an update a node can have two. The one that sorts last is kept.
    return dict(sorted(found, key=lambda entry: (entry[1].running, not entry[1].leaving)))
