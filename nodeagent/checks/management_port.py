"""ovn-k8s-mp0, as the kernel has it, against the Node's annotations."""

from nodeagent.checks.cluster_range import outside_the_cluster, routed_ranges
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.excuses import tcp_through_management_port
from nodeagent.checks.last_known import need_node, verdict_against_node
from nodeagent.checks.layout import failing_probes, known_node, left_out, require_host_networking
from nodeagent.checks.liveness import inconclusive
from nodeagent.checks.node_address import DAD_FAILED, has_failed_dad
from nodeagent.checks.outcomes import CannotLook, NotApplicable, current, failing, need, verdict
from nodeagent.checks.subjects import about_families, about_probes
from nodeagent.model import annotations, topology
from nodeagent.model.addresses import (
    InterfaceAddress,
    Network,
    covers,
    derived_mac,
    interface_address,
    management_address,
    network,
    router_of,
)
from nodeagent.model.facts import MANAGEMENT_PORT, Link, Node, Route
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome, Severity
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import listed
from nodeagent.model.topology import main_routes


def need_management_port(snapshot: Snapshot) -> Link:
    """For checks that say nothing new when the port itself is gone."""
    kernel = need(snapshot.facts.kernel)
    require_host_networking(snapshot)
    if kernel.management_port is None:
        raise NotApplicable(f"there is no {MANAGEMENT_PORT}")
    return kernel.management_port


@check(
    Layer.MANAGEMENT_PORT,
    Reason.ManagementPortMissing,
    Reason.ManagementPortDown,
    Reason.ManagementPortAddressMissing,
    Reason.ManagementPortSubnetMismatch,
    Reason.ManagementPortMACMismatch,
    essential=True,
)
def management_port(snapshot: Snapshot) -> Outcome:
    """`ovn-k8s-mp0`, against the Node's subnet."""
    port = need(snapshot.facts.kernel).management_port
    require_host_networking(snapshot)
    if port is None:
        return failing(Observation(Reason.ManagementPortMissing, "critical", f"{MANAGEMENT_PORT} does not exist."))
    # The flag, not the operational state: that is UNKNOWN on a healthy port.
    if not port.up:
        summary = f"{MANAGEMENT_PORT} is down."
        return failing(
            Observation(Reason.ManagementPortDown, "critical", summary, {"expected": "UP", "actual": "DOWN"})
        )
    try:
        node = need_node(snapshot)
        subnets = annotations.usable_subnets(node)
        if not subnets:
            raise CannotLook("the Node has no usable subnet to compare with")
    except CannotLook:
        if port.addresses:
            raise
        return failing(
            Observation(Reason.ManagementPortAddressMissing, "critical", f"{MANAGEMENT_PORT} has no address.")
        )
    address_faults = [fault for subnet in subnets if (fault := _address_fault(port, subnet))]
    if not port.addresses:
        return verdict("no address", *address_faults)  # wrong whatever the Node says by now
    # A MAC derived from a wrong address is the same fault over again.
    faults = tuple(address_faults) or (_mac_fault(snapshot, port, node, subnets[0]),)
    return verdict_against_node(snapshot, f"up, {listed(port.addresses)}", *faults)


def _address_fault(port: Link, subnet: Network) -> Observation | None:
    expected = management_address(subnet)
    held = [ip for ip in map(interface_address, port.addresses) if ip.version == subnet.version]
    if expected in held:
        return None
    about = about_families(subnet.version)
    if (has_failed := has_failed_dad(port, expected.ip)) or not held:
        summary = f"{MANAGEMENT_PORT} has no IPv{subnet.version} address; it should have {expected}."
        if has_failed:
            summary = f"The address {expected} on {MANAGEMENT_PORT} {DAD_FAILED}."
        evidence: Evidence = {"expected": str(expected), "actual": "none"}
        return Observation(Reason.ManagementPortAddressMissing, "critical", summary, evidence, about=about)
    summary = f"{MANAGEMENT_PORT} has {listed(held)}, but this node's subnet is {subnet}."
    evidence = {"expected": str(expected), "actual": listed(held)}
    return Observation(Reason.ManagementPortSubnetMismatch, "critical", summary, evidence, about=about)


