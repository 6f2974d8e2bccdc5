"""Further layer 3 networks in one node's OVN databases, each with its routes and transit ports to every peer."""

from ipaddress import IPv4Network

from benchmarks.node.peers import MadeUpPeer, connect
from lab.node import Node
from lab.node.logical import Commands, link
from lab.node.ovs import entries

_OWN_SUBNET = IPv4Network("10.250.0.0/24")


def network_names(number: int) -> list[str]:
    return [f"tenant{index}_net" for index in range(number)]


def add_networks(node: Node, number: int, peers: list[MadeUpPeer]) -> None:
    """They are secondary ones with no pod here, since the userspace datapath can have no VRF."""
    commands: Commands = []
    for network in network_names(number):
        router, switch, transit = (f"{network}_{name}" for name in ("ovn_cluster_router", node.name, "transit_switch"))
        ids = {"k8s.ovn.org/network": network, "k8s.ovn.org/topology": "layer3", "k8s.ovn.org/role": "secondary"}
        own_transit = f"{node.plan.families[0].transit[node.plan.node_id]}/16"
        commands += [
            ["lr-add", router],
            ["set", "Logical_Router", router, *entries("external_ids", ids)],
            *(["ls-add", name] for name in (switch, transit)),
            *(["set", "Logical_Switch", name, *entries("external_ids", ids)] for name in (switch, transit)),
            ["set", "Logical_Switch", switch, f"other_config:subnet={_OWN_SUBNET}"],
            *link(router, switch, f"rtos-{switch}", "0a:58:0a:fa:00:01", [f"{_OWN_SUBNET[1]}/24"]),
            *link(router, transit, f"rtots-{switch}", "0a:58:64:58:00:01", [own_transit]),
        ]
    node.ovn.nbctl(*commands)
    connect(node, peers, [f"{network}_" for network in network_names(number)])
