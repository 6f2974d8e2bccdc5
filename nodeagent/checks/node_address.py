"""Addresses that a link lists, and that the kernel does not use."""

from nodeagent.checks.declaring import Layer, check
from nodeagent.checks.layout import known_node, require_ovn
from nodeagent.checks.outcomes import CannotLook, NotApplicable, need, verdict
from nodeagent.checks.subjects import about_families
from nodeagent.model import annotations, topology
from nodeagent.model.addresses import Address, interface_address, without_prefix
from nodeagent.model.facts import Link
from nodeagent.model.reasons import Reason
from nodeagent.model.report import Evidence, Observation, Outcome
from nodeagent.model.snapshot import Snapshot

DAD_FAILED = "is marked dadfailed: something else answered for it, so the kernel does not use it"


def has_failed_dad(link: Link, ip: Address) -> bool:
    return any(interface_address(text).ip == ip for text in link.dad_failed)


@check(Layer.GATEWAY, Reason.NodeAddressConflict)
def node_address(snapshot: Snapshot) -> Outcome:
    """That the node's IPv6 address on the gateway bridge has passed duplicate address detection."""
    link = topology.gateway_link(need(snapshot.facts.kernel))
    require_ovn(snapshot)
    if link is None:
        raise NotApplicable("there is no gateway bridge")
    node, switch = known_node(snapshot), snapshot.facts.switch.value
    gateway = annotations.gateway(node) if node else None
    recorded = (*((gateway and gateway.ip_addresses) or ()), *(switch.encap_ips if switch else ()))
    own = (without_prefix(text) for text in recorded)
    for ip in (ip for ip in own if ip and has_failed_dad(link, ip)):
        summary = f"This node's address {ip} on {link.name} {DAD_FAILED}."
        evidence: Evidence = {"address": str(ip), "interface": link.name}
        conflict = Observation(Reason.NodeAddressConflict, "critical", summary, evidence, about=about_families(6))
        return verdict("", conflict)
    if node is None and any(not topology.is_masquerade(interface_address(text).ip) for text in link.dad_failed):
        raise CannotLook(f"{link.name} has a dadfailed address, and only the Node can tell whether it is the node's")
    return Outcome("ok", f"no address of the node is dadfailed on {link.name}")
