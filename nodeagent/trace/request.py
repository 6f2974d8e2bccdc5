"""What a caller wants traced. Only the values parsed here go any further, never the text."""

import ipaddress
import re
from typing import Literal, NamedTuple

from nodeagent.errors import InputError
from nodeagent.model.addresses import Address, join_host_port, split_host_port
from nodeagent.model.text import printable

HOST: Literal["host"] = "host"
Protocol = Literal["tcp", "udp", "icmp"]

_POD = re.compile(r"([a-z0-9][a-z0-9-]{0,62})/([a-z0-9][a-z0-9.-]{0,252})")


class PodName(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def logical_port(self) -> str:
        return f"{self.namespace}_{self.name}"


class Request(NamedTuple):
    source: Literal["host"] | PodName | Address
    destination: Address
    port: int = 0
    protocol: Protocol = "tcp"

    @property
    def target(self) -> str:
        return str(self.destination) if self.protocol == "icmp" else join_host_port(self.destination, self.port)


def parse_request(source: str, destination: str, *, udp: bool = False) -> Request:
    """Raises InputError."""
    origin = _source(source.strip())
    address, port = _destination(destination.strip())
    if isinstance(origin, Address) and origin.version != address.version:
        raise InputError(f"{origin} and {address} are of different IP families")
    return Request(origin, address, port, "udp" if udp else "tcp")


def pod_name(text: str) -> PodName | None:
    match = _POD.fullmatch(text)
    return PodName(match[1], match[2]) if match else None


def _source(text: str) -> Literal["host"] | PodName | Address:
    if text.lower() == HOST:
        return HOST
    if found := pod_name(text) or _address(text.removeprefix("[").removesuffix("]")):
        return found
    raise InputError(f"the source {_quoted(text)} is not `host`, NAMESPACE/POD or a pod's address")


def _destination(text: str) -> tuple[Address, int]:
    try:
        host, port = split_host_port(text)
    except ValueError:
        example = "172.30.0.1:443 or [fd02::1]:443"
        raise InputError(f"the destination {_quoted(text)} is not ADDRESS:PORT, such as {example}") from None
    address = _address(host)
    if address is None:
        raise InputError(f"{_quoted(host)} is not an IP address; a name is not looked up")
    if not port:
        raise InputError("the destination's port must be from 1 to 65535")
    return address, port


def _address(text: str) -> Address | None:
    if "%" in text:  # an IPv6 zone can hold any text, and is printed with the address
        return None
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    if address.is_unspecified or address.is_loopback or address.is_multicast:
        raise InputError(f"{address} is not the address of one pod or machine on a network")
    return address


def _quoted(text: str) -> str:
    return f"'{printable(text, 80)}'"
