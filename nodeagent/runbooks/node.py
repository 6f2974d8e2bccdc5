"""The Node object."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Runbook, Step, on_cluster

_SHOW_SUBNET = on_cluster(
    "Confirm the annotation.",
    r"{kubectl} get node {node} -o jsonpath='{.metadata.annotations.k8s\.ovn\.org/node-subnets}'",
)
_NO_PODS = "ovnkube-node cannot start, and no new pod gets a network on this node."
_REGISTER_AGAIN = Step(
    "Drain and delete the Node, then reboot it so that it gets a fresh subnet. Do not restore its k8s.ovn.org "
    "annotations (untested).",
    disruptive=True,
)

RUNBOOKS = {
    Reason.NodeNotFound: Runbook(
        "The API has no Node of this name: it was deleted, or the agent was given the wrong name.",
        "No pod is scheduled here, and this node's subnet may be handed to another.",
        (on_cluster("Confirm the name. If it differs, give the agent --node-name.", "{kubectl} get nodes"),),
        (
            Step(
                "Restart the kubelet, which registers the Node at start.", "systemctl restart kubelet", disruptive=True
            ),
            Step(
                "Then ask the agent again, before you restart ovnkube-node. If the Node has a new subnet, the pods "
                "that hold old addresses must be deleted first."
            ),
        ),
        hop=None,
    ),
    Reason.NodeSubnetMissing: Runbook(
        "The Node has no pod subnet, and has not just joined. The cluster manager is down or has run out of subnets.",
        _NO_PODS,
        (
            _SHOW_SUBNET,
            on_cluster(
                "Look for allocation errors.",
                "{kubectl} get events -A --field-selector involvedObject.kind=Node,involvedObject.name={node}",
            ),
        ),
        (
            on_cluster(
                "Check that the control-plane pods, which allocate it, run.", "{kubectl} -n {ovn_namespace} get pods"
            ),
            Step(
                "Once it has one, ask the agent again. If the subnet differs from the old one, the pods that hold old "
                "addresses must be deleted before ovnkube-node is restarted."
            ),
        ),
        hop=None,
    ),
    Reason.NodeSubnetInvalid: Runbook(
        "The Node's subnet annotation cannot be read, or names a subnet outside the cluster's range, usually after "
        "an edit or a restore by hand.",
        "ovnkube-node cannot start, or this node's pods are cut off from those of other nodes.",
        (
            _SHOW_SUBNET,
            on_cluster(
                "List the cluster's ranges. If the subnet is in one of them, stop here: the node has only lost its "
                "route to that range, and a restart of ovnkube-node adds it.",
                "{kubectl} get network.config.openshift.io cluster -o jsonpath='{.status.clusterNetwork[*].cidr}'",
                only="openshift",
            ),
        ),
        (_REGISTER_AGAIN,),
        hop=None,
    ),
    Reason.NodeSubnetOverlap: Runbook(
        "Two Nodes have overlapping pod subnets, as when old annotations are restored. Only `fleet` and `inspect` "
        "see it.",
        "Pods on both get the same addresses, and traffic for them reaches only one of the nodes.",
        (_SHOW_SUBNET,),
        (_REGISTER_AGAIN,),
        hop=None,
    ),
    Reason.NodeRecreated: Runbook(
        "The Node's UID or subnet changed while the machine ran.",
        "None by itself. It is how ManagementPortSubnetMismatch and ManagementPortStaleInOVN usually begin.",
        (on_cluster("See the Node's age.", "{kubectl} get node {node}"),),
        (Step("Nothing to do unless there is another finding."),),
        hop=None,
    ),
}
