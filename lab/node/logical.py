"""A node's logical network, as commands for ovn-nbctl.

mp0, pods -- node switch -- cluster router -- join switch -- gateway router -- external switch -- br-ex
"""

from collections.abc import Sequence

from lab.addresses import API_PORT, CONTROL_PLANE_MAC, Family, cidr, derived_mac, host_port
from lab.node.plan import Plan

Commands = list[Sequence[object]]
_CLUSTER_ROUTER = "ovn_cluster_router"


def network(plan: Plan) -> Commands:
    gateway_router, external = f"GR_{plan.name}", f"ext_{plan.name}"
    commands: Commands = [["ls-add", switch] for switch in (plan.name, "join", external)]
    commands += [["lr-add", _CLUSTER_ROUTER], ["lr-add", gateway_router]]
    commands += _link(_CLUSTER_ROUTER, plan.name, f"rtos-{plan.name}", plan.router_mac, _router_addresses(plan))
    for offset, router in enumerate((_CLUSTER_ROUTER, gateway_router), start=1):
        addresses = [cidr(family.join, offset) for family in plan.families]
        commands += _link(router, "join", f"rtoj-{router}", derived_mac(plan.families[0].join[offset]), addresses)
    commands += _gateway(plan, gateway_router, external)
    primary = plan.families[0]
    backends = [host_port(primary.api_server(index), API_PORT) for index in range(plan.options.api_servers)]
    balancer = "Service_default/kubernetes_TCP_cluster"
    return [
        *commands,
        ["lb-add", balancer, plan.vip, ",".join(backends), "tcp"],
        ["ls-lb-add", plan.name, balancer],
        ["lr-lb-add", gateway_router, balancer],
        ["lsp-add", plan.name, plan.management_port],
    ]


def subnet(plan: Plan, mp0_as_recorded: Plan) -> Commands:
    """All that depends on the node's subnet. OVN is stale when its record of mp0 comes from another plan."""
    networks = ",".join(f'"{address}"' for address in _router_addresses(plan))
    mp0_addresses = " ".join(str(recorded[2]) for recorded in mp0_as_recorded.subnets)
    commands: Commands = [
        ["set", "Logical_Router_Port", f"rtos-{plan.name}", f'mac="{plan.router_mac}"', f"networks={networks}"],
        ["lsp-set-addresses", plan.management_port, f"{plan.mp0_mac} {mp0_addresses}"],
    ]
    if plan.old_layout:
        # The host's traffic leaves the cluster router only by a policy that names mp0's address.
        commands.append(["lr-policy-del", _CLUSTER_ROUTER])
        for family in plan.families:
            ip = f"ip{family.version}"
            outbound = f"{ip}.dst == {family.machines}"
            from_mp0 = f"{ip}.src == {mp0_as_recorded.subnet(family)[2]} && {outbound}"
            commands.append(["lr-policy-add", _CLUSTER_ROUTER, 1005, from_mp0, "allow"])
            commands.append(["lr-policy-add", _CLUSTER_ROUTER, 1000, outbound, "drop"])
    return commands


def _router_addresses(plan: Plan) -> list[str]:
    return [cidr(subnet, 1) for subnet in plan.subnets]


def _link(router: str, switch: str, port: str, mac: str, addresses: list[str]) -> Commands:
    peer = f"to-{port}"
    return [
        ["lrp-add", router, port, mac, *addresses],
        ["lsp-add", switch, peer],
        ["lsp-set-type", peer, "router"],
        ["lsp-set-addresses", peer, "router"],
        ["lsp-set-options", peer, f"router-port={port}"],
    ]


def _gateway(plan: Plan, router: str, switch: str) -> Commands:
    port, localnet = f"rtoe-{router}", f"br-ex_{plan.name}"
    addresses = [f"{family.gateway_router(plan.index)}/{family.machines.prefixlen}" for family in plan.families]
    addresses += [cidr(family.masquerade, 1) for family in plan.families]
    sources = " ".join(str(family.gateway_router(plan.index)) for family in plan.families)
    commands = _link(router, switch, port, plan.gateway_router_mac, addresses)
    commands += [
        ["set", "Logical_Router", router, f"options:chassis={plan.chassis_id}"],
        ["set", "Logical_Router", router, f'options:lb_force_snat_ip="{sources}"'],
        ["lsp-add", switch, localnet],
        ["lsp-set-type", localnet, "localnet"],
        ["lsp-set-addresses", localnet, "unknown"],
        ["lsp-set-options", localnet, "network_name=physnet"],
    ]
    for family in plan.families:
        commands += _routes(plan, family, router, port)
    return commands


def _routes(plan: Plan, family: Family, router: str, port: str) -> Commands:
    neighbours = {family.api_server(index): CONTROL_PLANE_MAC for index in range(plan.options.api_servers)}
    neighbours |= {family.masquerade[2]: plan.uplink_mac, family.node(plan.index): plan.uplink_mac}
    return [
        ["lr-route-add", _CLUSTER_ROUTER, family.anywhere, family.join[2]],
        ["lr-route-add", router, family.cluster, family.join[1]],
        ["lr-nat-add", router, "snat", family.gateway_router(plan.index), family.cluster],
        *(["static-mac-binding-add", port, address, mac] for address, mac in neighbours.items()),
    ]
