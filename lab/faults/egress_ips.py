"""EgressIPs as ovnkube writes them on an egress node, and their faults."""

import json
from contextlib import ExitStack

from lab.faults.fault import POD_VIP, WITH_CANARY, Fault
from lab.faults.pods import add_pod
from lab.node import Node, logical
from lab.node.logical import CLUSTER_ROUTER, Commands
from lab.node.ovs import entries
from lab.node.pod import Pod

SECOND_NIC, SECOND_TABLE = "eth1", 1050
SECOND_ADDRESSES = {4: "198.51.100.77", 6: "2001:db8:1::77"}


def _row(table: str, router: str, column: str, pod: Pod, columns: dict[str, object]) -> Commands:
    ids = {"k8s.ovn.org/owner-type": "EgressIP", "k8s.ovn.org/name": f"shop_{pod.namespace}/{pod.name}"}
    values = (f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}" for name, value in columns.items())
    return [
        [f"--id=@{column}", "create", table, *values, *entries("external_ids", ids)],
        ["add", "Logical_Router", router, column, f"@{column}"],
    ]


def _match(pod: Pod) -> str:
    return f"ip{pod.addresses[0].version}.src == {pod.addresses[0]}"


def reroute(node: Node, undo: ExitStack, pod: Pod, hop: object) -> None:
    columns: dict[str, object] = {"priority": 100, "action": "reroute", "match": _match(pod), "nexthops": str(hop)}
    node.ovn.nbctl(*_row("Logical_Router_Policy", CLUSTER_ROUTER, "policies", pod, columns))
    undo.callback(node.ovn.nbctl, ["--if-exists", "lr-policy-del", CLUSTER_ROUTER, 100, _match(pod)])


def serve(node: Node, undo: ExitStack, pod: Pod, *, has_nat: bool = True) -> None:
    """On the primary NIC, in the primary family."""
    plan, family = node.plan, node.plan.families[0]
    port = f"etor-{plan.gateway_router}"
    node.ovn.nbctl(["set", "Logical_Switch_Port", port, "options:nat-addresses=router"])
    undo.callback(node.ovn.nbctl, ["remove", "Logical_Switch_Port", port, "options", "nat-addresses"])
    between_pods = f"ip{family.version}.src == {family.cluster} && ip{family.version}.dst == {family.cluster}"
    node.ovn.nbctl(["--may-exist", "lr-policy-add", CLUSTER_ROUTER, 102, between_pods, "allow"])
    undo.callback(node.ovn.nbctl, ["--if-exists", "lr-policy-del", CLUSTER_ROUTER, 102, between_pods])
    reroute(node, undo, pod, family.join[plan.node_id])
    if plan.options.snat == "pod":
        undo.callback(node.ovn.nbctl, *logical.add_snat(plan, pod.addresses))
    remove_nat = ["--if-exists", "lr-nat-del", plan.gateway_router, "snat", pod.addresses[0]]
    node.ovn.nbctl(remove_nat)
    undo.callback(node.ovn.nbctl, remove_nat)
    if has_nat:
        columns: dict[str, object] = {"type": "snat", "logical_ip": str(pod.addresses[0])}
        columns |= {"external_ip": str(family.machines[200]), "logical_port": plan.management_port}
        node.ovn.nbctl(*_row("NAT", plan.gateway_router, "nat", pod, columns))


def on_primary_nic(node: Node, undo: ExitStack) -> Pod:
    serve(node, undo, pod := add_pod(node, undo, app="egress", age=600))
    return pod


def on_second_nic(node: Node, undo: ExitStack) -> Pod:
    pod = add_pod(node, undo, app="egress", age=600)
    reroute(node, undo, pod, node.plan.subnets[0][2])
    node.ip(f"link add {SECOND_NIC} type veth peer name {SECOND_NIC}-far", f"link set {SECOND_NIC} up")
    undo.callback(node.ip, f"link delete {SECOND_NIC}")
    node.ip(f"link set {SECOND_NIC}-far up")
    for address in pod.addresses:
        ip = ("ip", f"-{address.version}")
        node.run(*ip, "address", "add", SECOND_ADDRESSES[address.version], "dev", SECOND_NIC, "nodad")
        node.run(*ip, "route", "add", "default", "dev", SECOND_NIC, "table", SECOND_TABLE)
        node.run(*ip, "rule", "add", "priority", 6000, "from", address, "lookup", SECOND_TABLE)
        undo.callback(node.run, *ip, "rule", "flush", "table", SECOND_TABLE)
    listed = json.dumps([SECOND_ADDRESSES[address.version] for address in pod.addresses])
    key = "k8s.ovn.org/secondary-host-egress-ips"
    node.annotate({key: listed})
    undo.callback(node.annotate, {key: None})
    return pod


def lose_nat(node: Node, undo: ExitStack) -> Pod:
    serve(node, undo, pod := node.canary, has_nat=False)
    return pod


_CURRENT = {"layout": "current"}
FAULTS = {
    "egress-ip": Fault("A pod with an EgressIP on the primary NIC", None, on_primary_nic, _CURRENT, has_own_test=True),
    "egress-ip-second-nic": Fault(
        "A pod with an EgressIP on a second NIC", None, on_second_nic, _CURRENT, has_own_test=True
    ),
    "egress-ip-nat-lost": Fault(
        "The canary has an EgressIP, whose NAT row is lost",
        "EgressIPStale",
        lose_nat,
        WITH_CANARY | {"snat": "pod"},
        symptoms=(POD_VIP, "PodSNATMissing"),
    ),
}
