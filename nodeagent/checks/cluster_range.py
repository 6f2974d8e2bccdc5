"""Whether a node's subnet lies in the cluster's ranges, which the node knows only by its routes through mp0."""

import ipaddress
from contextlib import suppress

from nodeagent.checks.layout import bare_address, services_cross_management_port
from nodeagent.checks.outcomes import current
from nodeagent.model import topology
from nodeagent.model.addresses import Network, covers, literal_address, network, router_of
from nodeagent.model.facts import MANAGEMENT_PORT
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed


def outside_the_cluster(snapshot: Snapshot, subnet: Network) -> Observation | None:
    ranges = _routed_ranges(snapshot, subnet)
    if not ranges or any(covers(each, subnet) for each in (*ranges, *_translated_ranges(snapshot))):
        return None
    if _has_peer_beyond(snapshot, ranges):  # so the cluster has a further range, whose route is lost
        return None
    summary = f"This node's subnet {subnet} is outside the cluster's range {listed(ranges)}."
    evidence: Evidence = {"expected": f"a subnet of {listed(ranges)}", "actual": str(subnet)}
    return Observation(Reason.NodeSubnetInvalid, "critical", summary, evidence)


def _routed_ranges(snapshot: Snapshot, subnet: Network) -> list[Network]:
    kernel = current(snapshot.facts.kernel)
    if kernel is None or kernel.management_port is None or MANAGEMENT_PORT in kernel.crowded_links:
        return []
    own = [ip.network for ip in topology.own_addresses(kernel.management_port) if ip.version == subnet.version]
    routers = {str(router_of(each)) for each in own}
    routed = (network(r.destination) for r in topology.main_routes(kernel, MANAGEMENT_PORT) if r.gateway in routers)
    services = topology.service_ranges(kernel) if services_cross_management_port(snapshot) else []
    return [each for each in routed if 0 < each.prefixlen <= subnet.prefixlen and each not in services]


def _translated_ranges(snapshot: Snapshot) -> list[Network]:
    """Some gateway routers have one SNAT row for each of the cluster's ranges."""
    records, ranges = current(snapshot.facts.translations), []
    for text in (records.snat_sources or ()) if records else ():
        with suppress(ValueError):
            ranges.append(ipaddress.ip_network(text, strict=False))
    return ranges


def _has_peer_beyond(snapshot: Snapshot, ranges: list[Network]) -> bool:
    tunnels = snapshot.facts.tunnels.value
    addresses = (literal_address(bare_address(peer.small)) for peer in (tunnels.peers if tunnels else ()))
    return any(ip and ip.version == ranges[0].version and not any(ip in each for each in ranges) for ip in addresses)
