"""EgressIPs and user-defined networks."""

from nodeagent.checks.audited import judge_audit
from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.outcomes import NotTried
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Outcome
from nodeagent.model.snapshot import Snapshot
from nodeagent.ovn.audits import egress_addresses, egress_ips, localnets, user_networks
from nodeagent.ovn.audits.frame import Audit

_EGRESS_IPS, _NETWORKS, _LOCALNETS = "EgressIPs", "user-defined networks", "localnet networks"


def _judge(snapshot: Snapshot, audit: Audit, noun: str, tries: str, reason: Reason) -> Outcome:
    """Most nodes have none of these, so they are listed as not tried only where the audit has met one."""
    try:
        return judge_audit(snapshot, audit, noun, tries, reason)
    except NotTried as why:
        return Outcome("skipped", str(why), not_tried=(tries,) if snapshot.facts.audits.value else ())


@check(Layer.OVN, Reason.EgressIPStale)
def egress_ip_records(snapshot: Snapshot) -> Outcome:
    """Each EgressIP's reroutes and NAT rows, against the pods' ports, the peers and each other."""
    return _judge(snapshot, egress_ips.egress_ips, "pod", _EGRESS_IPS, Reason.EgressIPStale)


@check(Layer.ROUTES, Reason.EgressIPStale)
def egress_ip_addresses(snapshot: Snapshot) -> Outcome:
    """That the host has the egress addresses that the Node lists, and a way out by each second NIC."""
    return _judge(snapshot, egress_addresses.egress_addresses, "egress IP", _EGRESS_IPS, Reason.EgressIPStale)


@check(Layer.OVN, Reason.UserDefinedNetworkBroken)
def network_gateways(snapshot: Snapshot) -> Outcome:
    """Each primary user-defined network's management port, gateway router and SNAT in OVN."""
    return _judge(snapshot, user_networks.network_gateways, "network", _NETWORKS, Reason.UserDefinedNetworkBroken)


@check(Layer.ROUTES, Reason.UserDefinedNetworkBroken)
def network_hosts(snapshot: Snapshot) -> Outcome:
    """Each primary user-defined network's link, VRF, routes, rules and patch port, and that none is left over."""
    return _judge(snapshot, user_networks.network_hosts, "network", _NETWORKS, Reason.UserDefinedNetworkBroken)


@check(Layer.PROBES, Reason.UserDefinedNetworkBroken)
def network_routers(snapshot: Snapshot) -> Outcome:
    """A ping of each primary user-defined network's router, through its management port."""
    return _judge(snapshot, user_networks.network_routers, "network", _NETWORKS, Reason.UserDefinedNetworkBroken)


@check(Layer.OVN, Reason.LocalnetMappingMissing)
def localnet_mappings(snapshot: Snapshot) -> Outcome:
    """That each localnet network with pods on this node is mapped to a bridge."""
    return _judge(snapshot, localnets.localnets, "network", _LOCALNETS, Reason.LocalnetMappingMissing)
