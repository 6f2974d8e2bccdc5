"""A node of the size that the limits on the agent's load are stated for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from benchmarks.node.bulk import Operation, hold, insert, transact
from benchmarks.node.footprint import USUAL_PODS, add_pods
from benchmarks.node.networks import add_networks
from benchmarks.node.peers import add_peers
from lab.cluster import Lab
from lab.node import Node
from lab.node.pod import Pod

PEERS, BALANCERS, ACLS, NETWORKS = 500, 5000, 2000, 20
_FIRST_VIP, _FIRST_PORT = 1000, 10000


@contextmanager
def large_lab(**options: Any) -> Iterator[Lab]:
    """Its first node is large. The two others are real peers. Takes the lab's options."""
    with Lab(**{"nodes": 3, "tunnels": True, "canary": True, "snat": "pod"} | options) as lab:
        enlarge(lab.node)
        yield lab


def enlarge(node: Node) -> None:
    add_pods(node, USUAL_PODS)
    pods = [pod for pod in node.pods.all if not pod.wired]
    _add_acls(node, pods)
    peers = add_peers(node, PEERS - len(node.peers))
    add_balancers(node)
    add_networks(node, NETWORKS, peers)  # last, as it makes every later change slow
    node.wait_until_healthy()


def service(node: Node, index: int) -> str:
    """The VIP and port of one of the load balancers."""
    return f"{node.plan.families[0].services[_FIRST_VIP + index]}:80"


def denied_packet(node: Node) -> tuple[str, str]:
    """A source and a destination that one of the ACLs drops."""
    pod = [pod for pod in node.pods.all if not pod.wired][1]
    return f"{pod.namespace}/{pod.name}", f"198.51.100.9:{_FIRST_PORT + 1}"


def _add_acls(node: Node, pods: Sequence[Pod]) -> None:
    """Each pod has a port group. Half of the ACLs deny, so that naming one has many to choose from."""
    node.ovn.nbctl(*(["pg-add", f"large{index}", pod.logical_port] for index, pod in enumerate(pods)))
    operations: list[Operation] = []
    for index in range(ACLS):
        group = f"large{index % len(pods)}"
        action, priority, owner = (
            ("drop", 1000, "NetpolNamespace") if index % 2 else ("allow-related", 1001, "NetworkPolicy")
        )
        ids = {"k8s.ovn.org/owner-type": owner, "k8s.ovn.org/name": f"tenant-{index}", "direction": "Egress"}
        acl = insert(
            "ACL",
            f"acl{index}",
            match=f"inport == @{group} && tcp.dst == {_FIRST_PORT + index}",
            action=action,
            priority=priority,
            direction="from-lport",
            options={"apply-after-lb": "true"},
            external_ids=ids,
        )
        operations += hold("Port_Group", group, "acls", [acl])
    transact(node, "nb", operations)


def add_balancers(node: Node) -> None:
    """As ovnkube does, they are in one group, which the node's switch and gateway router both have."""
    holders = ("Logical_Switch", node.name), ("Logical_Router", node.plan.gateway_router)
    node.ovn.nbctl(
        ["--id=@group", "create", "Load_Balancer_Group", "name=clusterLBGroup"],
        *(["add", *holder, "load_balancer_group", "@group"] for holder in holders),
    )
    backends = ",".join(f"{peer.check_target.addresses[0]}:8080" for peer in node.peers or [node])
    balancers = [
        insert(
            "Load_Balancer",
            f"balancer{index}",
            name=f"Service_tenant-{index}/web_TCP_cluster",
            protocol="tcp",
            options={"reject": "true"},
            vips={service(node, index): backends},
            external_ids={"k8s.ovn.org/kind": "Service", "k8s.ovn.org/owner": f"tenant-{index}/web"},
        )
        for index in range(BALANCERS)
    ]
    transact(node, "nb", hold("Load_Balancer_Group", "clusterLBGroup", "load_balancer", balancers))
