"""The node's own end of the tunnels, in the kernel."""

import secrets
from contextlib import ExitStack
from itertools import permutations

from lab.addresses import GENEVE_PORT
from lab.faults.fault import IN_THE_GUEST, WITH_PEERS, Fault
from lab.faults.firewall import filter_input
from lab.node import Node

DEVICE = f"genev_sys_{GENEVE_PORT}"
_TUNNELS = "TunnelsUnreachable"


def set_device_down(node: Node, undo: ExitStack) -> None:
    undo.callback(node.ip, f"link set {DEVICE} up")
    node.ip(f"link set {DEVICE} down")


def filter_geneve(node: Node, undo: ExitStack) -> None:
    filter_input(node, undo, [f"udp dport {GENEVE_PORT} drop"])


def encrypt_tunnels(node: Node, undo: ExitStack) -> None:
    """With fixed keys, in place of Libreswan's."""
    nodes = (node, *node.peers)
    commands: dict[Node, list[str]] = {each: [] for each in nodes}
    for sender, receiver in permutations(nodes, 2):
        way = f"src {sender.plan.address} dst {receiver.plan.address}"
        key = f"spi {0x100 + nodes.index(sender)} mode transport aead rfc4106(gcm(aes)) 0x{secrets.token_hex(20)} 128"
        for host, direction in ((sender, "out"), (receiver, "in")):
            commands[host] += [
                f"xfrm state add {way} proto esp {key}",
                f"xfrm policy add {way} proto udp dport {GENEVE_PORT} dir {direction} tmpl proto esp mode transport",
            ]
    for host, own in commands.items():
        undo.callback(host.ip, "xfrm policy flush", "xfrm state flush")
        host.ip(*own)
    undo.callback(node.ovn.nbctl, ["set", "NB_Global", ".", "ipsec=false"])
    node.ovn.nbctl(["set", "NB_Global", ".", "ipsec=true"])


def lose_all_keys(node: Node, undo: ExitStack) -> None:
    encrypt_tunnels(node, undo)
    node.ip("xfrm state flush")


def lose_one_key(node: Node, undo: ExitStack) -> None:
    encrypt_tunnels(node, undo)
    node.ip(f"xfrm state deleteall src {node.peers[0].plan.address}")


_NEEDS = IN_THE_GUEST | WITH_PEERS

FAULTS = {
    "geneve-device-down": Fault(f"{DEVICE} is set down", "TunnelDeviceDown", set_device_down, _NEEDS, (_TUNNELS,)),
    "geneve-firewalled": Fault(
        f"The host's firewall drops UDP {GENEVE_PORT}", "HostFirewallDropsTunnels", filter_geneve, _NEEDS, (_TUNNELS,)
    ),
    "ipsec-on": Fault("The tunnels are encrypted", None, encrypt_tunnels, _NEEDS, has_own_test=True),
    "ipsec-keys-lost": Fault("The node loses all IPsec keys", "IPsecFailing", lose_all_keys, _NEEDS, (_TUNNELS,)),
    "ipsec-key-lost": Fault("The node loses the IPsec key of one peer", "IPsecFailing", lose_one_key, _NEEDS),
}
