"""Why new pods get no network. OVN's daemons are real. ovnkube's and Multus's status and log lines are scripted."""

import time
from contextlib import ExitStack
from functools import partial

from lab.daemon import Daemon
from lab.faults import identity
from lab.faults.fault import LOCAL_POD, Fault
from lab.faults.pods import add_stuck
from lab.node import Node, mp0
from lab.node.ovnkube import NetworkPod, crash_looping, running
from lab.node.pod import Pod, timestamp

DOWN = "OVNKubeDown"
NOT_BOUND = "PodPortNotBound"
_READY = "Default node network controller initialized and ready."
_REFUSED = (
    'failed to send CNI request: Post "http://dummy/": '
    "dial unix /var/run/ovn-kubernetes/cni//ovn-cni-server.sock: connect: connection refused"
)


def kill(node: Node, undo: ExitStack) -> Pod:
    node.health_port.close()
    undo.callback(node.health_port.open)
    pod = add_stuck(node, undo, annotated=True)
    node.pods.post_sandbox_event(pod, _REFUSED)
    return pod


def freeze(node: Node, undo: ExitStack) -> Pod:
    node.health_port.frozen = True
    undo.callback(setattr, node.health_port, "frozen", False)
    return add_stuck(node, undo, annotated=False)


def stop_heartbeat(node: Node, undo: ExitStack) -> None:
    node.health_port.close()
    undo.callback(node.health_port.open)
    write_heartbeat(node, undo, age=600)


def write_heartbeat(node: Node, undo: ExitStack, age: float) -> None:
    """Without waiting for northd, which may be held up."""
    change = ("NB_Global", ".", f"options:e2e_timestamp={int(time.time() - age)}")
    node.run("ovn-nbctl", "set", *change)
    undo.callback(node.run, "ovn-nbctl", "remove", "NB_Global", ".", "options", "e2e_timestamp")


def ovnkube_pod(node: Node) -> NetworkPod:
    """It is made when first needed, and outlasts the fault: an agent that has seen it would report its loss."""
    node.ovnkube_pod = node.ovnkube_pod or NetworkPod(node.api, node.name)
    return node.ovnkube_pod


def crash_loop(node: Node, undo: ExitStack, error: str = "unable to parse its configuration") -> None:
    """Its error is in the log of the start before the present one, and not in its status."""
    log = node.ovnkube_log
    log.append_klog("F", "ovnkube.go:149", f"failed to run ovnkube: {error}")
    undo.callback(log.append_klog, "I", "default_node_network_controller.go:1126", _READY)
    next_start = log.path.with_name("1.log")
    next_start.touch()
    undo.callback(next_start.unlink)
    node.health_port.close()
    undo.callback(node.health_port.open)
    pod = ovnkube_pod(node)
    pod.report(running(), {"ovnkube-controller": crash_looping()})
    undo.callback(pod.report, running())


def restart_before_old_pods_are_gone(node: Node, undo: ExitStack) -> None:
    """The Node came back with a new subnet, and ovnkube-node was restarted too early."""
    identity.recreate_with_kernel_behind(node, undo)
    mp0.configure(node, node.ovs, node.plan.after_recreation())
    undo.callback(mp0.configure, node, node.ovs, node.plan)
    address, port = node.check_target.addresses[0], node.check_target.logical_port
    node.ovnkube_log.append_klog(
        "E",
        "factory.go:1511",
        f"Failed (will retry) while processing existing *v1.Pod items: couldn't allocate IPs: {address} "
        f"for pod: {port} on switch: {node.name} error: failed to allocate IP {address} for {node.name}: "
        "not contained in any known subnet",
    )
    crash_loop(node, undo, "watchResource for resource *v1.Pod. Failed addHandlerFunc: context deadline exceeded")


def expire_certificate(node: Node, undo: ExitStack) -> None:
    crash_loop(node, undo, "failed to start the node certificate manager: certificate was not signed: timed out")


def _stop(daemon: Daemon, node: Node, undo: ExitStack, *, frozen: bool = False) -> Pod:
    """With a new pod whose port is never bound."""
    pod = add_stuck(node, undo, annotated=True)
    node.pods.wire([pod], known_to_ovn=False)
    if frozen:
        daemon.freeze()
        undo.callback(daemon.thaw)
    else:
        daemon.kill()
        undo.callback(daemon.start)
    return pod


def kill_northd(node: Node, undo: ExitStack) -> Pod:
    return _stop(node.ovn.northd, node, undo)


