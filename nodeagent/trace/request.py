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
_TUNNEL = re.compile(r"([0-9a-f.:]{2,45}),([0-9a-f]{1,6}),([0-9a-f]{1,8}),([0-9a-f]{12}),([0-9a-f]{12})")


class PodName(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


Source = Literal["host"] | PodName | Address


class ServiceName(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"svc/{self.namespace}/{self.name}"


class Named(NamedTuple):
    """A destination whose address only the API knows."""

    what: PodName | ServiceName
    port: str  # a number or a name. A Service with one port needs none


class Tunnel(NamedTuple):
    """How a packet crosses to another node. Its keys are the same on both, whatever the network's layout."""

    sender: Address
    datapath: int
    ports: int
    source_mac: bytes
    destination_mac: bytes

    def __str__(self) -> str:
        return f"{self.sender},{self.datapath:x},{self.ports:x},{self.source_mac.hex()},{self.destination_mac.hex()}"


class Request(NamedTuple):
    source: Source
    destination: Address
    port: int = 0
    protocol: Protocol = "tcp"
    network: str = ""  # its own name or its attachment's. If empty, the one that the pod's routes choose
    tunnel: Tunnel | None = None  # by which it arrives

    @property
    def target(self) -> str:
        return str(self.destination) if self.protocol == "icmp" else join_host_port(self.destination, self.port)


def parse_request(source: str, destination: str, *, udp: bool = False, network: str = "", tunnel: str = "") -> Request:
    """Raises InputError."""
    origin = parse_source(source)
    address, port = _destination(destination.strip())
    if isinstance(origin, Address) and origin.version != address.version:
        raise InputError(f"{origin} and {address} are of different IP families")
    if not re.fullmatch(r"[\w./-]{0,320}", network := network.strip(), re.ASCII):
        raise InputError(f"{_quoted(network)} is not the name of a network")
    if network and origin == HOST:
        raise InputError("a network can be named only for a pod's packet")
    if tunnel and not isinstance(origin, Address):
        raise InputError("the source of a packet from a tunnel is an address")
    return Request(origin, address, port, "udp" if udp else "tcp", network, _tunnel(tunnel) if tunnel else None)


def parse_named(text: str) -> Named | None:
    """None if it is meant as an address. Raises InputError."""
    name, _, port = text.strip().partition(":")
    if "/" not in name:
        return None
    kind, _, rest = name.partition("/")
    service = pod_name(rest) if kind in ("svc", "service", "services") else None
    pod = pod_name(rest if kind in ("pod", "pods") and "/" in rest else name)
    what = ServiceName(*service) if service else pod
    if what is None or not re.fullmatch("[a-z0-9-]{0,63}", port) or not (port or service):
        raise InputError(f"the destination {_quoted(text)} is not NAMESPACE/POD:PORT or svc/NAMESPACE/NAME[:PORT]")
    return Named(what, port)


def _tunnel(text: str) -> Tunnel:
    found = _TUNNEL.fullmatch(text)
    if not found or not (sender := _address(found[1])):
        raise InputError("tunnel must be as the trace on the other node gave it")
    return Tunnel(sender, int(found[2], 16), int(found[3], 16), bytes.fromhex(found[4]), bytes.fromhex(found[5]))


def pod_name(text: str) -> PodName | None:
    match = _POD.fullmatch(text)
    return PodName(match[1], match[2]) if match else None


def parse_source(text: str) -> Source:
    text = text.strip()
    if text.lower() == HOST:
        return HOST
    if found := pod_name(text) or _address(text.removeprefix("[").removesuffix("]")):
        return found
    raise InputError(f"the source {_quoted(text)} is not `host`, NAMESPACE/POD or an address")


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
