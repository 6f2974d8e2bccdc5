"""br-ex and the uplink, as a node's boot scripts and ovnkube-node leave them."""

from lab.addresses import CLUSTER_MTU, Family, cidr, derived_mac
from lab.host import Host
from lab.kernel import IN_GUEST
from lab.node import local_gateway
from lab.node.ovs import DATAPATH, Ovs
from lab.node.plan import Plan

BRIDGE = "br-ex"
UPLINK = "eth0"
# The kernel datapath takes a port's packets away from the host. The userspace one only copies them.
_HIDE_UPLINK = f"""
table netdev datapath {{
    chain uplink {{ type filter hook ingress device {UPLINK} priority 0; policy drop; }}
}}
"""


def prepare_uplink(host: Host) -> None:
    if IN_GUEST:
        # The switch's rules must see packets of the size that they would have on a wire.
        host.run("ethtool", "-K", UPLINK, "tso", "off", "gso", "off", "tx", "off")
    else:
        host.run("nft", "-f", "-", stdin=_HIDE_UPLINK)
    host.ip(f"link set {UPLINK} addrgenmode none", f"link set {UPLINK} up")


def configure(host: Host, ovs: Ovs, plan: Plan, mac: str | None = None) -> None:
    """Make the gateway right, whatever state it is in."""
    ovs.vsctl(
        ["--may-exist", "add-br", BRIDGE],
        ["set", "Bridge", BRIDGE, DATAPATH, f'other_config:hwaddr="{mac or plan.uplink_mac}"'],
        ["--may-exist", "add-port", BRIDGE, UPLINK],
        ["set", "Interface", UPLINK, "type=system"],
    )
    host.ip(f"link set {BRIDGE} up")
    for family in plan.families:
        host.ip(
            f"address replace {plan.address_cidr(family)} dev {BRIDGE} metric 48 nodad",
            f"route replace {family.anywhere} via {family.gateway} dev {BRIDGE} metric 48",
        )
    if plan.old_layout:
        _add_local_gateway(host, ovs)
        return
    for family in plan.families:
        _route_services(host, family, plan)
    host.sysctl({f"ipv4/conf/{BRIDGE}/forwarding": 1})
    add_flows(ovs, plan)


def add_flows(ovs: Ovs, plan: Plan) -> None:
    """Hand the host's service traffic to the gateway router. Flows are lost when ovs-vswitchd ends."""
    if not plan.old_layout:
        actions = f"actions=mod_dl_dst:{plan.gateway_router_mac},NORMAL"
        ovs.add_flows(BRIDGE, [f"priority=500,in_port=LOCAL,{_to_services(f)},{actions}" for f in plan.families])
    if plan.local_gateway:
        ovs.add_flows(BRIDGE, local_gateway.flows(plan))


def _to_services(family: Family) -> str:
    return f"ip,nw_dst={family.services}" if family.version == 4 else f"ipv6,ipv6_dst={family.services}"


def _route_services(host: Host, family: Family, plan: Plan) -> None:
    router, own, next_hop = (family.masquerade[offset] for offset in (1, 2, 4))
    deprecated = "preferred_lft 0 nodad" if family.version == 6 else ""
    host.ip(
        f"address replace {cidr(family.masquerade, 2)} dev {BRIDGE} {deprecated}",
        *(f"neighbour replace {peer} lladdr {derived_mac(peer)} dev {BRIDGE}" for peer in (router, next_hop)),
        f"route replace {router} dev {BRIDGE} src {family.node(plan.index)}",
        f"route replace {family.services} via {next_hop} dev {BRIDGE} src {own} mtu {CLUSTER_MTU}",
    )


def _add_local_gateway(host: Host, ovs: Ovs) -> None:
    """The old layout's second bridge. It carries no traffic here, but it is how that layout is recognised."""
    ovs.vsctl(
        ["--may-exist", "add-br", "br-local"],
        ["set", "Bridge", "br-local", DATAPATH],
        ["--may-exist", "add-port", "br-local", "ovn-k8s-gw0"],
        ["set", "Interface", "ovn-k8s-gw0", "type=internal", 'mac="0a:58:a9:fe:00:01"'],
    )
    host.ip("link set ovn-k8s-gw0 up", "address replace 169.254.0.1/20 dev ovn-k8s-gw0")
