"""The kernel's tables of connections and neighbours. Their limits are the whole machine's, so these need the guest."""

import socket
from contextlib import ExitStack
from itertools import cycle

from lab.faults.fault import IN_THE_GUEST, Fault
from lab.faults.firewall import add_rules
from lab.faults.provoking import keep_provoking
from lab.kernel import FIRST_NETWORK
from lab.node import Node

# Each namespace has a count of its own. This is more than the other machines need.
CONNTRACK_LIMIT = 2000
_AGENT_PORT = 9068
_TCP_REPAIR = 19


def _set_limit(node: Node, undo: ExitStack, name: str, value: int) -> None:
    in_first_network = ("nsenter", f"--net={FIRST_NETWORK}")
    before = node.run(*in_first_network, "cat", f"/proc/sys/net/{name}").stdout
    undo.callback(node.run, *in_first_network, "tee", f"/proc/sys/net/{name}", stdin=before)
    node.run(*in_first_network, "tee", f"/proc/sys/net/{name}", stdin=str(value))


def _track_the_hosts_connections(node: Node, undo: ExitStack) -> None:
    """As under ovnkube's rules. The agent's port is spared, to be asked."""
    undo.callback(node.run, "ovs-appctl", "dpctl/flush-conntrack", "zone=0")
    spared = [f'oifname "lo" tcp {end} {_AGENT_PORT} notrack' for end in ("sport", "dport")]
    add_rules(node, undo, "inet", {"output": spared}, priority=-300)
    add_rules(node, undo, "inet", {"output": ["ct state new counter"]})


def _shrink_conntrack(node: Node, undo: ExitStack) -> None:
    # The kernel looks for an entry to evict in only a few buckets, which must be as full as on a real node.
    _set_limit(node, undo, "netfilter/nf_conntrack_buckets", 1024)
    _set_limit(node, undo, "netfilter/nf_conntrack_max", CONNTRACK_LIMIT)


def fill_with_connections(node: Node, undo: ExitStack) -> None:
    """They alone pass the limit, so that no entry that ends makes room for a probe."""

    def fill() -> None:
        with socket.create_server(("127.0.0.1", 0)) as server:
            for number in range(CONNTRACK_LIMIT + 100):
                source = (f"127.1.{number // 250}.{number % 250 + 1}", 0)
                with socket.create_connection(server.getsockname(), 5, source) as client, server.accept()[0] as served:
                    for end in (client, served):  # they close without a packet, and stay established
                        end.setsockopt(socket.IPPROTO_TCP, _TCP_REPAIR, 1)

    _track_the_hosts_connections(node, undo)
    node.call(fill)
    _shrink_conntrack(node, undo)


def fill_with_unanswered(node: Node, undo: ExitStack) -> None:
    _track_the_hosts_connections(node, undo)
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
        host.ip("neighbour replace 0.0.0.0 lladdr 00:00:00:00:00:00 dev lo nud permanent")
        undo.callback(host.ip, "neighbour delete 0.0.0.0 dev lo")
    for limit in ("gc_thresh2", "gc_thresh3"):
        _set_limit(node, undo, f"ipv4/neigh/default/{limit}", 0)
    # For as long as there are old entries to evict, the node still gets new ones.
    keep_provoking(undo, lambda: node.ip("neighbour flush all"), pause=1)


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
