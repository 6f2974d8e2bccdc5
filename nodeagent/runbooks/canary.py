"""What the canary pod cannot reach."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Place, Runbook, Step, on_cluster, restart_ovnkube, trace_packet

_ASK = Step(
    "Ask the canary again. A `failed_phase` of null is a pass.", "curl -gsSm 5 --noproxy '*' http://{canary}/probe"
)
_FLEET = on_cluster("See whether pods on other nodes fail too.", "nodeagent fleet")
_RECREATE = on_cluster(
    "Re-create the canary, in case only its own pod is broken. No workload depends on it.",
    "{kubectl} -n {namespace} delete pod {pod}",
    disruptive=True,
)
_SEE_DNS_PODS = (
    on_cluster(
        "See whether the DNS pods are ready, and on which nodes.",
        "{kubectl} -n openshift-dns get pods -o wide -l dns.operator.openshift.io/daemonset-dns=default",
        only="openshift",
    ),
    on_cluster(
        "See whether the DNS pods are ready, and on which nodes.",
        "{kubectl} -n kube-system get pods -o wide -l k8s-app=kube-dns",
        only="upstream",
    ),
    Step(
        "Read the log of the DNS pod that gets this node's queries.",
        "{kubectl} -n {dns_namespace} logs {dns_pod} --all-containers --tail=30",
        "cluster",
        needs="dns_pod",
    ),
)
_RECREATE_DNS_POD = Step(
    "A DNS pod can hang or fail and stay Ready. Re-create the one that gets this node's queries.",
    "{kubectl} -n {dns_namespace} delete pod {dns_pod}",
    "cluster",
    disruptive=True,
    needs="dns_pod",
)

RUNBOOKS = {
    Reason.PodCannotReachVIP: Runbook(
        "The canary pod gets no answer from the `kubernetes` Service's address. A pod's packets cross OVN's routers "
        "and NAT, and in local gateway mode the host's firewall, so they can fail while the host's pass.",
        "Pods on this node see `dial tcp ...:443: i/o timeout`, and probably reach nothing outside the pod network.",
        (
            _ASK,
            trace_packet("See what this node does with the packet.", "{namespace}/{pod}"),
            Step(
                "In local gateway mode, look for a rule that drops forwarded packets, or a missing masquerade rule.",
                "nft list ruleset | grep -E 'hook forward|drop|reject|masquerade'",
            ),
            _FLEET,
        ),
        (
            _RECREATE,
            restart_ovnkube(
                "If the new one fails too and no firewall rule of yours is to blame, restart ovnkube-node, which "
                "writes the node's routes and NAT rules again."
            ),
        ),
        hop=Place.VIP_FROM_PODS,
    ),
    Reason.OutsideUnreachable: Runbook(
        "The canary pod gets no answer from any of its `--outside-target`s. If the host gets none either, the targets "
        "may be down: the finding is then a warning with the scope `control-plane`, and `fleet` and the alerts blame "
        "this node only if most nodes reach them.",
        "Pods on this node probably reach nothing outside the cluster.",
        (
            _FLEET,
            trace_packet("See what this node does with the packet.", "{namespace}/{pod}"),
            Step(
                "In local gateway mode, look for a rule that drops forwarded packets, or a missing masquerade rule.",
                "nft list ruleset | grep -E 'hook forward|drop|reject|masquerade'",
            ),
        ),
        (
            Step("If every node has it, repair the targets, or the firewall between them and the cluster."),
            Step("If the packet leaves this node, find the firewall or router that drops this node's packets."),
            restart_ovnkube("If OVN drops it, restart ovnkube-node, which writes the routes and NAT again (untested)."),
        ),
        hop=Place.OUTSIDE,
    ),
    Reason.ClusterDNSUnreachable: Runbook(
        "The canary pod gets no reply from any name server in its /etc/resolv.conf. When OVN's load balancer has no "
        "backends, the query is refused, or the DNS pods' nodes are down, the finding's scope is `control-plane`.",
        "Pods on this node cannot resolve names, inside the cluster or outside it.",
        (
            _ASK,
            *_SEE_DNS_PODS,
            trace_packet("See what this node does with the query.", "{namespace}/{pod}", udp=True),
            _FLEET,
        ),
        (
            Step("If no DNS pod is ready, repair those pods. Restarting this node's networking will not help."),
            _RECREATE_DNS_POD,
            _RECREATE,
            restart_ovnkube("If DNS pods are ready and only this node fails, restart ovnkube-node (untested)."),
        ),
        hop=Place.DNS,
    ),
    Reason.ClusterDNSDegraded: Runbook(
        "Cluster DNS replies to the canary pod, but a lasting share of queries is lost, or every answer for the API's "
        "own name is an error. Unless all of those DNS pods are on this node, the finding's scope is `control-plane`.",
        "Lookups from pods on this node take seconds, or fail.",
        (
            Step("Ask the canary again. Its `sample` counts the queries that fail.", _ASK.command),
            *_SEE_DNS_PODS,
            _FLEET,
        ),
        (
            Step("If every node has it, repair the DNS pods or their configuration. Their logs say what is wrong."),
            _RECREATE_DNS_POD,
            restart_ovnkube(
                "If `backends` has an address that no DNS pod has, OVN's load balancer is stale. Restart ovnkube-node."
            ),
        ),
        hop=Place.DNS,
    ),
}
