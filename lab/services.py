"""A tenant's Service, in the API and in each node's OVN."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from lab.addresses import Address, host_port
from lab.control_plane.objects import create_slice, slice_path
from lab.node import Node, logical
from lab.node.gateway import BRIDGE, UPLINK
from lab.node.ovs import entries
from lab.node.pod import Pod

PORT, TARGET_PORT, NODE_PORT = 80, 8080, 30080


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
def service(
    nodes: Sequence[Node], name: str, pods: Sequence[Pod], protocol: str = "tcp", external: Address | None = None
) -> Iterator[str]:
    """With a node port, and perhaps a load balancer's address. Yields its cluster address and port.

    There can be one for each protocol. UDP's has the next address and node port after TCP's.
    """
    api, family, namespace = nodes[0].api, nodes[0].plan.families[0], pods[0].namespace
    offset = int(protocol == "udp")
    number = NODE_PORT + offset
    services, address = f"/api/v1/namespaces/{namespace}/services", family.services[80 + offset]
    ports = [{"port": PORT, "targetPort": TARGET_PORT, "nodePort": number, "protocol": protocol.upper()}]
    backends = [host_port(pod.addresses[0], TARGET_PORT) for pod in pods]
    with ExitStack() as undo:
        spec = {"type": "LoadBalancer" if external else "NodePort", "clusterIP": str(address), "ports": ports}
        api.create(services, {"metadata": {"name": name}, "spec": spec})
        undo.callback(api.delete, f"{services}/{name}")
        if external:
            api.patch(f"{services}/{name}/status", {"status": {"loadBalancer": {"ingress": [{"ip": str(external)}]}}})
        targets = [{"port": TARGET_PORT, "protocol": protocol.upper()}]
        create_slice(api, f"{namespace}/{name}", family.version, targets, endpoints(pods))
        undo.callback(api.delete, slice_path(namespace, name))
        for node in nodes:
            key, node_port = f"{namespace}/{name}", host_port(node.plan.address, number)
            for place, vip in ("router+switch", host_port(address, PORT)), ("router", node_port), ("switch", node_port):
                node.ovn.nbctl(*logical.balancer(node.plan, key, protocol, place, vip, backends))
                undo.callback(node.ovn.nbctl, ["lb-del", logical.balancer_name(node.plan, key, protocol, place)])
            _let_in(node, undo, protocol, number)
            if external:
                set_backends(node, key, protocol, host_port(external, PORT), pods)
                _let_in(node, undo, protocol, PORT, external)
        yield host_port(address, PORT)


def set_backends(node: Node, key: str, protocol: str, vip: str, pods: Sequence[Pod]) -> None:
    """Of a cluster address or a load balancer's, in this node's OVN alone."""
    backends = ",".join(host_port(pod.addresses[0], TARGET_PORT) for pod in pods)
    row = logical.balancer_name(node.plan, key, protocol, "router+switch")
    node.ovn.nbctl(["set", "Load_Balancer", row, *entries("vips", {vip: backends})])


def _let_in(node: Node, undo: ExitStack, protocol: str, port: int, address: Address | None = None) -> None:
    plan = node.plan
    if plan.local_gateway:
        return
    kind, ip = (protocol, "nw") if plan.address.version == 4 else (f"{protocol}6", "ipv6")
    to, back = (f"{kind},tp_{end}={port}" + f",{ip}_{end}={address}" * bool(address) for end in ("dst", "src"))
    patch = int(node.run("ovs-vsctl", "get", "Interface", f"patch-{BRIDGE}_{plan.name}-to-br-int", "ofport").stdout)
    inward = f"in_port={UPLINK},{to},actions=mod_dl_dst:{plan.gateway_router_mac},output:{patch}"
    outward = f"in_port={patch},{back},actions=output:{UPLINK}"
    cookie = f"cookie=0x{port}"
    node.ovs.add_flows(BRIDGE, [f"{cookie},priority=110,{flow}" for flow in (inward, outward)])
    undo.callback(node.ovs.delete_flows, BRIDGE, f"{cookie}/-1")
