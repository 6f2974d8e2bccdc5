"""A node's logical network, as commands for ovn-nbctl.

mp0, pods -- node switch -- cluster router -- join switch -- gateway router -- external switch -- br-ex
"""

from collections.abc import Sequence

from lab.addresses import API_PORT, CONTROL_PLANE_MAC, Address, Family, Network, cidr, derived_mac, host_port
from lab.node.ovs import entries
from lab.node.plan import Plan

Commands = list[Sequence[object]]
CLUSTER_ROUTER = "ovn_cluster_router"
_BALANCER_OPTIONS = {
    "event": "false",
    "hairpin_snat_ip": "169.254.0.5 fd69::5",
    "neighbor_responder": "none",
    "reject": "true",
    "skip_snat": "false",
}


def network(plan: Plan) -> Commands:
    commands: Commands = [["ls-add", plan.name], ["lr-add", plan.gateway_router]]
    # In central databases the first node has made these.
    if plan.index == 0 or not plan.options.central_databases:
        commands += [["ls-add", "join"], ["lr-add", CLUSTER_ROUTER], *_join(plan, CLUSTER_ROUTER, 1)]
    commands += link(CLUSTER_ROUTER, plan.name, f"rtos-{plan.name}", plan.router_mac, _router_addresses(plan))
    commands += _join(plan, plan.gateway_router, plan.node_id)
    commands += _gateway(plan)
    primary = plan.families[0]
    backends = [host_port(primary.api_server(index), API_PORT) for index in range(plan.options.api_servers)]
    return [
        *commands,
        *balancer(plan, "default/kubernetes", "tcp", "router+switch", plan.vip, backends),
        ["lsp-add", plan.name, plan.management_port],
    ]


def balancer_name(plan: Plan, service: str, protocol: str, place: str) -> str:
    return f"Service_{service}_{protocol.upper()}_node_{place}_{plan.name}"


def api_balancer(plan: Plan) -> str:
    return balancer_name(plan, "default/kubernetes", "tcp", "router+switch")


def balancer(plan: Plan, service: str, protocol: str, place: str, vip: str, backends: list[str]) -> Commands:
    """A node's load balancer for a Service. The `place` is `router`, `switch` or `router+switch`."""
    name = balancer_name(plan, service, protocol, place)
    row = f"@{protocol}-{place}"
    columns = [f'name="{name}"', f"protocol={protocol}", *entries("vips", {vip: ",".join(backends)})]
    columns += entries("external_ids", {"k8s.ovn.org/kind": "Service", "k8s.ovn.org/owner": service})
    holders = {"router": ("Logical_Router", plan.gateway_router), "switch": ("Logical_Switch", plan.name)}
    return [
        [f"--id={row}", "create", "Load_Balancer", *columns, *entries("options", _BALANCER_OPTIONS)],
        *(["add", *holders[holder], "load_balancer", row] for holder in place.split("+")),
    ]


def add_source_routes(plan: Plan) -> Commands:
    """The only way out of the cluster router for the node's pods."""
    commands: Commands = []
    for family in plan.families:
        next_hop = plan.subnet(family)[2] if plan.local_gateway else family.join[plan.node_id]
        commands.append(["--policy=src-ip", "lr-route-add", CLUSTER_ROUTER, plan.subnet(family), next_hop])
    return commands


def delete_source_routes(plan: Plan) -> Commands:
    return [["--if-exists", "--policy=src-ip", "lr-route-del", CLUSTER_ROUTER, own] for own in plan.possible_subnets]


def add_snat(plan: Plan, sources: Sequence[Address | Network]) -> Commands:
    """The sources are one for each family."""
    return [
        ["--may-exist", "lr-nat-add", plan.gateway_router, "snat", family.gateway_router(plan.index), source]
        for family, source in zip(plan.families, sources, strict=True)
    ]


def delete_snat(plan: Plan, sources: Sequence[Address | Network]) -> Commands:
    return [["--if-exists", "lr-nat-del", plan.gateway_router, "snat", source] for source in sources]