def kill_northbound(node: Node, undo: ExitStack) -> Pod:
    return _stop(node.ovn.northbound, node, undo)


def freeze_northbound(node: Node, undo: ExitStack) -> Pod:
    return _stop(node.ovn.northbound, node, undo, frozen=True)


def kill_southbound(node: Node, undo: ExitStack) -> Pod:
    return _stop(node.ovn.southbound, node, undo)


def pause_northd(node: Node, undo: ExitStack) -> None:
    tell = partial(node.run, "ovn-appctl", "-t", f"{node.environment['OVN_RUNDIR']}/ovn-northd.ctl")
    tell("pause")
    undo.callback(tell, "resume")


def lose_cni_configuration(node: Node, undo: ExitStack) -> None:
    message = (
        "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:Network plugin "
        "returns error: No CNI configuration file in /etc/kubernetes/cni/net.d/. Has your network provider started?"
    )
    not_ready = {
        "status": "False",
        "reason": "KubeletNotReady",
        "message": message,
        "lastTransitionTime": timestamp(600),
    }
    path, before = f"{node.api_path}/status", node.api.get(node.api_path)["status"]["conditions"]
    node.api.patch(path, {"status": {"conditions": [{"type": "Ready", **not_ready}]}})
    undo.callback(node.api.patch, path, {"status": {"conditions": before}})


def exhaust_subnet(node: Node, undo: ExitStack) -> Pod:
    """The node has few pods, as when ovnkube has leaked their addresses."""
    pod = add_stuck(node, undo, annotated=False)
    node.ovnkube_log.append_klog(
        "E",
        "obj_retry.go:684",
        f"Failed to create *v1.Pod {pod.namespace}/{pod.name}, error: failed to assign pod addresses for pod "
        f"default/{pod.namespace}/{pod.name} on switch: {node.name}, err: subnet address pool exhausted",
    )
    return pod


def crash_multus(node: Node, undo: ExitStack) -> None:
    pod = NetworkPod(node.api, node.name, "openshift-multus", "multus", ["kube-multus"])
    undo.callback(pod.delete)
    pod.report(crash_looping())


# They are played with the DaemonSet's mounts and role alone, by a test of their own.
_fault = partial(Fault, needs={"layout": "current"}, has_own_test=True)

FAULTS = {
    "ovnkube-killed": _fault("ovnkube is killed", DOWN, kill, symptoms=("CNIServerDown",)),
    "ovnkube-frozen": _fault("ovnkube is frozen", DOWN, freeze, symptoms=("PodAnnotationMissing",)),
    "ovnkube-heartbeat-lost": _fault("ovnkube died before the agent started", DOWN, stop_heartbeat),
    "ovnkube-crash-loop": _fault("ovnkube exits at each start", DOWN, crash_loop),
    "node-recreated-restarted": _fault(
        "ovnkube-node is restarted while pods hold addresses of the Node's old subnet",
        "PodOutsideSubnet",
        restart_before_old_pods_are_gone,
        symptoms=(DOWN, LOCAL_POD),
    ),
    "certificate-expired": _fault(
        "ovnkube gets no new certificate", "NodeCertificateExpired", expire_certificate, symptoms=(DOWN,)
    ),
    "northd-killed": _fault("ovn-northd is killed", "OVNNorthdDown", kill_northd, symptoms=(NOT_BOUND,)),
    "northd-paused": _fault("ovn-northd is paused", "OVNNorthdDown", pause_northd),
    "nbdb-killed": _fault(
        "The northbound database is killed", "OVNDatabaseDown", kill_northbound, symptoms=(NOT_BOUND,)
    ),
    "nbdb-frozen": _fault("The northbound database is frozen", "OVNDatabaseDown", freeze_northbound),
    "sbdb-killed": _fault(
        "The southbound database is killed",
        "OVNDatabaseDown",
        kill_southbound,
        symptoms=("OVNControllerDisconnected", NOT_BOUND),
    ),
    "network-not-ready": _fault(
        "The kubelet finds no CNI configuration", "NodeNetworkNotReady", lose_cni_configuration
    ),
    "subnet-exhausted": _fault(
        "ovnkube has no address for a new pod",
        "NodeSubnetExhausted",
        exhaust_subnet,
        symptoms=("PodAnnotationMissing",),
    ),
    "multus-crash-loop": _fault("Multus exits at each start", "MultusDown", crash_multus),
}
