"""Faults of the tunnels that a ping of one peer does not show."""

from contextlib import ExitStack
from functools import partial
from itertools import product

from lab.addresses import GENEVE_PORT, MP0
from lab.faults.fault import WITH_PEERS, Fault
from lab.faults.firewall import add_rules, drop_at_port, filter_input
from lab.kernel import IN_GUEST
from lab.node import Node

_GENEVE = f"udp dport {GENEVE_PORT}"
# The inner frame's type and protocol, behind Geneve's header and OVN's one option.
_INNER_TCP = (f"{_GENEVE} @th,288,16 0x0800 @th,376,8 6", f"{_GENEVE} @th,288,16 0x86dd @th,352,8 6")


def spoil_tcp(node: Node, undo: ExitStack) -> None:
    """The userspace datapath trusts a veth's checksums, so there the switch drops what a receiver would."""
    if not IN_GUEST:
        drop_at_port(node, undo, _INNER_TCP)
        return
    rules = [f'iifname "{node.name}" {match} @th,48,16 set 0x0bad' for match in _INNER_TCP]
    add_rules(node.control_plane, undo, "bridge", {"prerouting": rules})


def kill_path(path: int, node: Node, undo: ExitStack) -> None:
    """One of two, chosen by the outer source port, as a bond's or a router's hash does."""
    hashed = [f"{_GENEVE} udp sport & 1 == {path}"]
    drop_at_port(node, undo, hashed, hashed)


def split(node: Node, undo: ExitStack) -> None:
    """Of an odd number of nodes, the last reaches both halves."""
    nodes = (node, *node.peers)
    half = len(nodes) // 2
    for one, other in product(nodes[:half], nodes[half : 2 * half]):
        ways = [f'iifname "{a.name}" oifname "{b.name}" {_GENEVE} drop' for a, b in ((one, other), (other, one))]
        add_rules(node.control_plane, undo, "bridge", {"forward": ways})


def firewall_peers(node: Node, undo: ExitStack) -> None:
    for peer in node.peers:
        filter_input(peer, undo, ['iifname != "lo" tcp flags syn / syn,ack drop'])


def firewall_peers_port(node: Node, undo: ExitStack) -> None:
    filter_input(node.peers[0], undo, [f'iifname "{MP0}" tcp flags syn / syn,ack drop'])


FAULTS = {
    "tunnel-tcp-spoilt": Fault(
        "The node's Geneve packets with TCP inside get a bad checksum",
        "TunnelsDropTCP",
        spoil_tcp,
        WITH_PEERS,
        has_own_test=True,
    ),
    "even-path-dead": Fault(
        "Geneve packets from even ports are lost", "PacketLoss", partial(kill_path, 0), WITH_PEERS, has_own_test=True
    ),
    "odd-path-dead": Fault(
        "Geneve packets from odd ports are lost", "PacketLoss", partial(kill_path, 1), WITH_PEERS, has_own_test=True
    ),
    "tunnels-split": Fault(
        "Geneve is dropped between two halves of the nodes", "PeerTunnelDown", split, WITH_PEERS, has_own_test=True
    ),
    "peers-firewalled": Fault(
        "The other nodes' firewalls drop new TCP connections", None, firewall_peers, WITH_PEERS, has_own_test=True
    ),
    "peer-mp0-firewalled": Fault(
        f"One other node's firewall drops those on {MP0}",
        "PeerUnreachable",
        firewall_peers_port,
        WITH_PEERS,
        has_own_test=True,
    ),
}
