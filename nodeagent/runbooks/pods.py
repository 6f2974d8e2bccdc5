"""Pods on this node."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.old_addresses import DELETE_OLD_PODS, LIST_OLD_PODS
from nodeagent.runbooks.runbook import Place, Runbook, Step, list_ovnkube_pods, on_cluster, restart_ovnkube

_STUCK = "The pod stays in ContainerCreating."
_DESCRIBE = on_cluster("Read the pod's annotations and Events.", "{kubectl} -n {namespace} describe pod {pod}")
_DELETE = "{kubectl} -n {namespace} delete pod {pod}"

RUNBOOKS = {
    Reason.CNIServerDown: Runbook(
        "The CNI plugin cannot reach ovnkube-node, which is down or has not finished starting.",
        "No new pod gets a network on this node.",
        (list_ovnkube_pods("See the state of ovnkube-node, then read its log."),),
        (restart_ovnkube("If it runs but does not answer, restart it."),),
        hop=None,
    ),
    Reason.PodUnknownToCNI: Runbook(
        "The CNI answers `pod not found` for a pod that the API has. ovnkube-node's cache is stale, "
        "as after an etcd restore.",
        f"{_STUCK} So will other new pods on this node.",
        (_DESCRIBE,),
        (restart_ovnkube("Restart ovnkube-node, so that it lists the pods again (untested)."),),
        hop=None,
    ),
    Reason.PodAnnotationMissing: Runbook(
        "A pod has waited past its grace period for the k8s.ovn.org/pod-networks annotation. The controller's write "
        "was lost, as when etcd times out, or the network has no free address.",
        _STUCK,
        (_DESCRIBE,),
        (
            on_cluster("Re-create the pod, so that it is annotated again (untested).", _DELETE, disruptive=True),
            restart_ovnkube("If new pods stick too, restart ovnkube-node; before OpenShift 4.14, ovnkube-master."),
        ),
        hop=None,
    ),
    Reason.PodPortNotBound: Runbook(
        "A pod has its annotation, but ovn-controller has not bound its OVS port and installed its flows.",
        _STUCK,
        (
            _DESCRIBE,
            Step(
                "See whether ovn-controller refuses the port, as meant for another chassis or another pod.",
                "crictl logs $(crictl ps -q --name '^ovn-controller$') 2>&1 | grep -F {pod} | tail -n 20",
            ),
            Step("If it says nothing, see whether it is overloaded.", "top -b -n 1 | grep -E 'ovn-|ovs-'"),
        ),
        (restart_ovnkube("If it refuses the port, or is idle and the port stays unbound, restart ovnkube-node."),),
        hop=None,
    ),
    Reason.PodOutsideSubnet: Runbook(
        "A pod has an address from outside the Node's subnet, left from before the subnet changed.",
        "The pod is cut off, and its address may now belong to a pod on another node. Once ovnkube restarts, it exits "
        "about a minute after each start until all such pods are gone, and no new pod gets a network.",
        (LIST_OLD_PODS,),
        (DELETE_OLD_PODS, restart_ovnkube("If ovnkube-node is crash-looping, restart it once they are gone.")),
        hop=None,
    ),
    Reason.LocalPodUnreachable: Runbook(
        "The host gets neither a connection nor a refusal from this node's canary or network-check-target pod.",
        "The kubelet's probes take the same path, so pods here may turn unready or be restarted.",
        (Step("Confirm it. A refusal is a pass.", "curl -gsSm 3 --noproxy '*' http://{target}/"),),
        (
            on_cluster(
                "Re-create that pod, in case only its own port is broken.",
                _DELETE,
                disruptive=True,
            ),
            restart_ovnkube(
                "If the new one is unreachable too and no AdminNetworkPolicy denies it, restart ovnkube-node."
            ),
        ),
        hop=Place.POD,
    ),
    Reason.StalePodPorts: Runbook(
        "200 or more OVS ports or veths belong to pods that are gone: their sandboxes were not torn down.",
        "ovs-vswitchd and ovn-controller work on every port, so their CPU use grows and new pods start ever slower.",
        (
            Step("Count the ports.", "ovs-vsctl list-ports br-int | wc -l"),
            Step("Count the sandboxes and their network namespaces.", "crictl pods -q | wc -l; ls /run/netns | wc -l"),
            Step("Look for errors in their teardown.", "journalctl -u crio -g 'destroy network' -n 20 --no-pager"),
        ),
        (Step("Drain the node and reboot it, which removes them all (untested).", disruptive=True),),
        hop=None,
    ),
}
