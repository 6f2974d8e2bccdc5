"""The Node object, and what OVN believes about the node. Healing returns to the first subnet."""

import json
from contextlib import ExitStack

from lab import dns
from lab.addresses import MP0
from lab.faults.fault import LOCAL_POD, ROUTER, Fault
from lab.node import Node, logical, mp0, registration, transit
from lab.node.plan import Plan


def recreate_with_kernel_behind(node: Node, undo: ExitStack) -> None:
    """The cluster and OVN move to a new subnet. ovnkube-node read its subnet at start, so mp0 does not."""
    new = node.plan.after_recreation()
    undo.callback(_move_cluster, node, node.plan, node.plan)
    _move_cluster(node, new, new)


def recreate_with_ovn_stale(node: Node, undo: ExitStack) -> None:
    """The node comes back on a new subnet, with new pods. Only OVN's record of mp0 keeps the old address."""
    undo.callback(_move_node, node, node.plan)
    _move_node(node, node.plan.after_recreation())


def recreate_unchanged(node: Node, _: ExitStack) -> None:
    node.register(node.plan)


def delete_node(node: Node, undo: ExitStack) -> None:
    node.api.delete(node.api_path)
    undo.callback(node.register, node.plan)


def remove_subnet(node: Node, undo: ExitStack) -> None:
    _annotate_subnet(node, undo, None)


def garble_subnet(node: Node, undo: ExitStack) -> None:
    _annotate_subnet(node, undo, json.dumps({"default": [f"{node.plan.subnets[0][0]}/223"]}))


def _annotate_subnet(node: Node, undo: ExitStack, value: str | None) -> None:
    earlier = node.api.get(node.api_path)["metadata"]["annotations"].get(registration.SUBNETS)
    node.annotate({registration.SUBNETS: value})
    undo.callback(node.annotate, {registration.SUBNETS: earlier})


def _move_node(node: Node, plan: Plan) -> None:
    node.pods.remove([node.check_target])
    node.residents.move_out()
    _move_cluster(node, plan, mp0_as_recorded=node.plan)
    mp0.configure(node, node.ovs, plan)
    node.add_check_target(plan)
    if plan.options.canary:
        node.residents.move_in(plan)
        dns.publish([node, *node.peers])


def _move_cluster(node: Node, plan: Plan, mp0_as_recorded: Plan) -> None:
    node.register(plan)
    node.ovn.nbctl(*logical.subnet(plan, mp0_as_recorded))
    if plan.options.tunnels and plan.interconnect:
        for peer in node.peers:
            peer.ovn.nbctl(*transit.reroute(plan))
    # ovn-controller logs a port's addresses only when it binds the port.
    node.ovs.vsctl(["remove", "Interface", MP0, "external_ids", "iface-id"])
    node.ovn.wait_for_flows()
    node.ovs.vsctl(["set", "Interface", MP0, f"external_ids:iface-id={plan.management_port}"])
    node.ovn.wait_for_flows()


FAULTS = {
    "node-recreated": Fault(
        "The Node comes back with a new subnet, and mp0 keeps the old one",
        "ManagementPortSubnetMismatch",
        recreate_with_kernel_behind,
        symptoms=(ROUTER, LOCAL_POD, "PodOutsideSubnet"),
    ),
    "node-recreated-ovn-stale": Fault(
        "The Node comes back with a new subnet, and only OVN keeps mp0's old address",
        "ManagementPortStaleInOVN",
        recreate_with_ovn_stale,
    ),
    "node-recreated-unchanged": Fault(
        "The Node comes back with the same subnet",
        "NodeRecreated",
        recreate_unchanged,
        has_own_test=True,
    ),
    "node-deleted": Fault("The Node is deleted", "NodeNotFound", delete_node),
    "subnet-missing": Fault("The Node loses its subnet annotation", "NodeSubnetMissing", remove_subnet),
    "subnet-malformed": Fault("The Node's subnet annotation holds no valid subnet", "NodeSubnetInvalid", garble_subnet),
}
