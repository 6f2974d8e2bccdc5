"""What only a trace or OVN's own records can show."""

from contextlib import ExitStack
from ipaddress import ip_address

from lab.addresses import API_PORT, host_port
from lab.control_plane.objects import KUBERNETES_ENDPOINTS
from lab.faults.fault import POD_VIP, VIP, WITH_CANARY, WITH_PEERS, Fault
from lab.faults.pod_path import delete_source_route
from lab.node import Node, gateway, logical
from lab.node.ovs import entries


def misdirect_vip(node: Node, undo: ExitStack) -> None:
    _set_backends(node, undo, host_port(node.plan.families[0].api_server(0), API_PORT + 1))


def empty_vip(node: Node, undo: ExitStack) -> None:
    _set_backends(node, undo, "")


def lose_gateway_flows(node: Node, undo: ExitStack) -> None:
    undo.callback(gateway.add_flows, node.ovs, node.plan)
    node.ovs.delete_flows(gateway.BRIDGE, "in_port=LOCAL")


def name_old_uplink(node: Node, undo: ExitStack) -> None:
    """ovnkube's flow for Geneve has the uplink's port number, which changes when the uplink is added again."""
    geneve = "udp,in_port=LOCAL,tp_dst=6081"
    undo.callback(node.ovs.delete_flows, gateway.BRIDGE, geneve)
    node.ovs.add_flows(gateway.BRIDGE, [f"priority=200,{geneve},actions=output:999"])


def lose_hosted_proxy(node: Node, undo: ExitStack) -> None:
    """The API's only endpoint becomes an address on the node's `lo`, where nothing listens."""
    proxy = "fd00::1" if ":" in str(node.control_plane.addresses[0]) else "172.20.0.1"
    node.ip(f"address add {proxy} dev lo")
    undo.callback(node.run, "ip", "address", "flush", "dev", "lo", "to", proxy)
    subsets = [{"addresses": [{"ip": proxy}], "ports": [{"name": "https", "port": API_PORT}]}]
    undo.callback(node.api.patch, KUBERNETES_ENDPOINTS, {"subsets": node.api.get(KUBERNETES_ENDPOINTS)["subsets"]})
    node.api.patch(KUBERNETES_ENDPOINTS, {"subsets": subsets})
    _set_backends(node, undo, host_port(ip_address(proxy), API_PORT))


def _set_backends(node: Node, undo: ExitStack, backends: str) -> None:
    (row,) = node.ovn.find("Load_Balancer", f'name="{logical.api_balancer(node.plan)}"')
    earlier = node.run("ovn-nbctl", "get", "Load_Balancer", row, "vips").stdout.strip()
    undo.callback(node.ovn.nbctl, ["set", "Load_Balancer", row, f"vips={earlier}"])
    node.ovn.nbctl(["set", "Load_Balancer", row, *entries("vips", {node.plan.vip: backends})])


_CURRENT = {"layout": "current"}
FAULTS = {
    "hosted-proxy-down": Fault(
        "The node's own proxy to a hosted API server is dead",
        "APIServerProxyDown",
        lose_hosted_proxy,
        _CURRENT,
        symptoms=(VIP,),
    ),
    "balancer-stale": Fault(
        "OVN sends the service VIP to a port that is no endpoint",
        "ServiceLoadBalancerStale",
        misdirect_vip,
        _CURRENT,
        symptoms=(VIP,),
    ),
    "balancer-emptied": Fault(
        "OVN's load balancer for the service VIP loses its backends",
        "ServiceLoadBalancerStale",
        empty_vip,
        WITH_CANARY,
        symptoms=(VIP, POD_VIP),
    ),
    "gateway-flows-lost": Fault(
        "br-ex loses the flow that hands services to OVN",
        "PacketDroppedByFlow",
        lose_gateway_flows,
        _CURRENT,
        symptoms=(VIP,),
    ),
    "uplink-renumbered": Fault(
        "br-ex still sends Geneve to the uplink's old port number",
        "PacketDroppedByFlow",
        name_old_uplink,
        WITH_PEERS,
        symptoms=("TunnelsUnreachable",),
    ),
    "src-route-lost-unprobed": Fault(
        "The cluster router loses the pods' route out, on a node with no canary",
        "PacketDroppedByFlow",
        delete_source_route,
        _CURRENT | {"canary": False},
    ),
}
