"""A tenant's Service, in the API and in each node's OVN."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from lab.addresses import host_port
from lab.node import Node, logical
from lab.node.gateway import BRIDGE, UPLINK
from lab.node.pod import Pod

PORT, TARGET_PORT, NODE_PORT = 80, 8080, 30080
_COOKIE = "cookie=0x30080"


def slice_path(namespace: str, name: str = "") -> str:
    return f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices/{name}".removesuffix("/")


def endpoints(pods: Sequence[Pod]) -> list[dict[str, object]]:
    return [
        {
            "addresses": [str(pod.addresses[0])],
            "nodeName": pod.plan.name,
            "targetRef": {"kind": "Pod", "namespace": pod.namespace, "name": pod.name},
        }
        for pod in pods
    ]


@contextmanager
def service(nodes: Sequence[Node], name: str, pods: Sequence[Pod]) -> Iterator[str]:
    """Of type NodePort, in the pods' namespace. Yields its cluster address and port."""
    api, family, namespace = nodes[0].api, nodes[0].plan.families[0], pods[0].namespace
    services, address = f"/api/v1/namespaces/{namespace}/services", family.services[80]
    ports = [{"port": PORT, "targetPort": TARGET_PORT, "nodePort": NODE_PORT}]
    metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
    listed = {"addressType": f"IPv{family.version}", "endpoints": endpoints(pods), "ports": [{"port": TARGET_PORT}]}
    backends = [host_port(pod.addresses[0], TARGET_PORT) for pod in pods]
    with ExitStack() as undo:
        spec = {"type": "NodePort", "clusterIP": str(address), "ports": ports}
        api.create(services, {"metadata": metadata, "spec": spec})
        undo.callback(api.delete, f"{services}/{name}")
        api.create(slice_path(namespace), {"metadata": metadata, **listed})
        undo.callback(api.delete, slice_path(namespace, name))
        for node in nodes:
            _balance(node, undo, f"{namespace}/{name}", host_port(address, PORT), backends)
        yield host_port(address, PORT)


def _balance(node: Node, undo: ExitStack, key: str, vip: str, backends: list[str]) -> None:
    plan = node.plan
    for place, address in (("router+switch", vip), ("router", host_port(plan.address, NODE_PORT))):
        node.ovn.nbctl(*logical.balancer(plan, key, "tcp", place, address, backends))
        undo.callback(node.ovn.nbctl, ["lb-del", logical.balancer_name(plan, key, "tcp", place)])
    if not plan.local_gateway:
        match = f"in_port={UPLINK},tcp{'6' * (plan.address.version == 6)},tp_dst={NODE_PORT}"
        patch = node.run("ovs-vsctl", "get", "Interface", f"patch-{BRIDGE}_{plan.name}-to-br-int", "ofport").stdout
        actions = f"mod_dl_dst:{plan.gateway_router_mac},output:{int(patch)}"
        node.ovs.add_flows(BRIDGE, [f"{_COOKIE},priority=110,{match},actions={actions}"])
        undo.callback(node.ovs.delete_flows, BRIDGE, f"{_COOKIE}/-1")