def _mac_fault(snapshot: Snapshot, port: Link, node: Node, first_subnet: Network) -> Observation | None:
    accepted = [*annotations.management_macs(node), derived_mac(management_address(first_subnet).ip)]
    southbound = current(snapshot.facts.southbound)
    # OVN's record is what traffic goes by, so agreement with it settles the matter.
    in_ovn = southbound.management_port.mac if southbound and southbound.management_port else None
    if port.mac in accepted or port.mac == in_ovn:
        return None
    severity: Severity = "critical" if failing_probes(snapshot) else "warning"
    summary = f"{MANAGEMENT_PORT} has MAC {port.mac}, but OVN sends its traffic to {accepted[0]}."
    return Observation(
        Reason.ManagementPortMACMismatch, severity, summary, {"expected": accepted[0], "actual": port.mac}
    )


@check(Layer.ROUTES, Reason.ManagementPortRouteMissing, Reason.NodeSubnetInvalid)
def management_port_routes(snapshot: Snapshot) -> Outcome:
    """The routes through `ovn-k8s-mp0`."""
    port = need_management_port(snapshot)
    if not port.addresses:
        raise NotApplicable(f"{MANAGEMENT_PORT} has no address")
    kernel = need(snapshot.facts.kernel)
    for ip in topology.own_addresses(port):
        if outside := outside_the_cluster(snapshot, ip.network):
            node = known_node(snapshot)
            if node and ip.network not in annotations.usable_subnets(node):
                raise NotApplicable(f"{MANAGEMENT_PORT} has an address from an earlier subnet")
            return failing(outside)
    routes = main_routes(kernel, MANAGEMENT_PORT)
    missing = [route for ip in topology.own_addresses(port) for route in _missing_routes(routes, ip)]
    if not missing:
        return Outcome("ok", listed(route.destination for route in routes if route.gateway) + left_out(kernel, port))
    summary = f"{MANAGEMENT_PORT} lacks {' and '.join(missing)}."
    for subnet in (ip.network for ip in topology.own_addresses(port)):
        if (ranges := routed_ranges(snapshot, subnet)) and not any(covers(each, subnet) for each in ranges):
            summary += f" If {listed(ranges)} is all of the cluster's range, it is the subnet {subnet} that is wrong."
    evidence: Evidence = {
        "expected": listed(missing),
        "actual": listed(route.destination for route in routes) or "none",
    }
    about = about_families(*(ip.version for ip in topology.own_addresses(port) if _missing_routes(routes, ip)))
    return failing(Observation(Reason.ManagementPortRouteMissing, "critical", summary, evidence, about=about))


def _missing_routes(routes: list[Route], own: InterfaceAddress) -> list[str]:
    subnet, router = own.network, str(router_of(own.network))
    missing = []
    if not any(network(route.destination) == subnet for route in routes):
        missing.append(f"the route to {subnet}")
    if not any(route.gateway == router and covers(network(route.destination), subnet) for route in routes):
        missing.append(f"a route to the cluster's pods via {router}")
    return missing


@check(Layer.PROBES, Reason.ManagementPortUnreachable)
def router(snapshot: Snapshot) -> Outcome:
    """A ping of the node's OVN router, through `ovn-k8s-mp0`."""
    need_management_port(snapshot)
    if snapshot.facts.routers.absent:
        raise NotApplicable(snapshot.facts.routers.problem)
    probes = need(snapshot.facts.routers)
    silent = [probe for probe in probes if not probe.ok]
    if not silent and any(probe.filtered for probe in probes):
        return Outcome("ok", f"the host's firewall drops pings, and TCP passes through {MANAGEMENT_PORT}")
    if not silent:
        return Outcome("ok", f"{listed(probe.target for probe in probes)} answered through {MANAGEMENT_PORT}")
    if all(probe.filtered for probe in silent) and not tcp_through_management_port(snapshot.facts):
        summary = f"The host's firewall drops pings through {MANAGEMENT_PORT}, and there is no pod to try TCP with."
        return Outcome("unknown", summary, (inconclusive(Reason.ManagementPortUnreachable, summary),))
    probe = silent[0]
    neighbours = need(snapshot.facts.kernel).router_neighbours
    mac = next((entry.mac for entry in neighbours if entry.address == probe.target), None)
    summary = f"OVN's router {probe.target} does not answer through {MANAGEMENT_PORT}: {probe.detail}."
    evidence: Evidence = {"router": probe.target, "neighbour_entry": mac or "none"}
    about = about_probes(silent)
    return failing(Observation(Reason.ManagementPortUnreachable, "critical", summary, evidence, about=about))
