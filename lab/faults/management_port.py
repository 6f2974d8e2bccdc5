"""mp0, and the host's routes and settings around it."""

from contextlib import ExitStack

from lab.addresses import MP0, cidr
from lab.faults import switch
from lab.faults.fault import LOCAL_POD, ROUTER, Fault
from lab.faults.firewall import filter_input
from lab.node import Node, gateway, mp0


def delete(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    node.ovs.vsctl(["del-port", MP0])


def set_down(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    node.ip(f"link set {MP0} down")


def delete_address(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    node.ip(*(f"address delete {cidr(subnet, 2)} dev {MP0}" for subnet in node.plan.subnets))


def delete_cluster_route(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    node.ip(*(f"route delete {family.cluster}" for family in node.plan.families))


def delete_service_route(node: Node, undo: ExitStack) -> None:
    if node.plan.old_layout:
        _repair_later(node, undo)
    else:
        undo.callback(gateway.configure, node, node.ovs, node.plan)
    node.ip(*(f"route delete {family.services}" for family in node.plan.families))


def change_mac(node: Node, undo: ExitStack) -> None:
    _repair_later(node, undo)
    mp0.configure(node, node.ovs, node.plan, mac="02:00:00:00:0b:ad")


def raise_mtu(node: Node, undo: ExitStack) -> None:
    switch.add_peer(node, undo)
    _repair_later(node, undo)
    node.ovs.vsctl(["set", "Interface", MP0, "mtu_request=1500"])


def disable_forwarding(node: Node, undo: ExitStack) -> None:
    undo.callback(mp0.allow_forwarding, node, node.plan)
    node.sysctl({"ipv4/ip_forward": 0, f"ipv4/conf/{MP0}/forwarding": 0, "ipv6/conf/all/forwarding": 0})


def make_rp_filter_strict(node: Node, undo: ExitStack) -> None:
    undo.callback(node.sysctl, {f"ipv4/conf/{MP0}/rp_filter": 2})
    node.sysctl({f"ipv4/conf/{MP0}/rp_filter": 1})


def filter_pings(node: Node, undo: ExitStack) -> None:
    filter_input(node, undo, ["ip protocol icmp drop", "icmpv6 type { echo-request, echo-reply } drop"])


def show_conntrack_full(node: Node, undo: ExitStack) -> None:
    """The real limit is shared with the whole machine, so a file that holds it covers this node's count."""
    count = "/proc/sys/net/netfilter/nf_conntrack_count"
    node.write("/run/lab/conntrack", node.run("cat", "/proc/sys/net/netfilter/nf_conntrack_max").stdout)
    node.run("mount", "-n", "--bind", "/run/lab/conntrack", count)
    undo.callback(node.run, "umount", "-n", "--lazy", count)


def _repair_later(node: Node, undo: ExitStack) -> None:
    undo.callback(mp0.configure, node, node.ovs, node.plan)


FAULTS = {
    "service-route-deleted": Fault(
        "The route to the service range is deleted", "ServiceRouteMissing", delete_service_route
    ),
    "mp0-missing": Fault("mp0 is deleted", "ManagementPortMissing", delete, symptoms=("OVSPortFailed",)),
    "mp0-down": Fault(
        "mp0 is set down", "ManagementPortDown", set_down, symptoms=("ManagementPortRouteMissing", ROUTER, LOCAL_POD)
    ),
    "mp0-address-gone": Fault(
        "mp0 loses its address", "ManagementPortAddressMissing", delete_address, symptoms=(LOCAL_POD,)
    ),
    "mp0-route-gone": Fault(
        "The route to the cluster's range is deleted", "ManagementPortRouteMissing", delete_cluster_route
    ),
    "mp0-wrong-mac": Fault(
        "mp0 gets a MAC that OVN does not know", "ManagementPortMACMismatch", change_mac, symptoms=(ROUTER, LOCAL_POD)
    ),
    "mtu-too-large": Fault("mp0's MTU leaves no room for the tunnel's header", "MTUTooLarge", raise_mtu),
    "forwarding-off": Fault("IP forwarding is turned off", "ForwardingDisabled", disable_forwarding),
    "rp-filter-strict": Fault(
        "mp0 gets strict reverse-path filtering, which only IPv4 has",
        "ReversePathFilterStrict",
        make_rp_filter_strict,
        {"layout": "current", "families": "ipv4"},
    ),
    "pings-filtered": Fault("The host's firewall drops all ICMP", None, filter_pings, has_own_test=True),
    "conntrack-full": Fault(
        "The conntrack count reads as full (simulated: no packet is lost)", "ConntrackFull", show_conntrack_full
    ),
}
