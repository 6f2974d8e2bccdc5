"""Interconnect: each node has an OVN zone of its own, and a transit switch over Geneve joins their cluster routers."""

from collections.abc import Sequence

from lab.addresses import Address, Family, Network, cidr, derived_mac
from lab.node.logical import CLUSTER_ROUTER, Commands, link
from lab.node.ovn import Ovn
from lab.node.ovs import entries
from lab.node.plan import Plan

_SWITCH = "transit_switch"
# Every zone must give the switch the same tunnel key, and each port too.
_SWITCH_CONFIG = {"interconn-ts": _SWITCH, "requested-tnl-key": 16711683}


def join(ovn: Ovn, plan: Plan, peers: Sequence[Plan]) -> None:
    """Tell one node's zone of all the others."""
    commands: Commands = [
        ["set", "NB_Global", ".", f"name={plan.name}", f"options:name={plan.name}"],
        ["ls-add", _SWITCH],
        ["set", "Logical_Switch", _SWITCH, *entries("other_config", _SWITCH_CONFIG)],
        *link(CLUSTER_ROUTER, _SWITCH, f"rtots-{plan.name}", _mac(plan), _addresses(plan)),
        _identify_port(plan),
    ]
    ovn.nbctl(*commands, *(command for peer in peers for command in _remote_port(peer)))
    ovn.sbctl(
        ["set", "Chassis", plan.chassis_id, "other_config:is-remote=false"],
        *(command for peer in peers for command in _remote_chassis(peer)),
    )


def reroute(peer: Plan) -> Commands:
    """Route to the subnets that the peer has now."""
    commands: Commands = [["--if-exists", "lr-route-del", CLUSTER_ROUTER, subnet] for subnet in peer.possible_subnets]
    return commands + [command for family in peer.families for command in _route(peer, family, peer.subnet(family))]


def _remote_port(peer: Plan) -> Commands:
    port = f"tstor-{peer.name}"
    commands: Commands = [
        ["lsp-add", _SWITCH, port],
        ["lsp-set-type", port, "remote"],
        ["lsp-set-addresses", port, " ".join([_mac(peer), *_addresses(peer)])],
        _identify_port(peer),
    ]
    for family in peer.families:
        commands += _route(peer, family, peer.subnet(family)) + _route(peer, family, family.join[peer.node_id])
    return commands


def _remote_chassis(peer: Plan) -> Commands:
    return [
        ["chassis-add", peer.chassis_id, "geneve", peer.address],
        ["set", "Chassis", peer.chassis_id, f"hostname={peer.name}", "other_config:is-remote=true"],
        # Later releases of OVN bind a remote port themselves, by its requested-chassis.
        ["lsp-bind", f"tstor-{peer.name}", peer.chassis_id],
    ]


def _identify_port(plan: Plan) -> list[str]:
    settings = [f"options:requested-tnl-key={plan.node_id}", f"external_ids:node={plan.name}"]
    return ["set", "Logical_Switch_Port", f"tstor-{plan.name}", *settings]


def _route(peer: Plan, family: Family, destination: Address | Network) -> Commands:
    prefix = destination if isinstance(destination, Network) else f"{destination}/{destination.max_prefixlen}"
    columns = [
        f'ip_prefix="{prefix}"',
        f'nexthop="{family.transit[peer.node_id]}"',
        f"external_ids:ic-node={peer.name}",
    ]
    row = f"@{prefix}".replace(":", "-")
    return [
        [f"--id={row}", "create", "Logical_Router_Static_Route", *columns],
        ["add", "Logical_Router", CLUSTER_ROUTER, "static_routes", row],
    ]


def _mac(plan: Plan) -> str:
    return derived_mac(plan.families[0].transit[plan.node_id])


def _addresses(plan: Plan) -> list[str]:
    return [cidr(family.transit, plan.node_id) for family in plan.families]
