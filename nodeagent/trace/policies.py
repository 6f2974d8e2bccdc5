"""Whether the API's NetworkPolicies let a packet through. Where that is in doubt they do not, so OVN is not blamed."""

import ipaddress
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import field

from nodeagent.model.addresses import Address
from nodeagent.ovn.objects import Metadata, Selector, Wire


class _Block(Wire, frozen=True):
    cidr: str
    but: tuple[str, ...] = field(default=(), name="except")

    def holds(self, ip: Address) -> bool:
        with suppress(ValueError):
            inside, *excepted = (ip in ipaddress.ip_network(each, strict=False) for each in (self.cidr, *self.but))
            return inside and not any(excepted)
        return False


class OtherEnd(NamedTuple):
    address: Address
    pod: Metadata | None = None  # None: it is no pod, or not known
    namespace_labels: Mapping[str, str] = {}


class _Peer(Wire, frozen=True):
    pod_selector: Selector | None = None
    namespace_selector: Selector | None = None
    ip_block: _Block | None = None

    def has(self, other: OtherEnd, namespace: str) -> bool:
        if self.ip_block or other.pod is None:
            return self.ip_block is not None and self.ip_block.holds(other.address)
        namespaces = self.namespace_selector
        is_there = namespaces.selects(other.namespace_labels) if namespaces else other.pod.namespace == namespace
        return is_there and (self.pod_selector or Selector()).selects(other.pod.labels)


class _Port(Wire, frozen=True):
    protocol: str = "TCP"
    port: int | str | None = None
    end_port: int = 0

    def has(self, protocol: str, port: int) -> bool:
        is_in_range = isinstance(self.port, int) and self.port <= port <= (self.end_port or self.port)
        return self.protocol == protocol.upper() and (self.port is None or is_in_range)


class _Rule(Wire, frozen=True):
    sources: tuple[_Peer, ...] = field(default=(), name="from")
    to: tuple[_Peer, ...] = ()
    ports: tuple[_Port, ...] = ()


class _Spec(Wire, frozen=True):
    pod_selector: Selector = Selector()
    policy_types: tuple[str, ...] = ()
    ingress: tuple[_Rule, ...] = ()
    egress: tuple[_Rule, ...] = ()


class NetworkPolicy(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()


def why_allowed(
    policies: Sequence[NetworkPolicy], pod: Metadata, direction: str, other: OtherEnd, protocol: str, port: int
) -> str | None:
    """`policies` are all those of the pod's namespace."""
    selecting = [p for p in policies if direction in p.spec.policy_types and p.spec.pod_selector.selects(pod.labels)]
    for policy in selecting:
        for rule in policy.spec.ingress if direction == "Ingress" else policy.spec.egress:
            peers = rule.sources or rule.to
            has_peer = not peers or any(peer.has(other, pod.namespace) for peer in peers)
            if has_peer and (not rule.ports or any(each.has(protocol, port) for each in rule.ports)):
                return f"NetworkPolicy {policy.metadata.key} allows it"
    return None if selecting else f"no NetworkPolicy limits the {direction.lower()} of {pod.key}"
