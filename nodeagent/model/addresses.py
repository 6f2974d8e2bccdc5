"""Addresses, and OVN-Kubernetes's rules for deriving one from another."""

import hashlib
import ipaddress
from functools import lru_cache

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network
InterfaceAddress = ipaddress.IPv4Interface | ipaddress.IPv6Interface

CANARY_PORT = 9068
DEFAULT_VIP = "172.30.0.1:443"


# The same few addresses are parsed at every look, and parsing is most of a look's cost.
@lru_cache(maxsize=256)
def address(text: str) -> Address:
    return ipaddress.ip_address(text)


@lru_cache(maxsize=256)
def network(text: str) -> Network:
    return ipaddress.ip_network(text)


@lru_cache(maxsize=256)
def interface_address(text: str) -> InterfaceAddress:
    return ipaddress.ip_interface(text)


@lru_cache(maxsize=16)
def router_of(subnet: Network) -> Address:
    return subnet.network_address + 1


@lru_cache(maxsize=16)
def management_address(subnet: Network) -> InterfaceAddress:
    return interface_address(f"{subnet.network_address + 2}/{subnet.prefixlen}")


def covers(outer: Network, inner: Network) -> bool:
    return inner.network_address in outer and outer.prefixlen <= inner.prefixlen


def derived_mac(ip: Address) -> str:
    tail = ip.packed if ip.version == 4 else hashlib.sha256(ip.compressed.encode()).digest()[:4]
    return (b"\x0a\x58" + tail).hex(":")


def join_host_port(host: object, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"


def split_host_port(target: str) -> tuple[str, int]:
    """Raises ValueError unless the target reads HOST:PORT or [IPV6]:PORT."""
    host, _, port = target.rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or (":" in host and not host.startswith("[")):
        raise ValueError(f"{target!r} is not HOST:PORT (an IPv6 address needs brackets)")
    return host.removeprefix("[").removesuffix("]"), int(port)


def literal_network(text: str) -> Network | None:
    """Also of an interface's address, or of a bare one."""
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None


@lru_cache(maxsize=256)
def literal_address(host: str) -> Address | None:
    try:
        return address(host)
    except ValueError:
        return None


def without_prefix(text: str) -> Address | None:
    """The address in ADDRESS/LENGTH, or a bare one."""
    return literal_address(text.partition("/")[0])


def host_of(target: str) -> str:
    """Of HOST:PORT or [IPV6]:PORT. Unlike `split_host_port`, it takes any text."""
    return target.rpartition(":")[0].strip("[]")
