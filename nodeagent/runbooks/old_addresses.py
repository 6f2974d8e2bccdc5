"""Pods that hold addresses of the node's earlier subnet. ovnkube cannot start while there is one."""

from nodeagent.runbooks.runbook import Step, on_cluster

# A pod's annotation names its subnet's router. Finished pods do no harm, and a KubeVirt pod may keep any address.
LIST_OLD_PODS = on_cluster(
    "List the pods that hold addresses of the old subnet, and check the list.",
    "{kubectl} get pods -A -l kubevirt.io!=virt-launcher"
    " --field-selector spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
    " -o custom-columns='NS:.metadata.namespace,POD:.metadata.name,"
    r"NET:.metadata.annotations.k8s\.ovn\.org/pod-networks'"
    " | grep -Fw {old_router} | awk '{print $1, $2}' | tee old-pods.txt",
)
DELETE_OLD_PODS = on_cluster(
    "Delete those pods before you restart ovnkube-node, or it crash-loops until they are gone. If they stay "
    "Terminating because ovnkube is down, add --force.",
    "xargs -r -L1 -P20 {kubectl} delete pod --timeout=90s -n < old-pods.txt",
    disruptive=True,
)
AWAIT_CURRENT_NODE = Step(
    "The agent cannot confirm the Node's subnet, so it cannot tell which addresses are the old ones. Diagnose again "
    "once it can read the Node, before you delete a pod or restart ovnkube-node."
)
HARDER_WITH_NETWORKS = Step(
    "This node has user-defined networks, so ovnkube hangs at its start, and the deletion needs --force. With a layer "
    "2 network, ovnkube then fails once more, and comes up at its next start. These steps worked in one test, and did "
    "not work in another: first keep new pods off this node, and save a must-gather."
)
OLD_PODS_STEPS = (LIST_OLD_PODS, DELETE_OLD_PODS)
