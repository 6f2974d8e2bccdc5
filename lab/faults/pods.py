"""Pods that do not get their network. Their Events and ovnkube's log lines are scripted."""

from contextlib import ExitStack
from typing import Any

from lab.faults.fault import Fault
from lab.faults.firewall import filter_input
from lab.faults.provoking import MAX_SECONDS, keep_provoking
from lab.node import Node
from lab.node.pod import Pod
from lab.node.pods import port_commands

_CHURN_BATCH = 10


def lose_annotation(node: Node, undo: ExitStack) -> Pod:
    pod = add_stuck(node, undo, annotated=False)
    node.pods.fail_sandbox(pod, "failed to get pod annotation: timed out waiting for annotations")
    return pod


def hide_from_cni(node: Node, undo: ExitStack) -> Pod:
    pod = add_stuck(node, undo, annotated=True)
    node.pods.fail_sandbox(pod, f'failed to get annotations: pod "{pod.name}" not found')
    return pod


def refuse_cni_request(node: Node, undo: ExitStack) -> Pod:
    pod = add_stuck(node, undo, annotated=True)
    refusal = "dial unix /var/run/ovn-kubernetes/cni//ovn-cni-server.sock: connect: connection refused"
    node.pods.post_sandbox_event(pod, f'failed to send CNI request: Post "http://dummy/": {refusal}')
    return pod


def leave_port_unbound(node: Node, undo: ExitStack) -> Pod:
    pod = add_stuck(node, undo, annotated=True)
    node.pods.wire([pod], known_to_ovn=False)
    waited = f"timed out waiting for OVS port binding (ovn-installed) for {pod.mac} [{' '.join(pod.cidrs)}]"
    node.pods.fail_sandbox(pod, f"failed to configure pod interface: {waited}")
    return pod


def add_outside_subnet(node: Node, undo: ExitStack) -> Pod:
    return add_pod(node, undo, plan=node.plan.after_recreation())


def silence_check_target(node: Node, undo: ExitStack) -> Pod:
    filter_input(node, undo, ["meta l4proto tcp drop"], prefix=node.check_target.inside)
    return node.check_target


def duplicate_interface_id(node: Node, undo: ExitStack) -> Pod:
    """As when the port of a pod's earlier sandbox is left behind."""
    pod = add_pod(node, undo)
    leftover = f"{pod.interface[:-3]}old"
    node.ip(f"link add name {leftover} type veth", f"link set dev {leftover} up")
    undo.callback(node.ip, f"link delete dev {leftover}")
    node.ovs.vsctl(*port_commands(pod, leftover))
    undo.callback(node.ovs.vsctl, ["del-port", leftover])
    return pod


def churn(node: Node, undo: ExitStack) -> None:
    running: list[Pod] = []

    def replace_pods() -> None:
        leaving, running[:] = running[:], node.pods.add(_CHURN_BATCH)
        node.pods.remove(leaving)

    undo.callback(node.pods.remove, running)
    keep_provoking(undo, replace_pods, pause=0)


def add_pod(node: Node, undo: ExitStack, **options: Any) -> Pod:
    (pod,) = node.pods.add(**options)
    undo.callback(node.pods.remove, [pod])
    return pod


def add_stuck(node: Node, undo: ExitStack, **options: Any) -> Pod:
    (pod,) = node.pods.add_stuck(**options)
    undo.callback(node.pods.remove, [pod])
    return pod


FAULTS = {
    "annotation-lost": Fault("A pod's network annotation was never written", "PodAnnotationMissing", lose_annotation),
    "duplicate-iface-id": Fault("Two OVS ports claim one pod", "DuplicateInterfaceID", duplicate_interface_id),
    "cni-server-down": Fault("ovnkube-node refuses the CNI's request", "CNIServerDown", refuse_cni_request),
    "pod-unknown-to-cni": Fault("The CNI cannot find a pod that the API has", "PodUnknownToCNI", hide_from_cni),
    "pod-port-not-bound": Fault("OVN never binds a new pod's port", "PodPortNotBound", leave_port_unbound),
    "pod-outside-subnet": Fault(
        "A running pod has an address from another subnet", "PodOutsideSubnet", add_outside_subnet
    ),
    "local-pod-unreachable": Fault(
        "The network-check-target pod drops TCP", "LocalPodUnreachable", silence_check_target
    ),
    "churn": Fault(
        f"No fault: pods and their ports come and go, for {MAX_SECONDS} s at most", None, churn, has_own_test=True
    ),
}
