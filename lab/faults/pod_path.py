"""The way from pods to services. Where a fault concerns one pod, that is the canary."""

from contextlib import ExitStack
from ipaddress import ip_network

from lab import dns
from lab.addresses import Address, Network
from lab.faults.fault import DNS, POD_VIP, VIP, WITH_CANARY, Fault
from lab.faults.firewall import add_rules, filter_input
from lab.faults.pods import add_pod
from lab.node import Node, local_gateway, logical, policies
from lab.node.pod import Pod
from lab.node.residents import DNS_PORT

_LOCAL_GATEWAY = WITH_CANARY | {"gateway_mode": "local"}


def delete_source_route(node: Node, undo: ExitStack) -> None:
    node.ovn.nbctl(*logical.delete_source_routes(node.plan))
    undo.callback(node.ovn.nbctl, *logical.add_source_routes(node.plan))


def delete_snat(node: Node, undo: ExitStack) -> Pod:
    plan = node.plan
    sources: list[Address | Network] = [family.cluster for family in plan.families]
    if plan.options.snat == "pod":
        sources = [*node.canary.addresses]
    node.ovn.nbctl(*logical.delete_snat(plan, sources))
    undo.callback(node.ovn.nbctl, *logical.add_snat(plan, sources))
    return node.canary


def flush_masquerade(node: Node, undo: ExitStack) -> None:
    node.run("nft", f"flush chain {local_gateway.POD_CHAIN}")
    undo.callback(local_gateway.masquerade_pods, node, node.plan)


def drop_forwarded(node: Node, undo: ExitStack) -> None:
    add_rules(node, undo, "inet", {"forward": ["drop"]})


def delete_canary_routes(node: Node, undo: ExitStack) -> Pod:
    for subnet in node.canary.plan.subnets:
        route = (*node.canary.inside, "ip", f"-{subnet.version}", "route")
        node.run(*route, "delete", "default")
        undo.callback(node.run, *route, "add", "default", "via", subnet[1])
    return node.canary


def detach_api_balancer(node: Node, undo: ExitStack) -> None:
    """Not DNS's too: the gateway router cannot stand in for a backend on this very switch."""
    balancer = logical.api_balancer(node.plan)
    node.ovn.nbctl(["ls-lb-del", node.name, balancer])
    undo.callback(node.ovn.nbctl, ["ls-lb-add", node.name, balancer])


def block_dns(node: Node, undo: ExitStack) -> None:
    """The server stays ready, so its node's pods are still sent to it."""
    rule = f"meta l4proto {{ tcp, udp }} th dport {DNS_PORT} drop"
    filter_input(node, undo, [rule], prefix=node.residents.dns.inside)


def lose_half_of_dns(node: Node, undo: ExitStack) -> None:
    filter_input(node, undo, [f"udp dport {DNS_PORT} numgen random mod 2 0 drop"], prefix=node.residents.dns.inside)


def stop_dns_servers(node: Node, undo: ExitStack) -> None:
    nodes = [node, *node.peers]
    undo.callback(dns.publish, nodes)
    for each in nodes:
        each.residents.dns_server.kill()
        undo.callback(each.residents.dns_server.start)
    dns.publish(nodes)


def isolate_canary(node: Node, undo: ExitStack) -> Pod:
    _apply(node, undo, policies.Policy("only-monitoring", node.canary, "Egress", ip_network("198.51.100.0/24")))
    return node.canary


def isolate_other_namespace(node: Node, undo: ExitStack) -> Pod:
    pod = add_pod(node, undo)
    _apply(node, undo, policies.Policy("no-egress", pod, "Egress"))
    _apply(node, undo, policies.Policy("no-ingress", pod, "Ingress"))
    return pod


def _apply(node: Node, undo: ExitStack, policy: policies.Policy) -> None:
    policies.apply(node.ovn, policy)
    undo.callback(policies.delete, node.ovn, policy)


FAULTS = {
    "src-route-lost": Fault(
        "The cluster router loses the route for packets from the node's subnet",
        "PacketDroppedByFlow",
        delete_source_route,
        WITH_CANARY,
        symptoms=(POD_VIP,),
    ),
    "snat-lost": Fault(
        "The gateway router loses the SNAT row that covers the canary",
        "PodSNATMissing",
        delete_snat,
        WITH_CANARY | {"gateway_mode": "shared"},
        symptoms=(POD_VIP,),
    ),
    "masquerade-flushed": Fault("The host no longer masquerades its pods", POD_VIP, flush_masquerade, _LOCAL_GATEWAY),
    "forward-dropped": Fault(
        "The host's firewall drops forwarded packets", VIP, drop_forwarded, _LOCAL_GATEWAY, symptoms=(POD_VIP,)
    ),
    "canary-routes-lost": Fault(
        "The canary's pod loses its routes", POD_VIP, delete_canary_routes, WITH_CANARY, symptoms=(DNS,)
    ),
    "dns-blocked": Fault("The node's DNS server drops queries", DNS, block_dns, WITH_CANARY),
    "dns-lossy": Fault(
        "The node's DNS server loses half of its queries", "ClusterDNSDegraded", lose_half_of_dns, WITH_CANARY
    ),
    "dns-servers-stopped": Fault("Every DNS server is stopped", DNS, stop_dns_servers, WITH_CANARY, has_own_test=True),
    "canary-policy": Fault(
        "A NetworkPolicy denies the canary's egress",
        "PacketDroppedByPolicy",
        isolate_canary,
        WITH_CANARY,
        has_own_test=True,
    ),
    "other-namespace-policy": Fault(
        "No fault: NetworkPolicies isolate a pod of another namespace", None, isolate_other_namespace, has_own_test=True
    ),
    "switch-lb-lost": Fault(
        "The node's switch loses the API's load balancer, and the gateway router's stands in",
        None,
        detach_api_balancer,
        {"gateway_mode": "shared"},
        has_own_test=True,
    ),
}
