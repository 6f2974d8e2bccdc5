"""The canary's targets: those that the kubelet gives to every pod, and those of its administrator."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nodeagent.canary.protocol import MAX_NAME_SERVERS, MAX_OUTSIDE_TARGETS
from nodeagent.errors import InputError
from nodeagent.model.addresses import literal_address, split_host_port

RESOLV_CONF = Path("/etc/resolv.conf")
DNS_PORT = 53
OUTSIDE_VARIABLE = "NODEAGENT_OUTSIDE_TARGET"
_HOST_NAME = re.compile(r"(?=.{1,253}$)([\w-]{1,63}\.)*[a-z][\w-]{0,62}\.?", re.ASCII | re.IGNORECASE)
_MAX_BYTES = 64 << 10

Endpoint = tuple[str, int]


class Targets(NamedTuple):
    vip: Endpoint
    name_servers: tuple[Endpoint, ...]
    name: str  # one that cluster DNS answers by itself, so that no query leaves the cluster
    is_name_known: bool  # False where the cluster's domain is a guess
    outside: tuple[Endpoint, ...] = ()  # each host is an address or a name


def find_targets(environment: Mapping[str, str], resolv_conf: Path = RESOLV_CONF) -> Targets:
    vip = _vip(environment)
    try:
        with resolv_conf.open(encoding="ascii", errors="replace") as file:
            lines = [line.split() for line in file.read(_MAX_BYTES).splitlines()]
    except FileNotFoundError:
        lines = []
    except OSError as error:
        raise InputError(f"cannot read {resolv_conf}: {error.strerror}") from error
    listed = (word for words in lines if words[:1] == ["nameserver"] for word in words[1:2])
    servers = list(dict.fromkeys(filter(None, map(_address, listed))))[:MAX_NAME_SERVERS]
    searched = (word.rstrip(".") for words in lines if words[:1] == ["search"] for word in words[1:])
    zone = next(filter(_is_service_zone, searched), None)
    name = f"kubernetes.default.{zone or 'svc.cluster.local'}"
    return Targets(vip, tuple((server, DNS_PORT) for server in servers), name, zone is not None, _outside(environment))


def _outside(environment: Mapping[str, str]) -> tuple[Endpoint, ...]:
    texts = dict.fromkeys(environment.get(OUTSIDE_VARIABLE, "").replace(",", " ").split())
    if len(texts) > MAX_OUTSIDE_TARGETS:
        raise InputError(f"--outside-target may be given {MAX_OUTSIDE_TARGETS} times at most")
    return tuple(map(_outside_target, texts))


def _outside_target(text: str) -> Endpoint:
    try:
        host, port = split_host_port(text)
    except ValueError as error:
        raise InputError(f"--outside-target: {'give HOST:PORT, not a URL' if '://' in text else error}") from None
    if not port or not (is_outside(host) or _HOST_NAME.fullmatch(host)):
        raise InputError(f"--outside-target: {text!r} is not the address or name, and port, of another machine")
    return _address(host) or host, port


def is_outside(host: str) -> bool:
    """Whether it is an address that is the same machine for a pod and its host. A cloud's metadata address is not."""
    ip = None if "%" in host else literal_address(host)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip is not None and not (ip.is_loopback or ip.is_link_local or ip.is_multicast or ip.is_unspecified)


def _vip(environment: Mapping[str, str]) -> Endpoint:
    host = environment.get("KUBERNETES_SERVICE_HOST", "").strip()
    port = environment.get("KUBERNETES_SERVICE_PORT", "").strip() or "443"
    if not host:
        raise InputError("KUBERNETES_SERVICE_HOST is not set: the canary runs in a pod, where the kubelet sets it")
    if not (address := _address(host.strip("[]"))):
        raise InputError(f"KUBERNETES_SERVICE_HOST is {host!r}, not the address of a service VIP")
    if not (port.isdecimal() and len(port) <= 5 and 0 < int(port) <= 65535):
        raise InputError(f"KUBERNETES_SERVICE_PORT is {port!r}, not a port")
    return address, int(port)


def _address(text: str) -> str | None:
    """An address with a zone is a link's own, and no Service's."""
    address = None if "%" in text else literal_address(text)
    return str(address) if address else None


def _is_service_zone(domain: str) -> bool:
    labels = domain.split(".")
    well_formed = domain.isascii() and len(domain) <= 230 and all(0 < len(label) <= 63 for label in labels)
    return well_formed and labels[0] == "svc" and len(labels) > 1
