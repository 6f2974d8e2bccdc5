"""EgressIPs and user-defined networks."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Runbook, Step, on_cluster, restart_ovnkube

_ADD_RULE = "ip -{family} rule add priority 2000"

RUNBOOKS = {
    Reason.EgressIPStale: Runbook(
        "An EgressIP's reroute, NAT row, address or rule on this node is missing, or left over. ovnkube compares "
        "these with the API only when it starts.",
        "The pods that the finding names leave with the wrong address, or reach nothing outside the pod network. A row "
        "that is left over does the same to the next pod that gets its address.",
        (
            on_cluster("See which node should have each egress address.", "{kubectl} get egressip"),
            Step(
                "List the router's reroutes and NAT rows.",
                "ovn-nbctl lr-policy-list {router}; ovn-nbctl lr-nat-list {router}",
                needs="router",
            ),
            Step("See which link has the address.", "ip address show to {address}", needs="address"),
            Step("List the table's routes.", "ip -{family} route show table {table}", needs="table"),
        ),
        (
            Step(
                "Remove the one row that is left over.",
                "ovn-nbctl remove Logical_Router {router} {column} {stale_row}",
                disruptive=True,
                needs="stale_row",
            ),
            Step(
                "Have OVN announce the addresses again.",
                "ovn-nbctl set Logical_Switch_Port {silent_port} options:nat-addresses=router",
                disruptive=True,
                needs="silent_port",
            ),
            Step(
                "Delete the pod, if a controller will replace it. ovnkube writes new rows for the new one.",
                "{kubectl} -n {namespace} delete pod {pod}",
                "cluster",
                disruptive=True,
                needs="pod",
            ),
            restart_ovnkube(
                "If the finding stays, restart ovnkube-node. Some releases miss a stale row at their start too: then "
                "delete the EgressIP object and create it again."
            ),
        ),
        hop=None,
    ),
    Reason.UserDefinedNetworkBroken: Runbook(
        "A user-defined network's management port, VRF, routes, rules, patch port or SNAT on this node are wrong, or "
        "left over from a network that is gone. The finding names the network and the part.",
        "That network's pods on this node lose the API and cluster DNS, Services, or the outside. Other networks are "
        "not affected.",
        (
            Step("Look at the network's management port.", "ip -d address show {port}", needs="port"),
            Step(
                "List its routes and rules.",
                "ip -{family} route show table {table}; ip -{family} rule show table {table}",
                needs="table",
            ),
            Step("List the router's NAT rows.", "ovn-nbctl lr-nat-list {router}", needs="router"),
            on_cluster(
                "Read the networks' conditions.",
                "{kubectl} get userdefinednetwork,clusteruserdefinednetwork -A -o yaml",
            ),
        ),
        (
            Step(
                "Bring the link up. ovnkube adds its routes again within 2 minutes.",
                "ip link set {down_link} up",
                disruptive=True,
                needs="down_link",
            ),
            Step(
                "Put the port back in its VRF. ovnkube adds its routes again within 2 minutes.",
                "ip link set {port} master {own_vrf}",
                disruptive=True,
                needs="own_vrf",
            ),
            Step(
                "Add the rule for the network's mark.",
                _ADD_RULE + " fwmark {lost_mark} lookup {table}",
                disruptive=True,
                needs="lost_mark",
            ),
            Step(
                "Add the rule for its masquerade address.",
                _ADD_RULE + " to {lost_destination} lookup {table}",
                disruptive=True,
                needs="lost_destination",
            ),
            Step(
                "ovnkube restores lost routes and rules within 5 minutes. If they go again, find the program that "
                "removes them, such as NetworkManager or an NMState policy.",
                needs="table",
            ),
            restart_ovnkube("If the finding stays, restart ovnkube-node, which sets each network up again."),
        ),
        hop=None,
    ),
    Reason.LocalnetMappingMissing: Runbook(
        "A localnet network has pods on this node, but `ovn-bridge-mappings` does not lead from its physical network "
        "to a bridge that exists. ovnkube does not write that mapping, so restarting it does not help.",
        "Those pods reach each other on this node, and nothing else on that network.",
        (
            Step(
                "Read the mappings, and list the bridges.",
                "ovs-vsctl get Open_vSwitch . external_ids:ovn-bridge-mappings; ovs-vsctl list-br",
            ),
            on_cluster("See whether an NMState policy failed on this node.", "{kubectl} get nnce", only="openshift"),
        ),
        (
            Step(
                "Map the physical network to its bridge, by the means that the other nodes have it: on OpenShift, "
                "`ovn.bridge-mappings` in a NodeNetworkConfigurationPolicy that selects this node. Keep the existing "
                "mappings. If this node is not meant to have the network, keep its pods off the node.",
                where="cluster",
            ),
        ),
        hop=None,
    ),
}
