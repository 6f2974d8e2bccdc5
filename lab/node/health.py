"""The lab's own view of a node's paths, which owes nothing to the agent."""

import socket

from lab.addresses import Address
from lab.host import Host

_TIMEOUT = 0.5


def answers_ping(host: Host, address: Address) -> bool:
    return host.run("ping", "-c1", f"-W{_TIMEOUT}", address, check=False).returncode == 0


def answers_tcp(host: Host, address: Address, port: int) -> bool:
    """A refusal proves the path as well as a connection does."""
    try:
        host.call(lambda: socket.create_connection((str(address), port), _TIMEOUT)).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return True
