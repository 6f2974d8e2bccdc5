"""The management port, as ovnkube-node sets it up."""

import json

from lab.addresses import CLUSTER_MTU, MP0, Family, cidr
from lab.host import Host
from lab.node.ovs import Ovs
from lab.node.plan import Plan


def add_rules(host: Host, plan: Plan) -> None:
    if not plan.old_layout:
        for family in plan.families:
            host.run("ip", f"-{family.version}", "rule", "add", "priority", 30, "fwmark", "0x1745ec", "table", 7)


def configure(host: Host, ovs: Ovs, plan: Plan, mac: str | None = None) -> None:
    """Make mp0 right, whatever state it is in. What is already right is not disturbed."""
    settings = ["type=internal", f"mtu_request={CLUSTER_MTU}", f'mac="{mac or plan.mp0_mac}"']
    ovs.vsctl(
        ["--may-exist", "add-port", "br-int", MP0],
        ["set", "Interface", MP0, *settings, f"external_ids:iface-id={plan.management_port}"],
    )
    host.ip(f"link set {MP0} up")
    _remove_other_addresses(host, plan)
    for family in plan.families:
        host.ip(*_addressing(family, plan))
    host.sysctl({f"ipv4/conf/{MP0}/rp_filter": 2})
    allow_forwarding(host, plan)


def allow_forwarding(host: Host, plan: Plan) -> None:
    if plan.old_layout:
        host.sysctl({"ipv4/ip_forward": 1})
    host.sysctl({f"ipv4/conf/{MP0}/forwarding": 1, "ipv6/conf/all/forwarding": 1})


def _addressing(family: Family, plan: Plan) -> list[str]:
    subnet = plan.subnet(family)
    through_router = f"via {subnet[1]} dev {MP0}"
    commands = [
        f"address replace {cidr(subnet, 2)} dev {MP0} nodad",
        f"neighbour replace {subnet[1]} lladdr {plan.router_mac} dev {MP0}",
        f"route replace {family.cluster} {through_router}",
    ]
    if plan.old_layout:
        return [*commands, f"route replace {family.services} {through_router}"]
    return [
        *commands,
        f"route replace {family.masquerade[3]} {through_router}",
        f"route replace {family.services} {through_router} table 7",
    ]


def _remove_other_addresses(host: Host, plan: Plan) -> None:
    (link,) = json.loads(host.run("ip", "-json", "address", "show", MP0).stdout)
    present = {f"{entry['local']}/{entry['prefixlen']}" for entry in link["addr_info"] if entry["scope"] == "global"}
    if others := present - {cidr(subnet, 2) for subnet in plan.subnets}:
        host.ip(*(f"address delete {address} dev {MP0}" for address in others), f"neighbour flush dev {MP0} nud all")
