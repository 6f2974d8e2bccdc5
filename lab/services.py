"""A tenant's Service, in the API and in each node's OVN."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from lab.addresses import host_port
from lab.control_plane.objects import create_slice, slice_path
from lab.node import Node, logical
from lab.node.gateway import BRIDGE, UPLINK
from lab.node.pod import Pod

PORT, TARGET_PORT, NODE_PORT = 80, 8080, 30080
_COOKIE = "cookie=0x30080"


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
    backends = [host_port(pod.addresses[0], TARGET_PORT) for pod in pods]
    with ExitStack() as undo:
        spec = {"type": "NodePort", "clusterIP": str(address), "ports": ports}
        api.create(services, {"metadata": {"name": name}, "spec": spec})
        undo.callback(api.delete, f"{services}/{name}")
        create_slice(api, f"{namespace}/{name}", family.version, [{"port": TARGET_PORT}], endpoints(pods))
        undo.callback(api.delete, slice_path(namespace, name))
        for node in nodes:
            _balance(node, undo, f"{namespace}/{name}", host_port(address, PORT), backends)
        yield host_port(address, PORT)


def _balance(node: Node, undo: ExitStack, key: str, vip: str, backends: list[str]) -> None:
    plan = node.plan
    node_port = host_port(plan.address, NODE_PORT)
    for place, address in (("router+switch", vip), ("router", node_port), ("switch", node_port)):
        node.ovn.nbctl(*logical.balancer(plan, key, "tcp", place, address, backends))
        undo.callback(node.ovn.nbctl, ["lb-del", logical.balancer_name(plan, key, "tcp", place)])
    if not plan.local_gateway:
        tcp = "tcp" + "6" * (plan.address.version == 6)
        patch = node.run("ovs-vsctl", "get", "Interface", f"patch-{BRIDGE}_{plan.name}-to-br-int", "ofport").stdout
        actions = f"mod_dl_dst:{plan.gateway_router_mac},output:{int(patch)}"
        inward = f"in_port={UPLINK},{tcp},tp_dst={NODE_PORT},actions={actions}"
        outward = f"in_port={int(patch)},{tcp},tp_src={NODE_PORT},actions=output:{UPLINK}"
        node.ovs.add_flows(BRIDGE, [f"{_COOKIE},priority=110,{flow}" for flow in (inward, outward)])
        undo.callback(node.ovs.delete_flows, BRIDGE, f"{_COOKIE}/-1")