def subnet(plan: Plan, mp0_as_recorded: Plan) -> Commands:
    """All that depends on the node's subnet. OVN is stale when its record of mp0 comes from another plan."""
    networks = ",".join(f'"{address}"' for address in _router_addresses(plan))
    mp0_addresses = " ".join(str(recorded[2]) for recorded in mp0_as_recorded.subnets)
    commands: Commands = [
        ["set", "Logical_Router_Port", f"rtos-{plan.name}", f'mac="{plan.router_mac}"', f"networks={networks}"],
        ["lsp-set-addresses", plan.management_port, f"{plan.mp0_mac} {mp0_addresses}"],
        *delete_source_routes(plan),
        *add_source_routes(plan),
    ]
    if plan.old_layout:
        # The host's traffic leaves the cluster router only by a policy that names mp0's address.
        commands.append(["lr-policy-del", CLUSTER_ROUTER])
        for family in plan.families:
            ip = f"ip{family.version}"
            outbound = f"{ip}.dst == {family.machines}"
            from_mp0 = f"{ip}.src == {mp0_as_recorded.subnet(family)[2]} && {outbound}"
            from_true_mp0 = f"{ip}.src == {plan.subnet(family)[2]} && {outbound}"
            commands.append(["lr-policy-add", CLUSTER_ROUTER, 1005, from_mp0, "allow"])
            commands.append(["lr-policy-add", CLUSTER_ROUTER, 1000, from_true_mp0, "drop"])
    return commands


def _router_addresses(plan: Plan) -> list[str]:
    return [cidr(subnet, 1) for subnet in plan.subnets]


def link(router: str, switch: str, port: str, mac: str, addresses: list[str]) -> Commands:
    """The peer of the router's port `rtos-NAME` is `stor-NAME`, and likewise for the other switches."""
    kind, _, name = port.removeprefix("rto").partition("-")
    peer = f"{kind}tor-{name}"
    return [
        ["lrp-add", router, port, mac, *addresses],
        ["lsp-add", switch, peer],
        ["lsp-set-type", peer, "router"],
        ["lsp-set-addresses", peer, "router"],
        ["lsp-set-options", peer, f"router-port={port}"],
    ]


def _join(plan: Plan, router: str, offset: int) -> Commands:
    addresses = [cidr(family.join, offset) for family in plan.families]
    return link(router, "join", f"rtoj-{router}", derived_mac(plan.families[0].join[offset]), addresses)


def _gateway(plan: Plan) -> Commands:
    router, switch = plan.gateway_router, f"ext_{plan.name}"
    port, localnet = f"rtoe-{router}", f"br-ex_{plan.name}"
    addresses = [f"{family.gateway_router(plan.index)}/{family.machines.prefixlen}" for family in plan.families]
    commands: Commands = [
        ["ls-add", switch],
        *link(router, switch, port, plan.gateway_router_mac, addresses),
        ["set", "Logical_Router", router, f"options:chassis={plan.chassis_id}", "options:lb_force_snat_ip=router_ip"],
        ["lsp-add", switch, localnet],
        ["lsp-set-type", localnet, "localnet"],
        ["lsp-set-addresses", localnet, "unknown"],
        ["lsp-set-options", localnet, "network_name=physnet"],
        *add_snat(plan, [family.join[plan.node_id] for family in plan.families]),
    ]
    if plan.options.snat == "subnet":
        commands += add_snat(plan, [family.cluster for family in plan.families])
    for family in plan.families:
        commands += _routes(plan, family, port)
    return commands


def _routes(plan: Plan, family: Family, port: str) -> Commands:
    router, own = plan.gateway_router, family.join[plan.node_id]
    neighbours = {family.api_server(index): CONTROL_PLANE_MAC for index in range(plan.options.api_servers)}
    neighbours |= {family.masquerade[4]: plan.uplink_mac, family.node(plan.index): plan.uplink_mac}
    return [
        ["lr-route-add", CLUSTER_ROUTER, own, own],
        ["lr-route-add", router, family.cluster, family.join[1]],
        ["lr-route-add", router, family.masquerade, family.masquerade[4], port],
        ["lr-route-add", router, family.anywhere, family.gateway, port],
        *(["static-mac-binding-add", port, address, mac] for address, mac in neighbours.items()),
    ]
