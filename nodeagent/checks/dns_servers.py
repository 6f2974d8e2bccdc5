"""Where cluster DNS is served, and whether its servers are to blame for the canary's silence."""

from nodeagent.checks.layout import management_addresses
from nodeagent.checks.outcomes import current
from nodeagent.checks.peers import is_up
from nodeagent.model.addresses import (
    Address,
    address,
    host_of,
    interface_address,
    literal_address,
    router_of,
)
from nodeagent.model.report import Evidence, Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed


def shared_dns_outage(snapshot: Snapshot) -> str | None:
    """Why the DNS pods are at fault, and not this node."""
    seen, southbound = snapshot.facts.canary.value, current(snapshot.facts.southbound)
    if seen is None or not seen.dns_fails:
        return None
    if seen.dns_had_no_backends or (southbound and southbound.lacks_dns(seen.dns)):
        return "OVN's load balancer has no backends, so no DNS pod is ready"
    if seen.dns_refused:
        return "the query is refused, so no DNS server is listening"
    silent, routers = _silent_peers(snapshot), _routers_of_backends(snapshot)
    if routers and routers <= silent.keys():
        return f"the DNS pods are on {listed(sorted({silent[router] for router in routers}))}, which cannot be reached"
    return None


def some_dns_pod_is_cut_off(snapshot: Snapshot) -> bool:
    return bool(about_cut_off_dns_pods(snapshot).peers)


def about_cut_off_dns_pods(snapshot: Snapshot) -> Subject:
    """The silent peers that they are on."""
    silent = _silent_peers(snapshot)
    return Subject(peers=frozenset(silent[router] for router in _routers_of_backends(snapshot) if router in silent))


def dns_evidence(snapshot: Snapshot, target: str) -> Evidence:
    """Where OVN sends this node's queries. If that is one pod of this node, also its name."""
    southbound, pods = current(snapshot.facts.southbound), snapshot.facts.pods.value
    if not southbound or target not in southbound.dns_backends:
        return {}
    backends = southbound.dns_backends[target]
    evidence: Evidence = {"backends": listed(backends) or "none"}
    if pods and len(backends) == 1:
        host = host_of(backends[0])
        if pod := next((pod for pod in pods.networked if host in pod.addresses), None):
            evidence |= {"dns_namespace": pod.namespace, "dns_pod": pod.name}
    return evidence


def dns_is_shared_outage(snapshot: Snapshot) -> bool:
    return shared_dns_outage(snapshot) is not None


def dns_is_on_this_node(snapshot: Snapshot) -> bool:
    """Whether the canary's queries need not leave the node, as on OpenShift, which prefers the local DNS pod."""
    routers = _routers_of_backends(snapshot)
    return bool(routers) and routers <= {
        router_of(own.network) for own in management_addresses(snapshot.facts.kernel.value)
    }


def _routers_of_backends(snapshot: Snapshot) -> set[Address]:
    """A router stands for its node's subnet, which is taken to be as large as this node's."""
    seen, southbound = snapshot.facts.canary.value, snapshot.facts.southbound.value
    if not (seen and southbound):
        return set()
    lengths = {own.version: own.network.prefixlen for own in management_addresses(snapshot.facts.kernel.value)}
    backends = (backend for probe in seen.dns for backend in southbound.dns_backends.get(probe.target, ()))
    addresses = (literal_address(host_of(backend)) for backend in backends)
    return {
        router_of(interface_address(f"{ip}/{lengths[ip.version]}").network)
        for ip in addresses
        if ip and ip.version in lengths
    }


def _silent_peers(snapshot: Snapshot) -> dict[Address, str]:
    """By their routers. Only where the silence is theirs: others answer, or they are off and the API is not."""
    tunnels, paths = current(snapshot.facts.tunnels), current(snapshot.facts.api_paths)
    peers = tunnels.peers if tunnels else ()
    others_answer = any(peer.small.ok for peer in peers)
    api_answers = paths is not None and any(probe.ok for probe in paths.all)
    is_cut_off = len({peer.peer for peer in peers if is_up(peer)}) > 1
    return {
        address(peer.small.target): peer.peer
        for peer in peers
        if not peer.small.ok and (others_answer or (api_answers and not (is_cut_off and is_up(peer))))
    }
