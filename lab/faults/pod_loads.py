"""Pods and ports in numbers and sizes that must neither blind the agent nor hide another pod's fault."""

import secrets
from contextlib import ExitStack

from lab.control_plane import objects
from lab.faults.fault import Fault
from lab.faults.pods import add_stuck
from lab.node import Node
from lab.node.pod import Pod, timestamp

_WAITS_FOR_VOLUME = {"type": "Warning", "reason": "FailedMount", "message": "Unable to attach or mount volumes"}


def add_pod_with_many_events(node: Node, undo: ExitStack, number: int = 1500) -> Pod:
    """It waits for a volume, which is no fault of the network. Its Events are listed before any other pod's."""
    pod = add_stuck(node, undo, annotated=True)
    events = f"/api/v1/namespaces/{pod.namespace}/events"
    undo.callback(node.api.delete, f"{events}?fieldSelector=involvedObject.uid={pod.uid}")
    _post_volume_events(node, pod, number)
    return pod


def add_pods_in_many_namespaces(node: Node, undo: ExitStack, number: int = 9) -> None:
    """Each waits for a volume, and has waited longer than the lab's other stuck pods."""
    for namespace in (f"crowd-{index}" for index in range(number)):
        objects.ensure_namespace(node.api, namespace)
        pod = add_stuck(node, undo, annotated=True, age=900, namespace=namespace)
        _post_volume_events(node, pod, 1)


def add_large_pod(node: Node, undo: ExitStack) -> None:
    """Nearly all that etcd stores, in characters that the API's JSON writes as six each: over 8 MB."""
    name = f"large-{secrets.token_hex(4)}"
    container = {"name": "main", "image": "localhost/lab", "env": [{"name": "PAGE", "value": "<" * 1_400_000}]}
    spec = {
        "nodeName": node.name,
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "containers": [container],
    }
    node.api.create("/api/v1/namespaces/default/pods", {"metadata": {"name": name}, "spec": spec})
    undo.callback(node.api.delete, f"/api/v1/namespaces/default/pods/{name}")


def leak_ports(node: Node, undo: ExitStack, ports: int = 150, veths: int = 100) -> None:
    """OVS ports whose veths are gone, and veths that are in no bridge."""
    names = [secrets.token_hex(8)[:15] for _ in range(ports + veths)]
    in_ovs, unplugged = names[:ports], names[ports:]
    node.ovs.vsctl(
        *(["add-port", "br-int", name] for name in in_ovs),
        *(["set", "Interface", name, f"external_ids:iface-id=default_gone-{name}"] for name in in_ovs),
    )
    undo.callback(node.ovs.vsctl, *(["del-port", name] for name in in_ovs))
    node.ip(*(f"link add name {name} group 77 type veth peer name p{name[1:]}" for name in unplugged))
    undo.callback(node.ip, "link delete group 77")


def fail_second_network(node: Node, undo: ExitStack) -> Pod:
    """Its port on the default network is bound, as it is while Multus goes on to the next."""
    pod = add_stuck(node, undo, annotated=True)
    node.pods.wire([pod])
    node.pods.post_sandbox_event(
        pod,
        f'plugin type="multus-shim" name="multus-cni-network" failed (add): CmdAdd (shim): CNI request failed with '
        f"status 400: error configuring pod [{pod.namespace}/{pod.name}] networking: "
        f'[{pod.namespace}/{pod.name}/{pod.uid}:storage]: error adding container to network "storage": Link not found',
    )
    return pod


def _post_volume_events(node: Node, pod: Pod, number: int) -> None:
    subject = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
    event = {"involvedObject": subject, "lastTimestamp": timestamp(), **_WAITS_FOR_VOLUME}
    events = (event | {"metadata": {"name": f"a.{secrets.token_hex(8)}"}} for _ in range(number))
    node.api.create_all(f"/api/v1/namespaces/{pod.namespace}/events", events)


FAULTS = {
    "stale-pod-ports": Fault("Ports and veths of pods that are gone pile up", "StalePodPorts", leak_ports),
    "second-network-fails": Fault(
        "A pod's additional network cannot be set up", "CNIRequestFailed", fail_second_network
    ),
}
