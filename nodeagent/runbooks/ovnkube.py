"""What a new pod needs before it gets a network: ovnkube, OVN's daemons beside it, Multus, and a free address."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.old_addresses import DELETE_OLD_PODS, LIST_OLD_PODS
from nodeagent.runbooks.runbook import Runbook, Step, list_ovnkube_pods, on_cluster, restart_ovnkube

_NO_NEW_PODS = "Running pods keep their network. No new pod gets one on this node."
_NO_CHANGES = f"{_NO_NEW_PODS} Changes to services and policies do not reach it either."
_MULTUS_POD = "-l app=multus --field-selector spec.nodeName={node}"


def _read_log(text: str) -> Step:
    """On the node, since the API may be what is wrong. The two newest containers are the present and the last one."""
    command = "crictl ps -aq --name {container} | head -n 2 | xargs -n 1 crictl logs --tail 30"
    return Step(text, command)


RUNBOOKS = {
    Reason.OVNDatabaseDown: Runbook(
        "This node's own OVN northbound or southbound database is not running, does not answer, or cannot write.",
        _NO_CHANGES,
        (
            list_ovnkube_pods("See whether its container is crashing."),
            _read_log("Read its last lines."),
            Step("See whether its disk is full.", "df -h /var/lib /var/log"),
        ),
        (
            Step("If the disk is full, free some space. The database then writes again, with no restart."),
            restart_ovnkube("Otherwise restart its pod. ovnkube then brings the database up to date from the API."),
        ),
        hop=None,
    ),
    Reason.OVNNorthdDown: Runbook(
        "This node's ovn-northd is not running, is paused or frozen, or no longer copies changes from the northbound "
        "database to the southbound one.",
        _NO_CHANGES,
        (
            list_ovnkube_pods("See whether its container is crashing."),
            _read_log("Read its last lines."),
            Step("See its state: T is stopped, R is busy.", "ps -o pid,stat,pcpu,rss -C ovn-northd"),
        ),
        (restart_ovnkube("If it is not merely busy, restart the pod that runs it."),),
        hop=None,
    ),
    Reason.NodeCertificateExpired: Runbook(
        "ovnkube exits because it has no valid client certificate for the API. The certificate expired, or the node's "
        "clock is wrong, and the request for a new one was not approved or never reached the API.",
        _NO_CHANGES,
        (
            on_cluster(
                "Look for this node's pending or denied requests.",
                "{kubectl} get csr --field-selector spec.signerName=kubernetes.io/kube-apiserver-client",
            ),
            on_cluster(
                "See whether the pods that approve them run.",
                "{kubectl} -n openshift-network-node-identity get pods",
                only="openshift",
            ),
            on_cluster(
                "See whether the pods that approve them run.",
                "{kubectl} -n {ovn_namespace} get pods -l app=ovnkube-identity",
                only="upstream",
            ),
            Step("Check the node's clock.", "timedatectl"),
        ),
        (
            Step(
                "Repair the approver or the clock. ovnkube asks again at each start. Approve a request by hand only "
                "if its requestor is this node (untested).",
                where="cluster",
            ),
        ),
        hop=None,
    ),
    Reason.NodeSubnetExhausted: Runbook(
        "The node's pod subnet has no free address. Either it is smaller than the kubelet's maxPods, or ovnkube has "
        "not released the addresses of pods that are gone.",
        _NO_NEW_PODS,
        (
            on_cluster(
                "Count the node's pods. A /23 has room for 508, and a /24 for 252.",
                "{kubectl} get pods -A --no-headers --field-selector spec.nodeName={node} | grep -vc Completed",
            ),
        ),
        (
            on_cluster(
                "If the subnet is full, keep new pods away until you have moved some or lowered maxPods.",
                "{kubectl} cordon {node}",
                disruptive=True,
            ),
            restart_ovnkube("If it is not, restart ovnkube-node, which counts the addresses in use again (untested)."),
        ),
        hop=None,
    ),
    Reason.OVNKubeDown: Runbook(
        "ovnkube on this node is dead, frozen, crash-looping or hung at its start. During a planned restart of its "
        "pod this is only a note, for 5 minutes at most.",
        _NO_CHANGES,
        (
            list_ovnkube_pods("See the state of its pod, and how often it has restarted."),
            _read_log("Read its last lines, and those of the start before."),
        ),
        (
            Step("If it exits with an error, repair what the error names. A restart alone does not end a crash loop."),
            LIST_OLD_PODS._replace(
                text="If its log says `not contained in any known subnet`, list the pods that hold old addresses."
            ),
            DELETE_OLD_PODS,
            restart_ovnkube("Then, or if it is frozen, restart its pod."),
        ),
        hop=None,
    ),
    Reason.OVNKubeOutOfSync: Runbook(
        "ovnkube runs, but no longer follows the API: it is refused, or has given up on an object after 15 tries. "
        "It seldom logs that an object is mended, so that is a warning for the log window, and then a note until "
        "ovnkube restarts.",
        "While it is refused, no new pod gets a network, and Services and policies go stale on this node. An object "
        "that it has given up on stays wrong here until it next changes.",
        (
            Step(
                "Read what it says.",
                "crictl logs --tail 5000 $(crictl ps -q --name '^ovnkube-(controller|node|master)$' | head -n 1) 2>&1"
                " | grep -E 'Failed to watch|final attempt|ropping ' | tail -n 20",
            ),
            Step("If it is refused, check the node's clock.", "timedatectl"),
            on_cluster(
                "If it is refused, look for this node's pending or denied certificate requests.",
                "{kubectl} get csr --field-selector spec.signerName=kubernetes.io/kube-apiserver-client",
            ),
        ),
        (
            Step(
                "Repair what the error names first: an ovnkube that the API refuses cannot start again. If other "
                "nodes have the same error, look at the API server and at ovnkube's RBAC.",
                where="cluster",
            ),
            restart_ovnkube("Then, if the error goes on or the object stays wrong, restart ovnkube-node (untested)."),
        ),
        hop=None,
    ),
    Reason.MultusDown: Runbook(
        "The Multus daemon, which passes each CNI request on to ovnkube, is gone, dead, frozen or crash-looping. "
        "It also exits while ovnkube's CNI configuration is missing, and ovnkube is then the cause.",
        _NO_NEW_PODS,
        (
            on_cluster("See the state of its pod.", f"{{kubectl}} get pods -A -o wide {_MULTUS_POD}"),
            on_cluster(
                "If it has none, see why.",
                "{kubectl} -n {multus_namespace} describe daemonset -l app=multus",
                only="upstream",
            ),
            on_cluster(
                "If it has none, see why.",
                "{kubectl} -n {multus_namespace} describe daemonset multus",
                only="openshift",
            ),
            Step(
                "Read its last lines.",
                "crictl ps -aq --name '^kube-multus$' | head -n 2 | xargs -n 1 crictl logs --tail 30",
            ),
        ),
        (
            on_cluster(
                "If ovnkube runs, restart the Multus pod (untested).",
                f"{{kubectl}} -n {{multus_namespace}} delete pod {_MULTUS_POD}",
                disruptive=True,
            ),
        ),
        hop=None,
    ),
    Reason.NodeNetworkNotReady: Runbook(
        "The kubelet has said for over 5 minutes that the network plugin is not ready, usually because it finds no CNI "
        "configuration file. ovnkube writes one at the end of its start, and Multus then writes its own.",
        "The Node is NotReady. No new pod starts on it, and its pods are evicted.",
        (
            on_cluster("Read the Node's Ready condition.", "{kubectl} describe node {node}"),
            Step(
                "See which configuration is missing: ovnkube's is in the first folder, and Multus's in the second.",
                "ls -l /run/multus/cni/net.d /etc/kubernetes/cni/net.d",
                only="openshift",
            ),
            Step("See whether the configuration is there.", "ls -l /etc/cni/net.d", only="upstream"),
            list_ovnkube_pods("See whether ovnkube has started."),
        ),
        (restart_ovnkube("If ovnkube runs and its file is missing, restart it, so that it writes the file again."),),
        hop=None,
    ),
}
