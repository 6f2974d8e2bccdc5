"""The lab's own view of a node's paths, which owes nothing to the agent."""

import socket

from lab import syscalls
from lab.addresses import Address
from lab.host import Host
from lab.node.pod import Pod

_TIMEOUT = 0.5
# Asks for the address of the root.
_ROOT_QUERY = bytes.fromhex("1ab0 0100 0001 0000 0000 0000 00 0001 0001")


def answers_ping(host: Host, address: Address, size: int = 100) -> bool:
    """The size is the whole packet's, which may not be fragmented."""
    data = size - (28 if address.version == 4 else 48)
    ping = ("ping", "-c1", f"-W{_TIMEOUT}", "-Mdo", f"-s{data}", address)
    return host.run(*ping, check=False).returncode == 0


def answers_tcp(host: Host, address: Address, port: int, pod: Pod | None = None) -> bool:
    """A refusal proves the path as well as a connection does."""
    with open_socket(host, pod, address, socket.SOCK_STREAM) as connection:
        try:
            connection.connect((str(address), port))
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
    return True


def answers_dns(host: Host, address: Address, pod: Pod) -> bool:
    with open_socket(host, pod, address, socket.SOCK_DGRAM) as connection:
        try:
            connection.sendto(_ROOT_QUERY, (str(address), 53))
            return connection.recv(512)[:2] == _ROOT_QUERY[:2]
        except OSError:
            return False


def open_socket(host: Host, pod: Pod | None, address: Address, kind: socket.SocketKind) -> socket.socket:
    def create() -> socket.socket:
        if pod:
            with open(f"/run/netns/{pod.interface}") as namespace:
                syscalls.setns(namespace.fileno())
        return socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6, kind)

    connection = host.call(create)
    connection.settimeout(_TIMEOUT)
    return connection
