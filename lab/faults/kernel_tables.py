"""The kernel's tables of connections and neighbours. Their limits are the whole machine's, so these need the guest."""

import socket
from contextlib import ExitStack, suppress
from itertools import cycle

from lab.faults.fault import IN_THE_GUEST, Fault
from lab.faults.firewall import add_rules
from lab.faults.provoking import keep_provoking
from lab.kernel import FIRST_NETWORK
from lab.node import Node

# Each namespace has a count of its own. This is more than the other machines need.
CONNTRACK_LIMIT = 3000
_AGENT_PORT = 9068
_TCP_REPAIR = 19


def _set_limit(node: Node, undo: ExitStack, name: str, value: int) -> None:
    in_first_network = ("nsenter", f"--net={FIRST_NETWORK}")
    before = node.run(*in_first_network, "cat", f"/proc/sys/net/{name}").stdout
    undo.callback(node.run, *in_first_network, "tee", f"/proc/sys/net/{name}", stdin=before)
    node.run(*in_first_network, "tee", f"/proc/sys/net/{name}", stdin=str(value))


def _shrink_conntrack(node: Node, undo: ExitStack) -> None:
    """The host tracks its own connections, as under ovnkube's rules. The agent's port is spared, to be asked."""
    undo.callback(node.run, "ovs-appctl", "dpctl/flush-conntrack", "zone=0")
    spared = [f'oifname "lo" tcp {end} {_AGENT_PORT} notrack' for end in ("sport", "dport")]
    add_rules(node, undo, "inet", {"output": spared}, priority=-300)
    add_rules(node, undo, "inet", {"output": ["ct state new counter"]})
    # The kernel looks for an entry to evict in only a few buckets, which must be as full as on a real node.
    _set_limit(node, undo, "netfilter/nf_conntrack_buckets", 1024)
    _set_limit(node, undo, "netfilter/nf_conntrack_max", CONNTRACK_LIMIT)


def fill_with_connections(node: Node, undo: ExitStack) -> None:
    _shrink_conntrack(node, undo)
    server = undo.enter_context(node.call(lambda: socket.create_server(("127.0.0.1", 0))))
    server.settimeout(0.3)
    sources = cycle(f"127.1.{third}.{fourth}" for third in range(256) for fourth in range(1, 255))

    def fill() -> None:
        with suppress(OSError):
            for _ in range(CONNTRACK_LIMIT):
                client = socket.create_connection(server.getsockname(), 0.3, (next(sources), 0))
                with client, server.accept()[0] as accepted:
                    for end in (client, accepted):  # they close without a packet, and stay established
                        end.setsockopt(socket.IPPROTO_TCP, _TCP_REPAIR, 1)

    node.call(fill)
    keep_provoking(undo, lambda: node.call(fill), pause=0.2)


def fill_with_unanswered(node: Node, undo: ExitStack) -> None:
    _shrink_conntrack(node, undo)
    sender = undo.enter_context(node.call(lambda: socket.socket(type=socket.SOCK_DGRAM)))
    ports = cycle(range(20000, 60000))

    def send(count: int) -> None:
        for _ in range(count):
            sender.sendto(b"", ("127.0.0.1", next(ports)))

    send(CONNTRACK_LIMIT)
    keep_provoking(undo, lambda: send(CONNTRACK_LIMIT // 10), pause=1)


def overflow_neighbours(node: Node, undo: ExitStack) -> None:
    """All machines share the table. Loopback's entries are pinned, so that etcd lives and the agent can be asked."""
    for host in (node, node.control_plane, *node.peers):
        for own in ("0.0.0.0", "127.0.0.1", *([node.control_plane.addresses[0]] * (host is node.control_plane))):
            host.ip(f"neighbour replace {own} lladdr 00:00:00:00:00:00 dev lo nud permanent")
            undo.callback(host.ip, f"neighbour delete {own} dev lo")
    _set_limit(node, undo, "ipv4/neigh/default/gc_thresh3", 0)
    node.ip("neighbour flush all")


FAULTS = {
    "conntrack-full-of-tcp": Fault(
        "Live connections fill the conntrack table", "ConntrackFull", fill_with_connections, IN_THE_GUEST
    ),
    "conntrack-full-of-udp": Fault(
        "Unanswered UDP fills the conntrack table", "ConntrackFull", fill_with_unanswered, IN_THE_GUEST
    ),
    "neighbour-table-full": Fault(
        "The ARP table has no room", "NeighbourTableFull", overflow_neighbours, IN_THE_GUEST | {"families": "ipv4"}
    ),
}
