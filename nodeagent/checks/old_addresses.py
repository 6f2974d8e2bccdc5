"""Addresses that are left from the node's earlier subnet."""

import ipaddress
from collections.abc import Iterator
from functools import lru_cache

from nodeagent.checks.layout import known_node
from nodeagent.model import annotations
from nodeagent.model.addresses import Address, Network, router_of
from nodeagent.model.facts import Pod, Pods
from nodeagent.model.snapshot import Snapshot


@lru_cache(maxsize=1)  # so that an idle node's cost does not grow with its pods
def stray_pods(pods: Pods, subnets: tuple[Network, ...]) -> list[Pod]:
    """A pod that still waits counts too: ovnkube goes by the annotation."""
    return _strays((*pods.networked, *pods.waiting), subnets)


def _strays(pods: tuple[Pod, ...], subnets: tuple[Network, ...]) -> list[Pod]:
    candidates = (pod for pod in pods if not pod.migratable)
    strays = [pod for pod in candidates if any(_is_outside(text, subnets) for text in pod.addresses)]
    return sorted(strays, key=lambda pod: pod.key)


def old_router(snapshot: Snapshot) -> Address | None:
    """The router of the earlier subnet, which the annotation of each of its pods names."""
    node = known_node(snapshot)
    subnets = annotations.usable_subnets(node) if node else ()
    for text, length in _addresses_in_use(snapshot, subnets):
        if _is_outside(text, subnets):
            address = ipaddress.ip_address(text)
            usual = next(subnet.prefixlen for subnet in subnets if subnet.version == address.version)
            fits = length is not None and 0 < length < address.max_prefixlen - 1
            router = router_of(ipaddress.ip_network(f"{address}/{length if fits else usual}", strict=False))
            if _is_outside(str(router), subnets):  # or the pods with good addresses would be listed too
                return router
    return None


def _addresses_in_use(snapshot: Snapshot, subnets: tuple[Network, ...]) -> Iterator[tuple[str, int | None]]:
    """Each with its prefix length, where that is known."""
    pods, kernel = snapshot.facts.pods.value, snapshot.facts.kernel.value
    # One that stays Terminating keeps ovnkube from starting too.
    for pod in (*stray_pods(pods, subnets), *_strays(pods.terminating, subnets)) if pods else ():
        yield from zip(pod.addresses, (pod.prefix_length, None), strict=False)
    held = kernel.management_port.addresses if kernel and kernel.management_port else ()
    pairs = [text.partition("/")[::2] for text in held]
    if all(_is_outside(address, subnets) for address, _ in pairs):
        yield from ((address, int(length)) for address, length in pairs if length.isdecimal())


def _is_outside(text: str, subnets: tuple[Network, ...]) -> bool:
    try:
        ip = ipaddress.ip_address(text)
    except ValueError:
        return False
    return any(ip.version == subnet.version and ip not in subnet for subnet in subnets)
