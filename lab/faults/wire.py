"""The network between the machines. Nothing on the node changes."""

import socket
import struct
from contextlib import ExitStack, closing

from lab.addresses import API_PORT, GENEVE_PORT, Address
from lab.faults.fault import API, VIP, WITH_PEERS, Fault
from lab.faults.firewall import drop_at_port, silence
from lab.faults.provoking import keep_provoking
from lab.host import Host
from lab.kernel import IN_GUEST
from lab.node import Node
from lab.waiting import wait_until

NARROW_UNDERLAY_MTU = 1400
NARROW_API_MTU = 1200
_THREE_IN_TEN = "numgen random mod 10 < 3"
_IMPOSTOR_MAC = "52:54:00:00:0b:ad"


def block_geneve(node: Node, undo: ExitStack) -> None:
    geneve = [f"udp dport {GENEVE_PORT}"]
    drop_at_port(node, undo, geneve, geneve)


def narrow_port(node: Node, undo: ExitStack) -> None:
    large = [f"meta length > {NARROW_UNDERLAY_MTU}"]
    drop_at_port(node, undo, large, large)


def narrow_way_to_api(node: Node, undo: ExitStack) -> None:
    large = f"meta length > {NARROW_API_MTU}"
    drop_at_port(node, undo, [f"tcp dport {API_PORT} {large}"], [f"tcp sport {API_PORT} {large}"])


def lose_sent_packets(node: Node, undo: ExitStack) -> None:
    drop_at_port(node, undo, [_THREE_IN_TEN])


def lose_packets_both_ways(node: Node, undo: ExitStack) -> None:
    drop_at_port(node, undo, [_THREE_IN_TEN], [_THREE_IN_TEN])


def throttle(node: Node, undo: ExitStack) -> None:
    switch = node.control_plane
    switch.run("tc", "qdisc", "add", "dev", node.name, "root", "tbf", "rate", "16kbit", "burst", 1600, "limit", 3000)
    undo.callback(switch.run, "tc", "qdisc", "delete", "dev", node.name, "root")


def silence_gateway(node: Node, undo: ExitStack) -> None:
    silence(node, undo, [family.gateway for family in node.plan.families])


def turn_peer_off(node: Node, undo: ExitStack) -> None:
    """Its Node stays Ready, as it does until the control plane notices."""
    peer = node.peers[-1]
    node.control_plane.ip(f"link set {peer.name} nomaster")
    undo.callback(wait_until, peer.ovn.controller_is_connected, f"{peer.name}'s ovn-controller to connect")
    undo.callback(node.control_plane.ip, f"link set {peer.name} master lan")


def add_impostor(node: Node, undo: ExitStack) -> None:
    """It keeps announcing itself, so the neighbours prefer it. A real node's router has the node's address too."""
    family, switch = node.plan.families[0], node.control_plane
    addresses = [node.plan.address, family.gateway_router(node.plan.index)]
    undo.callback(_forget_neighbours, node)
    impostor = undo.enter_context(closing(Host("impostor")))
    switch.connect(impostor, "eth0", _IMPOSTOR_MAC)
    undo.callback(switch.ip, f"link delete {impostor.name}")
    impostor.ip(*(f"address add {one}/{family.machines.prefixlen} dev eth0" for one in addresses), "link set eth0 up")
    wire = undo.enter_context(impostor.call(lambda: socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)))

    def announce() -> None:
        for address in addresses:
            wire.sendto(_gratuitous_arp(address), ("eth0", 0x0806, 0, 0, b"\xff" * 6))

    keep_provoking(undo, announce, pause=0.1)


def _gratuitous_arp(address: Address) -> bytes:
    mac = bytes.fromhex(_IMPOSTOR_MAC.replace(":", ""))
    return struct.pack("!HHBBH", 1, 0x0800, 6, 4, 1) + mac + address.packed + bytes(6) + address.packed


def _forget_neighbours(node: Node) -> None:
    node.control_plane.ip("neighbour flush dev lan")
    for peer in node.peers:
        peer.ip(f"neighbour flush to {node.plan.address}")
        if not IN_GUEST:
            peer.run("ovs-appctl", "tnl/neigh/set", "br-ex", node.plan.address, node.plan.uplink_mac)


FAULTS = {
    "geneve-blocked": Fault(
        f"The node's switch port drops UDP {GENEVE_PORT}",
        "TunnelsUnreachable",
        block_geneve,
        WITH_PEERS,
        has_own_test=True,
    ),
    "underlay-narrow": Fault(
        f"The node's switch port drops packets above {NARROW_UNDERLAY_MTU} bytes",
        "PathMTUBlackhole",
        narrow_port,
        WITH_PEERS,
        has_own_test=True,
    ),
    "api-mtu-blackhole": Fault(
        f"Packets above {NARROW_API_MTU} bytes vanish between the node and the API",
        "PathMTUBlackhole",
        narrow_way_to_api,
        symptoms=(API, VIP),
    ),
    "uplink-lossy": Fault("30% of what the node sends is lost", "PacketLoss", lose_sent_packets),
    "uplink-lossy-both-ways": Fault(
        "30% of what the node sends and receives is lost", "PacketLoss", lose_packets_both_ways
    ),
    "uplink-throttled": Fault("The node receives at 16 kbit/s", "PacketLoss", throttle),
    "gateway-silent": Fault("The default route's next hop answers nothing", "GatewayUnreachable", silence_gateway),
    "address-conflict": Fault(
        "Another machine takes the node's address",
        "NodeAddressConflict",
        add_impostor,
        {"families": "ipv4"},
        symptoms=(API, VIP),
    ),
    "peer-off": Fault("Another node is turned off", "PeerUnreachable", turn_peer_off, WITH_PEERS, has_own_test=True),
}
