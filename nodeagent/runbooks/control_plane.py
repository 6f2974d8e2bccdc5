"""The control plane. All but the proxy's finding say: do not debug this node."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Place, Runbook, Step, on_cluster, restart_ovnkube

_ASK = "curl -gksm 10 --noproxy '*' https://{target}/readyz"
_PROXY_POD = "io.kubernetes.pod.name=kube-apiserver-proxy-{node}"
_OPERATORS = on_cluster("See what the operators say.", "oc get clusteroperators etcd kube-apiserver", only="openshift")

RUNBOOKS = {
    Reason.APIServerUnreachable: Runbook(
        "The API does not answer at its own address, which does not go through OVN's load balancer. The API servers, "
        "their load balancer or the network in between is at fault.",
        "Running pods go on, but nothing on this node can be started, stopped or updated.",
        (Step("Confirm it here, then from another machine.", _ASK),),
        (Step("If it fails everywhere, go to the control plane. If only here, check firewalls and routes."),),
        "control-plane",
        hop=Place.API_SERVER,
    ),
    Reason.APIServerProxyDown: Runbook(
        "With a hosted control plane (HyperShift, ROSA), the API's only endpoint is a proxy on each node's `lo`, in "
        "the static pod `kube-apiserver-proxy`. This node's takes no connection, or fails while the API answers at "
        "its own address.",
        "Pods on this node cannot reach the API through its service VIP. Other nodes have proxies of their own.",
        (
            Step("Confirm it.", _ASK),
            Step("See whether the proxy's container runs.", f"crictl ps -a --label {_PROXY_POD}"),
            Step("Read its log.", f"crictl logs --tail 30 $(crictl ps -aq --latest --label {_PROXY_POD})"),
        ),
        (
            Step(
                "If it has no container, see why the kubelet does not start it.",
                "journalctl -u kubelet -n 500 --no-pager | grep kube-apiserver-proxy",
            ),
            Step(
                "If it runs, stop it. The kubelet starts it again (untested).",
                f"crictl stop $(crictl ps -q --label {_PROXY_POD})",
                disruptive=True,
            ),
            Step("Check that it answers. Any HTTP status will do.", _ASK),
        ),
        hop=Place.API_SERVER,
    ),
    Reason.APIServerBackendDown: Runbook(
        "One of the API servers behind the VIP does not answer, while others do. It is brief in a rolling restart.",
        "Each connection to the VIP picks one server, so a share of them fail.",
        (
            Step("Confirm it.", _ASK),
            on_cluster("See which servers are listed.", "{kubectl} -n default get endpoints kubernetes"),
        ),
        (Step("Look at that control-plane node and its kube-apiserver.", where="cluster"),),
        "control-plane",
        hop=None,
    ),
    Reason.EtcdUnavailable: Runbook(
        "The API server answers, but its own readiness check cannot reach etcd.",
        "Reads and writes time out across the cluster, so pods cannot be annotated or started.",
        (Step("Confirm it. The answer takes several seconds.", _ASK),),
        (
            Step(
                "On each control-plane node, check etcd's quorum and its disks' latency.",
                "crictl ps -a --name etcd",
            ),
        ),
        "control-plane",
        hop=Place.API_SERVER,
    ),
    Reason.ClusterStateRolledBack: Runbook(
        "The API's revision fell, as it does when etcd is restored from a backup.",
        "Components that ran through the restore can keep caches from a future that no longer exists.",
        (
            on_cluster(
                "Look for pods that are stuck since.", "{kubectl} get pods -A --field-selector status.phase=Pending"
            ),
        ),
        (
            restart_ovnkube(
                "Finish the restore procedure: restart ovnkube's control plane, then this on each node (untested)."
            ),
        ),
        "control-plane",
        hop=None,
    ),
    Reason.EndpointsRecreated: Runbook(
        "An object that lists the API servers or etcd's members was deleted and re-created.",
        "While it is missing, its readers report `not found` and the etcd operator may be degraded.",
        (on_cluster("See its age and content.", "{kubectl} -n {namespace} get {kind} {name} -o yaml"), _OPERATORS),
        (
            Step(
                "It normally settles by itself. If it recurs, find what deletes it in the API's audit log.",
                where="cluster",
            ),
        ),
        "control-plane",
        hop=None,
    ),
}
