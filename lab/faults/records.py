"""Rows of a pod, a peer or the gateway router that a missed event leaves wrong."""

from contextlib import ExitStack

from lab.faults.fault import LOCAL_POD, VIP, WITH_PEERS, Fault
from lab.faults.pods import add_pod
from lab.node import Node, transit
from lab.node.logical import CLUSTER_ROUTER
from lab.node.pod import Pod
from lab.node.pods import port_commands


def unbind_port(node: Node, undo: ExitStack) -> Pod:
    pod = add_pod(node, undo, age=600)
    node.ovn.nbctl(["set", "Logical_Switch_Port", pod.logical_port, "options:requested-chassis=another"])
    return pod


def disable_port(node: Node, undo: ExitStack) -> Pod:
    pod = node.check_target
    node.ovn.nbctl(["lsp-set-enabled", pod.logical_port, "disabled"])
    undo.callback(node.ovn.nbctl, ["clear", "Logical_Switch_Port", pod.logical_port, "enabled"])
    return pod


def secure_for_another_address(node: Node, undo: ExitStack) -> Pod:
    pod = node.check_target
    node.ovn.nbctl(["lsp-set-port-security", pod.logical_port, f"{pod.mac} {pod.addresses[0] + 100}"])
    undo.callback(node.ovn.nbctl, ["lsp-set-port-security", pod.logical_port])
    return pod


def unplug_check_target(node: Node, undo: ExitStack) -> Pod:
    pod = node.check_target
    node.ovs.vsctl(["del-port", pod.interface])
    undo.callback(node.ovs.vsctl, *port_commands(pod, pod.interface))
    return pod


def keep_dead_pods_port(node: Node, undo: ExitStack) -> Pod:
    """ovn-nbctl's own command for addresses would refuse."""
    pod, port = add_pod(node, undo, age=600), "default_long-gone"
    addresses = f'addresses="{pod.mac} {pod.addresses[0]}"'
    node.ovn.nbctl(["lsp-add", node.name, port], ["set", "Logical_Switch_Port", port, addresses])
    undo.callback(node.ovn.nbctl, ["lsp-del", port])
    return pod


def lose_peer_route(node: Node, undo: ExitStack) -> None:
    peer = node.peers[0].plan
    node.ovn.nbctl(*(["lr-route-del", CLUSTER_ROUTER, subnet] for subnet in peer.subnets))
    undo.callback(node.ovn.nbctl, *transit.reroute(peer))


def keep_dead_peers_route(node: Node, undo: ExitStack) -> None:
    peer = node.peers[0].plan
    subnet, hop = peer.subnets[0], peer.families[0].transit[200]
    columns = [f'ip_prefix="{subnet}"', f'nexthop="{hop}"', "external_ids:ic-node=deleted"]
    node.ovn.nbctl(
        ["--id=@route", "create", "Logical_Router_Static_Route", *columns],
        ["add", "Logical_Router", CLUSTER_ROUTER, "static_routes", "@route"],
    )
    undo.callback(node.ovn.nbctl, ["--if-exists", "lr-route-del", CLUSTER_ROUTER, subnet, hop])


def keep_old_tunnel_address(node: Node, undo: ExitStack) -> None:
    peer = node.peers[0].plan
    encap = node.run("ovn-sbctl", "get", "Chassis", peer.chassis_id, "encaps").stdout.strip("[]\n")
    node.ovn.sbctl(["set", "Encap", encap, f'ip="{peer.families[0].machines[240]}"'])
    undo.callback(node.ovn.sbctl, ["set", "Encap", encap, f'ip="{peer.address}"'])


def lose_default_route(node: Node, undo: ExitStack) -> None:
    router, family = node.plan.gateway_router, node.plan.families[0]
    node.ovn.nbctl(["lr-route-del", router, family.anywhere])
    undo.callback(node.ovn.nbctl, ["lr-route-add", router, family.anywhere, family.gateway, f"rtoe-{router}"])


def learn_wrong_mac(node: Node, undo: ExitStack) -> None:
    router = node.plan.gateway_router
    port, server = f"rtoe-{router}", node.plan.families[0].api_server(0)
    datapath = node.run("ovn-sbctl", "--bare", "--columns=datapath", "find", "Port_Binding", f"logical_port={port}")
    columns = [
        f"logical_port={port}",
        f'ip="{server}"',
        'mac="52:54:00:00:0b:ad"',
        f"datapath={datapath.stdout.strip()}",
    ]
    node.ovn.sbctl(["--all", "destroy", "MAC_Binding"], ["create", "MAC_Binding", *columns])
    undo.callback(node.ovn.sbctl, ["--all", "destroy", "MAC_Binding"])


_CURRENT = {"layout": "current"}
FAULTS = {
    "running-pod-unbound": Fault(
        "A running pod's port is asked to bind to another chassis", "PodPortBroken", unbind_port, _CURRENT
    ),
    "running-pod-unplugged": Fault(
        "The network-check-target pod loses its OVS port", "PodPortBroken", unplug_check_target, _CURRENT, (LOCAL_POD,)
    ),
    "running-pod-disabled": Fault(
        "The network-check-target pod's port is disabled",
        "PodPortBroken",
        disable_port,
        _CURRENT,
        (LOCAL_POD,),
        has_own_test=True,
    ),
    "running-pod-security-wrong": Fault(
        "The network-check-target pod's port security allows only another address",
        "PodPortBroken",
        secure_for_another_address,
        _CURRENT,
        (LOCAL_POD,),
        has_own_test=True,
    ),
    "address-held-twice": Fault(
        "A dead pod's port keeps a running pod's address", "DuplicatePodAddress", keep_dead_pods_port, _CURRENT
    ),
    "peer-route-lost": Fault("The route to one other node is lost", "PeerRouteStale", lose_peer_route, WITH_PEERS),
    "peer-route-doubled": Fault(
        "A deleted node's route stays, and another node has its subnet",
        "PeerRouteStale",
        keep_dead_peers_route,
        WITH_PEERS,
    ),
    "peer-address-stale": Fault(
        "OVN keeps an old tunnel address of one other node", "PeerRouteStale", keep_old_tunnel_address, WITH_PEERS
    ),
    "gateway-route-lost": Fault(
        "The gateway router loses its default route", "GatewayRouterRouteMissing", lose_default_route, _CURRENT
    ),
    "mac-binding-stale": Fault(
        "The gateway router has learnt a wrong MAC for the API server",
        "GatewayMACBindingStale",
        learn_wrong_mac,
        _CURRENT,
        (VIP,),
    ),
}
