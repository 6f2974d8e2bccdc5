"""The egress addresses that the Node lists, against the host's links, rules and routes."""

from nodeagent.model import annotations
from nodeagent.model.addresses import without_prefix
from nodeagent.model.facts.audits import Difference
from nodeagent.model.facts.fact import current
from nodeagent.model.reasons import Reason
from nodeagent.ovn.audits.frame import Compared, Given, Reading, Untried, audit, needed


@audit(facts=("node", "host_networks"))
def egress_addresses(given: Given) -> Reading[Compared]:
    yield from ()
    lookup, host = given.facts.node.value, current(given.facts.host_networks)
    node = lookup.node if lookup else None
    listed = annotations.egress_ips(node) if node else ()
    if node is None or not listed:
        return Compared()
    # After a failover, the addresses of a Node that is out of date are rightly gone.
    needed(given.facts.node, "the Node")
    gateway = annotations.gateway(node) or annotations.Gateway()
    own = {without_prefix(text) for text in gateway.ip_addresses or ()}
    found = [
        _of_address(ip, "has been taken for the node's own address", "another address in l3-gateway-config", str(ip))
        for ip in listed
        if ip in own
    ]
    if host is None:
        if not found:
            raise Untried("the host's addresses are not known")
        return Compared(len(listed), found)
    for ip in listed:
        if str(ip) in host.absent_addresses:
            found.append(
                _of_address(ip, "is listed in the Node's annotation, but no link has it", "on a link", "on none")
            )
        elif str(ip) in host.duplicate_addresses:
            found.append(_of_address(ip, "cannot be used, as another machine had it too", "usable", "dadfailed"))
    found += (
        Difference(
            Reason.EgressIPStale,
            f"Routing table {rule.table}",
            f"has no IPv{rule.family} default route, though an EgressIP's rule sends pods there",
            "a default route by the second NIC",
            "none",
            families=(rule.family,),
            evidence={"table": str(rule.table), "family": str(rule.family)},
        )
        for rule in host.dead_egress_rules
    )
    return Compared(len(listed), found)


def _of_address(ip: object, problem: str, expected: str, actual: str) -> Difference:
    evidence = {"address": str(ip)}
    return Difference(Reason.EgressIPStale, f"Egress address {ip}", problem, expected, actual, evidence=evidence)
