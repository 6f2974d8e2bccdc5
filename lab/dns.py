"""Cluster DNS as OpenShift has it: a Service whose VIP sends each node's pods to the server on their own node."""

from collections.abc import Sequence

from lab.addresses import Family, host_port
from lab.control_plane import objects
from lab.control_plane.api import Api
from lab.node import Node, logical
from lab.node.residents import AGE, DNS_NAMESPACE, DNS_PORT

_NAME = "dns-default"
_SERVICE = f"{DNS_NAMESPACE}/{_NAME}"
_PORT_NAMES = {"udp": "dns", "tcp": "dns-tcp"}


def create_service(api: Api, family: Family) -> None:
    objects.create_namespace(api, DNS_NAMESPACE)
    spec = {"clusterIP": str(family.dns_vip), "ports": _ports(port=53, targetPort=DNS_PORT)}
    api.create(f"/api/v1/namespaces/{DNS_NAMESPACE}/services", {"metadata": {"name": _NAME}, "spec": spec})
    api.create(f"/api/v1/namespaces/{DNS_NAMESPACE}/endpoints", {"metadata": {"name": _NAME}})
    objects.create_slice(api, _SERVICE, family.version, _ports(port=DNS_PORT), [])


def publish(nodes: Sequence[Node], leaving: Node | None = None) -> None:
    """Make the pods' statuses, the Endpoints and every node's load balancers agree with the servers that run."""
    api = nodes[0].api
    ready = (node for node in nodes if node.residents.dns_server.running and node is not leaving)
    serving = {node: node.residents.dns.addresses[0] for node in ready}
    addresses = [{"ip": str(address), "nodeName": node.name} for node, address in serving.items()]
    subsets = [{"addresses": addresses, "ports": _ports(port=DNS_PORT)}] if serving else None
    api.patch(f"/api/v1/namespaces/{DNS_NAMESPACE}/endpoints/{_NAME}", {"subsets": subsets})
    endpoints = [{"addresses": [each["ip"]], "nodeName": each["nodeName"]} for each in addresses]
    api.patch(objects.slice_path(DNS_NAMESPACE, _NAME), {"endpoints": endpoints})
    for node in nodes:
        pod = node.residents.dns
        api.patch(f"{pod.path}/status", {"status": pod.running_status(AGE, ready=node in serving)})
        reachable = serving if node.plan.options.tunnels else serving.keys() & {node}
        every = [host_port(serving[other], DNS_PORT) for other in reachable]
        preferred = [host_port(serving[node], DNS_PORT)] if node in serving else every
        node.ovn.nbctl(*_balancers(node, preferred, every))


def _balancers(node: Node, on_switch: list[str], on_router: list[str]) -> logical.Commands:
    plan = node.plan
    vip = host_port(plan.families[0].dns_vip, 53)
    # ovnkube merges load balancers that are alike.
    places = {"router+switch": on_switch} if on_switch == on_router else {"switch": on_switch, "router": on_router}
    commands: logical.Commands = []
    for protocol in _PORT_NAMES:
        for place in ("router+switch", "switch", "router"):
            commands.append(["--if-exists", "lb-del", logical.balancer_name(plan, _SERVICE, protocol, place)])
        for place, backends in places.items():
            commands += logical.balancer(plan, _SERVICE, protocol, place, vip, backends)
    return commands


def _ports(**numbers: int) -> list[dict[str, object]]:
    return [{"name": name, "protocol": protocol.upper(), **numbers} for protocol, name in _PORT_NAMES.items()]
