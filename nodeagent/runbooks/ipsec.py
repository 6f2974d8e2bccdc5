"""Encryption of the tunnels."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Place, Runbook, Step, list_ovnkube_pods, on_cluster

_IN_ITS_POD = "$(crictl ps -a -q --latest --name '^ovn-ipsec$')"

RUNBOOKS = {
    Reason.IPsecFailing: Runbook(
        "IPsec is on, and this node lacks the keys for some or all of its tunnels. Its IPsec pod or Libreswan is down, "
        "or cannot agree with a peer, so the kernel has no security association and drops the packets.",
        "Pods on this node and pods on those other nodes cannot reach each other. The hosts' own traffic still works.",
        (
            Step(
                "See whether packets are being dropped. The counters of missing states then grow.",
                "grep NoStates /proc/net/xfrm_stat; sleep 5; grep NoStates /proc/net/xfrm_stat",
            ),
            list_ovnkube_pods("Look at the node's ovn-ipsec pod."),
            Step("Read why it fails.", f"crictl logs --tail 50 {_IN_ITS_POD}"),
            Step("Libreswan runs on the host in newer releases.", "journalctl -u ipsec -n 50 --no-pager"),
        ),
        (
            Step("If peers do not answer, let UDP 500, UDP 4500 and ESP pass between the nodes."),
            on_cluster(
                "If the pod waits for its certificate, look for a request that was not signed.",
                "{kubectl} get csr",
            ),
            on_cluster(
                "Otherwise restart the IPsec pod, which sets up every tunnel of this node again (untested).",
                "{kubectl} -n {ovn_namespace} delete pod -l app=ovn-ipsec --field-selector spec.nodeName={node}",
                disruptive=True,
            ),
        ),
        hop=Place.TUNNEL,
    ),
}
