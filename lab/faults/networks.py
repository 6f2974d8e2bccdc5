"""A second layer 3 network, with the rows that ovnkube writes for a secondary one. It is no fault, and has no pods."""

from contextlib import ExitStack
from functools import partial
from ipaddress import ip_network

from lab.addresses import Family, Network, cidr, derived_mac, nth_subnet
from lab.faults.fault import WITH_PEERS, Fault
from lab.node import Node
from lab.node.logical import CLUSTER_ROUTER, Commands
from lab.node.ovs import entries
from lab.node.plan import Plan

_FIRST_SUBNETS = {4: ip_network("10.200.0.0/24"), 6: ip_network("fd10:200::/64")}
_JOIN = {4: ip_network("100.65.0.0/16"), 6: ip_network("fd99::/64")}
_TRANSIT_KEY = 16711683  # the default network's. Another's is greater by its number


def second_network(node: Node, undo: ExitStack, *, name: str, number: int, routes_name_it: bool) -> None:
    plan, prefix = node.plan, name.replace("-", ".") + "_"
    router, switch, transit = (prefix + part for part in (CLUSTER_ROUTER, plan.name, "transit_switch"))
    ids = entries("external_ids", {"k8s.ovn.org/network": name, "k8s.ovn.org/topology": "layer3"})
    role = entries("external_ids", {"k8s.ovn.org/role": "secondary"} if routes_name_it else {})
    config = entries("other_config", {"interconn-ts": transit, "requested-tnl-key": _TRANSIT_KEY + number})
    own_addresses = [cidr(_subnet(plan, family), 1) for family in plan.families]
    commands: Commands = [
        ["create", "Logical_Router", f"name={router}", "external_ids:k8s-cluster-router=yes", *ids],
        ["create", "Logical_Switch", f"name={switch}", *ids, *role],
        ["create", "Logical_Switch", f"name={transit}", *ids, *role, *config],
    ]
    node.ovn.nbctl(*commands)
    undo.callback(node.ovn.nbctl, ["lr-del", router], ["ls-del", switch], ["ls-del", transit])
    commands = [
        ["lrp-add", router, f"rtos-{switch}", derived_mac(_subnet(plan, plan.families[0])[1]), *own_addresses],
        *_port(switch, f"stor-{switch}", "router", "router", f"router-port=rtos-{switch}"),
        ["lrp-add", router, f"{prefix}rtots-{plan.name}", *_on_transit(plan)],
        *_transit_port(prefix, plan, "router", "router", f"router-port={prefix}rtots-{plan.name}"),
    ]
    for peer in (peer.plan for peer in node.peers):
        commands += _transit_port(prefix, peer, "remote", " ".join(_on_transit(peer)))
        commands += _routes(router, peer, {"k8s.ovn.org/network": name} if routes_name_it else {})
    node.ovn.nbctl(*commands)
    node.ovn.sbctl(*(["lsp-bind", f"{prefix}tstor-{peer.name}", peer.plan.chassis_id] for peer in node.peers))


def _subnet(plan: Plan, family: Family) -> Network:
    return nth_subnet(_FIRST_SUBNETS[family.version], plan.index, 24)


def _on_transit(plan: Plan) -> list[str]:
    """A node's MAC and addresses, which are the same on every network's transit switch."""
    addresses = (cidr(family.transit, plan.node_id) for family in plan.families)
    return [derived_mac(plan.families[0].transit[plan.node_id]), *addresses]


def _port(switch: str, port: str, kind: str, addresses: str, *options: str) -> Commands:
    return [
        ["lsp-add", switch, port],
        ["lsp-set-type", port, kind],
        ["lsp-set-addresses", port, addresses],
        ["lsp-set-options", port, *options],
    ]


def _transit_port(prefix: str, plan: Plan, kind: str, addresses: str, *options: str) -> Commands:
    port = f"{prefix}tstor-{plan.name}"
    return [
        *_port(f"{prefix}transit_switch", port, kind, addresses, f"requested-tnl-key={plan.node_id}", *options),
        ["set", "Logical_Switch_Port", port, f"external_ids:node={plan.name}"],
    ]


def _routes(router: str, peer: Plan, ids: dict[str, str]) -> Commands:
    commands: Commands = []
    for family in peer.families:
        for destination in (_subnet(peer, family), ip_network(_JOIN[family.version][peer.node_id])):
            row = f"@{destination}".replace(":", "-")
            columns = [f'ip_prefix="{destination}"', f'nexthop="{family.transit[peer.node_id]}"']
            columns += entries("external_ids", {"ic-node": peer.name, **ids})
            commands.append([f"--id={row}", "create", "Logical_Router_Static_Route", *columns])
            commands.append(["add", "Logical_Router", router, "static_routes", row])
    return commands


FAULTS = {
    "second-network": Fault(
        "A second layer 3 network, whose routes name it",
        None,
        partial(second_network, name="shop_blue-net", number=1, routes_name_it=True),
        WITH_PEERS,
        has_own_test=True,
    ),
    "second-network-old": Fault(
        "A second layer 3 network as on OpenShift 4.14 to 4.17, whose routes do not name it",
        None,
        partial(second_network, name="red-net", number=2, routes_name_it=False),
        WITH_PEERS,
        has_own_test=True,
    ),
}
