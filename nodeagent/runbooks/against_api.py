"""What only a comparison with the API, or between nodes, can find."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Runbook, Step, on_cluster, restart_ovnkube

_AUDIT_AGAIN = on_cluster("Check that the difference has gone.", "nodeagent audit")

RUNBOOKS = {
    Reason.ServiceStaleInOVN: Runbook(
        "This node's load balancer for a Service, or its flows for a node port or an external address, differ from the "
        "Service and its endpoints. ovnkube has missed a change, and does not look again until the Service next "
        "changes or ovnkube restarts. Only `audit` and `inspect` can find it.",
        "Connections to that Service from this node's pods, or through this node, fail or reach the wrong pod, in the "
        "share of the wrong backends. Other nodes are not affected.",
        (
            on_cluster(
                "Read the endpoints that the Service should have.",
                "{kubectl} -n {namespace} get endpointslices -l kubernetes.io/service-name={service}",
            ),
            Step(
                "Read its load balancers on the node.",
                "ovn-nbctl find Load_Balancer 'external_ids:\"k8s.ovn.org/owner\"'={namespace}/{service}",
            ),
        ),
        (
            restart_ovnkube(
                "Restart ovnkube-node on this node, which writes every load balancer and flow again. A difference "
                "that outlasts the restart is a defect of ovnkube: open a support case."
            ),
            _AUDIT_AGAIN,
        ),
        hop=None,
    ),
    Reason.EgressIPConflict: Runbook(
        "Two nodes translate to the same egress address. One has kept its rows after the address moved. Only `audit` "
        "and `inspect` can find it.",
        "Both answer for the address, so replies to the pods that use it reach the wrong node and are lost.",
        (on_cluster("See which node is assigned the address.", "{kubectl} get egressip"),),
        (
            restart_ovnkube("If that is another node, restart ovnkube-node on this one, which removes its rows."),
            _AUDIT_AGAIN,
        ),
        hop=None,
    ),
}
