"""Whether a node's subnet lies in the cluster's ranges, which the node knows by its routes through mp0 and by OVN's."""

from nodeagent.checks.layout import management_addresses, services_cross_management_port
from nodeagent.checks.outcomes import current
from nodeagent.model import topology
from nodeagent.model.addresses import Network, covers, literal_network, network, router_of
from nodeagent.model.facts import MANAGEMENT_PORT
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed
from nodeagent.ovn.audits.gateway import gateway_routes
from nodeagent.ovn.names import DEFAULT_NETWORK


def outside_the_cluster(snapshot: Snapshot, subnet: Network) -> Observation | None:
    """The routes alone cannot tell: the cluster may have a further range, whose route is lost."""
    ranges = routed_ranges(snapshot, subnet)
    if not ranges or any(covers(each, subnet) for each in ranges):
        return None
    translated = _translated_ranges(snapshot, subnet)  # only now, as there may be a row for each pod
    if any(covers(each, subnet) for each in translated):
        return None
    if not (translated or _serves_present_subnet(snapshot, ranges) or _ovn_has_no_way_back(snapshot)):
        return None
    summary = f"This node's subnet {subnet} is outside the cluster's range {listed(ranges)}."
    evidence: Evidence = {"expected": f"a subnet of {listed(ranges)}", "actual": str(subnet)}
    return Observation(Reason.NodeSubnetInvalid, "critical", summary, evidence)


def routed_ranges(snapshot: Snapshot, subnet: Network) -> list[Network]:
    kernel = current(snapshot.facts.kernel)
    if kernel is None or kernel.management_port is None or MANAGEMENT_PORT in kernel.crowded_links:
        return []
    own = [ip.network for ip in topology.own_addresses(kernel.management_port) if ip.version == subnet.version]
    routers = {str(router_of(each)) for each in own}
    routed = (network(r.destination) for r in topology.main_routes(kernel, MANAGEMENT_PORT) if r.gateway in routers)
    services = topology.service_ranges(kernel) if services_cross_management_port(snapshot) else []
    return [each for each in routed if 0 < each.prefixlen <= subnet.prefixlen and each not in services]


def _translated_ranges(snapshot: Snapshot, subnet: Network) -> list[Network]:
    """Some gateway routers have one SNAT row for each of the cluster's ranges."""
    records = current(snapshot.facts.translations)
    ranges = filter(None, map(literal_network, (records.snat_sources or ()) if records else ()))
    return [each for each in ranges if each.version == subnet.version and each.prefixlen <= subnet.prefixlen]


def _serves_present_subnet(snapshot: Snapshot, ranges: list[Network]) -> bool:
    """Then no route is lost, and the subnet in question is one that ovnkube has yet to take up."""
    return any(ip.ip in each for ip in management_addresses(current(snapshot.facts.kernel)) for each in ranges)


def _ovn_has_no_way_back(snapshot: Snapshot) -> bool:
    """The gateway router has a route to each of the cluster's ranges, and its audit looks for one to the pods."""
    audited = (current(snapshot.facts.audits) or {}).get(gateway_routes.name)
    if audited is None:
        return False
    lasting = (each.reason for each in audited.differences if each.network == DEFAULT_NETWORK)
    return Reason.GatewayRouterRouteMissing in (*lasting, *audited.waiting)
