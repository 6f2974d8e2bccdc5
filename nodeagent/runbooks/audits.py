"""Records of a pod, another node or a gateway router that do not agree."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Place, Runbook, Step, restart_ovnkube

_ROUTES = Step("List the router's routes.", "ovn-nbctl lr-route-list {router}")
_NO_CONTROLLER = "One that no controller owns does not come back."


def _delete_pod(text: str) -> Step:
    return Step(f"{text} {_NO_CONTROLLER}", "{kubectl} -n {namespace} delete pod {pod}", "cluster", True, needs="pod")


RUNBOOKS = {
    Reason.PodPortBroken: Runbook(
        "A running pod's annotation, its port in Open vSwitch and its port binding in OVN do not agree. The port was "
        "deleted, is down or disabled, is not bound to this node, or has another address or the wrong port security.",
        "The pod has no connectivity on that network, though it may still be Ready.",
        (
            Step("Find its port in OVS.", "ovs-vsctl find Interface external_ids:iface-id={port}"),
            Step("Read its binding. `chassis` must not be empty.", "ovn-sbctl find Port_Binding logical_port={port}"),
        ),
        (
            Step(
                "Bring the link up. If it goes down again, find the program on the host that manages it.",
                "ip link set {down_link} up",
                disruptive=True,
                needs="down_link",
            ),
            Step("Enable the port.", "ovn-nbctl lsp-set-enabled {port} enabled", disruptive=True, needs="enable"),
            Step(
                "Allow its addresses.", "ovn-nbctl lsp-set-port-security {port} {allow}", disruptive=True, needs="allow"
            ),
            _delete_pod("Re-create the pod, and each other one that the finding lists."),
            restart_ovnkube(
                "If many pods have the fault, or new ones get it too, restart ovnkube-node. That writes their ports in "
                "OVN again, but brings back no port in OVS."
            ),
        ),
        hop=None,
    ),
    Reason.DuplicatePodAddress: Runbook(
        "Two ports of one logical switch have the same address. ovnkube gave it out twice, or kept the port of a pod "
        "that is gone.",
        "Only one of the two gets the packets for that address.",
        (
            Step(
                "See which pods have the address.",
                "{kubectl} get pods -A -o wide --field-selector status.podIP={address}",
                "cluster",
            ),
        ),
        (
            _delete_pod("Re-create the newer pod, which then gets another address."),
            restart_ovnkube(
                "Then restart ovnkube-node. It takes a deleted pod's address for free, and removes the SNAT that the "
                "other pod still needs. The restart puts both right, and removes the port of a pod that is gone."
            ),
        ),
        hop=None,
    ),
    Reason.PeerRouteStale: Runbook(
        "This node's route, transit port or tunnel address for another node is missing, doubled or wrong. ovnkube has "
        "missed a change of that Node, and does not look again until it restarts.",
        "This node's pods cannot reach that node's, or lose a share of their connections. The routes of a node that is "
        "gone do no harm until another node gets its subnet.",
        (
            _ROUTES,
            Step("Read the tunnel address in OVN.", "ovn-sbctl find Encap chassis_name={chassis}", needs="chassis"),
            Step(
                "Compare with that Node's subnets, transit address and encap IPs, in its annotations.",
                "{kubectl} get node {peer} -o yaml",
                "cluster",
            ),
        ),
        (
            Step(
                "If that Node is gone, delete its route, and then each other one that the finding goes on to name.",
                "ovn-nbctl lr-route-del {router} {stale_prefix} {stale_hop}",
                disruptive=True,
                needs="stale_hop",
            ),
            restart_ovnkube("If a record is still wrong, restart ovnkube-node on this node, which writes them again."),
        ),
        hop=None,
    ),
    Reason.GatewayMACBindingStale: Runbook(
        "The gateway router has learnt a MAC for an API server, or for the next hop, that is no longer right. The "
        "address has moved to another machine or NIC, and the router missed the announcement.",
        "What pods and the service VIP send to that address is lost, until the router hears from it or forgets it.",
        (
            Step("Read the MAC that works for the host.", "ip neigh show {address}"),
            Step("Read the router's.", "ovn-sbctl list MAC_Binding {row}"),
        ),
        (
            Step(
                "Delete that row. The router asks again at once.",
                "ovn-sbctl destroy MAC_Binding {row}",
                disruptive=True,
            ),
        ),
        hop=Place.OVN,
    ),
    Reason.GatewayRouterRouteMissing: Runbook(
        "A gateway router has lost its default route or its route back to the pods, or the pods' route to it is "
        "missing or wrong.",
        "In shared gateway mode, the pods of that network reach nothing beyond the node's own subnet, and its node "
        "ports do not answer. The API may still work.",
        (_ROUTES,),
        (
            Step(
                "Remove the route that leads astray.",
                "ovn-nbctl remove Logical_Router {router} static_routes {stale_row}",
                disruptive=True,
                needs="stale_row",
            ),
            restart_ovnkube("Restart ovnkube-node, which writes the routes again."),
        ),
        hop=Place.OVN,
    ),
}
