"""ovn-k8s-mp0, the host's port into OVN."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.old_addresses import OLD_PODS_STEPS
from nodeagent.runbooks.runbook import Place, Runbook, Step, restart_ovnkube

_IMPACT = (
    "The kubelet cannot probe pods. In local gateway mode pods lose the API and their way out; on old releases the "
    "host loses services too."
)
_SHOW_ADDRESS = Step("Confirm the address.", "ip addr show ovn-k8s-mp0")
_SHOW_LINK = Step("Confirm the port's state.", "ip link show ovn-k8s-mp0")
_AWAIT_REPAIR = restart_ovnkube("ovnkube-node repairs this within a minute or two. If it does not, restart it.")

RUNBOOKS = {
    Reason.ManagementPortMissing: Runbook(
        "ovn-k8s-mp0 does not exist: ovnkube-node has not started, or the port was deleted.",
        _IMPACT,
        (_SHOW_LINK,),
        (restart_ovnkube("Restart ovnkube-node, which creates the port."),),
        hop=Place.MANAGEMENT_PORT,
    ),
    Reason.ManagementPortDown: Runbook(
        "ovn-k8s-mp0 is down, which also took its routes away.",
        _IMPACT,
        (_SHOW_LINK,),
        (_AWAIT_REPAIR,),
        hop=Place.MANAGEMENT_PORT,
    ),
    Reason.ManagementPortAddressMissing: Runbook(
        "ovn-k8s-mp0 has no usable address in one of the node's IP families.",
        _IMPACT,
        (_SHOW_ADDRESS,),
        (
            Step(
                "If it is marked dadfailed, remove it first, since ovnkube-node adds only an address that is absent.",
                "ip -6 address flush dev ovn-k8s-mp0 dadfailed",
            ),
            _AWAIT_REPAIR,
        ),
        hop=Place.MANAGEMENT_PORT,
    ),
    Reason.ManagementPortSubnetMismatch: Runbook(
        "ovn-k8s-mp0's address is not the second of the Node's subnet. The subnet changed after ovnkube-node "
        "started, usually because the Node was deleted and re-created. Setting the address by hand does not last.",
        _IMPACT,
        (_SHOW_ADDRESS,),
        (*OLD_PODS_STEPS, restart_ovnkube("Then restart ovnkube-node, which reads its subnet only at start.")),
        hop=Place.MANAGEMENT_PORT,
    ),
    Reason.ManagementPortStaleInOVN: Runbook(
        "OVN still holds an old address for ovn-k8s-mp0, though the Node has a new subnet. Before OpenShift 4.8 the "
        "controller ignored a change of subnet.",
        f"Replies to the host are lost, though the router still answers a ping. {_IMPACT}",
        (
            Step(
                "Confirm OVN's record. Where the database is central, as before OpenShift 4.14, run this on a "
                "control-plane node.",
                "ovn-nbctl --no-leader-only lsp-get-addresses {port}",
            ),
        ),
        (
            restart_ovnkube("If each node has its own database, restart ovnkube-node, which rewrites it (untested)."),
            Step(
                "Otherwise restart the ovnkube-master pods, and delete the policies on ovn_cluster_router that still "
                "name the old address (untested).",
                where="cluster",
                disruptive=True,
            ),
        ),
        hop=Place.OVN,
    ),
    Reason.ManagementPortMACMismatch: Runbook(
        "ovn-k8s-mp0's MAC is neither the one in the Node's annotations nor the one derived from its address.",
        f"OVN addresses replies to a MAC that the host does not have. {_IMPACT}",
        (_SHOW_LINK,),
        (restart_ovnkube("Restart ovnkube-node, which sets the MAC at start."),),
        hop=Place.MANAGEMENT_PORT,
    ),
    Reason.ManagementPortRouteMissing: Runbook(
        "The host has no route to the node's pods, or to the cluster's, through ovn-k8s-mp0.",
        "The host and host-network pods, the API server and routers among them, cannot reach those pods.",
        (Step("Confirm the routes.", "ip route show dev ovn-k8s-mp0; ip -6 route show dev ovn-k8s-mp0"),),
        (_AWAIT_REPAIR,),
        hop=Place.MANAGEMENT_PORT,
    ),
    Reason.ManagementPortUnreachable: Runbook(
        "OVN's router does not answer a ping through ovn-k8s-mp0: its flows are missing, or the packets are dropped.",
        _IMPACT,
        (
            Step("Confirm it.", "ping -c 3 -I ovn-k8s-mp0 {router}"),
            Step(
                "See whether the port is bound.",
                "ovs-vsctl --columns=ofport,error,external_ids list Interface ovn-k8s-mp0",
            ),
        ),
        (
            restart_ovnkube(
                "If no host firewall rule drops ICMP, restart ovnkube-node to have the flows installed again."
            ),
        ),
        hop=Place.OVN,
    ),
}
