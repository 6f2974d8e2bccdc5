"""The canary's targets, which the kubelet gives to every pod."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nodeagent.canary.protocol import MAX_NAME_SERVERS
from nodeagent.errors import InputError
from nodeagent.model.addresses import literal_address

RESOLV_CONF = Path("/etc/resolv.conf")
DNS_PORT = 53
_MAX_BYTES = 64 << 10

Endpoint = tuple[str, int]


class Targets(NamedTuple):
    vip: Endpoint
    name_servers: tuple[Endpoint, ...]
    name: str  # one that cluster DNS answers by itself, so that no query leaves the cluster
    is_name_known: bool  # False where the cluster's domain is a guess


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
    return Targets(vip, tuple((server, DNS_PORT) for server in servers), name, zone is not None)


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
