"""Packets that OVS drops, and the records of OVN that explain why."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Place, Runbook, Step, on_cluster, restart_ovnkube, trace_packet

_TRACE = trace_packet("Follow the packet step by step. For DNS, add --udp, or to curl -d protocol=udp.", "{source}")

RUNBOOKS = {
    Reason.ServiceLoadBalancerStale: Runbook(
        "OVN's load balancer sends the API's service VIP nowhere, or to addresses that are not among the Service's "
        "endpoints. ovnkube has missed a change, or its record was altered.",
        "Connections to the API from this node's pods fail: all of them, or the share that goes to a wrong address. "
        "Other services may be stale too.",
        (
            on_cluster("List the API's endpoints.", "{kubectl} -n default get endpointslice kubernetes"),
            Step("Compare them with OVN's load balancers.", "ovn-nbctl lb-list"),
        ),
        (restart_ovnkube("Restart ovnkube-node, which writes all load balancers again as it starts."),),
        hop=Place.OVN,
    ),
    Reason.PodSNATMissing: Runbook(
        "No NAT row of the node's gateway router covers a pod, so its packets leave the node with the pod's own "
        "address. If the cluster advertises its pod network by BGP, that may be intended.",
        "The pod reaches other pods, but nothing outside the pod network, such as the API on another node.",
        (Step("List the gateway router's NAT rows.", "ovn-nbctl lr-nat-list {router}"),),
        (restart_ovnkube("Restart ovnkube-node, which adds the missing rows as it starts."),),
        hop=Place.VIP_FROM_PODS,
    ),
    Reason.PacketDroppedByFlow: Runbook(
        "A trace of the packet ends in a drop in Open vSwitch. With a `stage`, the flow is OVN's, and a route, port or "
        "load balancer is missing from its database. On the gateway bridge the flows are ovnkube's: they can be lost, "
        "or name a port by its old number. Any other flow may have been added by hand.",
        "Every packet that takes this way is lost.",
        (_TRACE, Step("List the flows of that table.", "ovs-ofctl -O OpenFlow15 dump-flows {bridge} table={table}")),
        (
            Step("If someone added the flow by hand, have them remove that one flow, by a strict match."),
            restart_ovnkube(
                "Otherwise restart ovnkube-node, which writes OVN's routes and the gateway bridge's flows again."
            ),
        ),
        hop=Place.OVN,
    ),
    Reason.PacketDroppedByPolicy: Runbook(
        "A NetworkPolicy, AdminNetworkPolicy or EgressFirewall drops the packet of a probe. Where it is a pod's "
        "packet, that is no fault of the node.",
        "The agent cannot tell whether pods on this node reach the API and cluster DNS.",
        (
            _TRACE,
            on_cluster("Read the policy that the finding names.", "{kubectl} get {kind} -A -o yaml"),
        ),
        (
            Step(
                "Let the canary through. Its pods have the label app.kubernetes.io/name=nodeagent-canary, and need "
                "egress to the API servers (TCP 6443) and to the DNS pods (UDP 5353 on OpenShift, else 53), and "
                "ingress from their node (TCP 9068). For a NetworkPolicy, add one that allows this. In an "
                "AdminNetworkPolicy or EgressFirewall, put an Allow rule before the rule that denies.",
                where="cluster",
            ),
        ),
        hop=None,
    ),
}
