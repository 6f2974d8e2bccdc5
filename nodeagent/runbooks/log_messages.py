"""Runbooks for the faults that OVS and ovn-controller report in their logs."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Place, Runbook, Step, list_ovnkube_pods, on_cluster, restart_ovnkube, restart_ovs


def _search_ovs_log(text: str, pattern: str, daemon: str = "ovs-vswitchd") -> Step:
    return Step(text, f"grep -E '{pattern}' /var/log/openvswitch/{daemon}.log | tail -n 20")


def _search_controller_log(text: str, pattern: str) -> Step:
    return Step(text, f"crictl logs $(crictl ps -q --name '^ovn-controller$') 2>&1 | grep -E '{pattern}' | tail -n 20")


_TRACE = Step(
    "Follow the packet through the tables. Keep its TTL small: OVS stalls while it traces a routing loop.",
    "ovs-appctl ofproto/trace {bridge} {flow}",
)
_SHOW_SETTINGS = Step("See what ovnkube-node has configured.", "ovs-vsctl get Open_vSwitch . external_ids")
_LIST_NODES = on_cluster("Look for a Node that is gone, or two with one address.", "{kubectl} get nodes -o wide")

RUNBOOKS: dict[Reason, Runbook] = {
    Reason.OVSCrashed: Runbook(
        meaning="An OVS or OVN daemon logged that it crashed, was killed, or is ending on a fatal error.",
        impact="While ovs-vswitchd is away, new connections fail. Without ovsdb-server or ovn-controller, new pods do.",
        confirm=(
            Step("Read the last words.", "grep -E '[|]EMER[|]| died, ' /var/log/openvswitch/*.log | tail -n 20"),
            Step("Signal 9 suggests that memory ran out.", "journalctl -k -g 'Out of memory|oom-kill' -n 20"),
        ),
        remedy=(
            Step("Keep any core dump for a bug report.", "coredumpctl list"),
            *restart_ovs("If the daemon has not come back by itself, restart Open vSwitch."),
        ),
        hop=None,
    ),
    Reason.OVSDatapathUnsupported: Runbook(
        meaning="The kernel's datapath is missing, lacks a feature that OVN needs, or keeps refusing flows.",
        impact="Traffic that needs the feature is dropped. Without NAT no service address works.",
        confirm=(
            _search_ovs_log("Read what was refused.", "does not support|failed to put|module is probably not loaded"),
            Step("Compare the datapath's features with a healthy node's.", "ovs-appctl dpif/show-dp-features br-int"),
            Step("See which kernel and modules are in use.", "uname -r; lsmod | grep -E 'openvswitch|geneve'"),
        ),
        remedy=(
            Step("If the module is not loaded, load it.", "modprobe openvswitch"),
            Step("Otherwise boot a kernel that this OVS release supports. This remedy is untested.", disruptive=True),
        ),
        hop=Place.OVN,
    ),
    Reason.OVSTranslationLoop: Runbook(
        meaning="A packet went round in circles in the OpenFlow tables until OVS gave up on it.",
        impact=(
            "Packets of that flow are dropped; other flows may be fine. OVS logs about one such line a minute, "
            "so the count understates the loss."
        ),
        confirm=(
            _search_ovs_log("See which packets loop, and since when.", "over max translation depth"),
            _TRACE,
            Step("Look for patch ports that join the same two bridges twice.", "ovs-vsctl find Interface type=patch"),
        ),
        remedy=(
            on_cluster(
                "If the node is halfway through an upgrade, get it through its reboot. This remedy is untested.",
                "{kubectl} get machineconfigpool",
                only="openshift",
            ),
            restart_ovnkube(
                "Otherwise restart ovnkube-node, so that the flows are written again. This remedy is untested, "
                "and cannot help if OVN's own configuration holds the loop."
            ),
        ),
        hop=Place.OVN,
    ),
    Reason.OVSResubmitLimit: Runbook(
        meaning="One packet needed more table lookups or actions than OVS allows. Usually it is a wide broadcast.",
        impact="Packets of that flow are dropped. If they are ARP or neighbour discovery, addresses stop resolving.",
        confirm=(_search_ovs_log("See which packets are affected.", "resubmit actions|resubmits yielded"), _TRACE),
        remedy=(
            Step(
                "Shrink the flood that the trace shows: fewer ports on that logical switch, or a newer OVN. "
                "A restart does not help. This remedy is untested."
            ),
        ),
        hop=Place.OVN,
    ),
    Reason.OVSDatabaseWriteFailed: Runbook(
        meaning="ovsdb-server could not write its database file.",
        impact="Ports cannot be added, so new pods get no network. Running pods are not affected.",
        confirm=(
            _search_ovs_log("Read the error.", "write failed", "ovsdb-server"),
            Step("Look for a full disk.", "df -h /etc/openvswitch /var/lib/openvswitch"),
        ),
        remedy=(Step("Free space on that file system, or repair the disk. This remedy is untested."),),
        hop=None,
    ),
    Reason.OVSPortFailed: Runbook(
        meaning="A port that the node needs (a tunnel, a patch port, the uplink or ovn-k8s-mp0) failed or was removed.",
        impact="Traffic through that port is lost. For a tunnel, that is all pod traffic to one other node.",
        confirm=(
            Step("List the ports that have an error.", "ovs-vsctl --columns=name,error find Interface ofport=-1"),
            _search_ovs_log(
                "Read what happened to them.", "could not (add|open)|failed to add|same config|deleted interface"
            ),
        ),
        remedy=(
            Step("For 'Address family not supported' on a tunnel, load the Geneve module.", "modprobe geneve"),
            restart_ovnkube("Otherwise restart ovnkube-node, which makes its ports again. This remedy is untested."),
        ),
        hop=None,
    ),
    Reason.OVSFlowRejected: Runbook(
        meaning="OVS refused a flow, group or bundle, or ovn-controller could not parse a logical flow.",
        impact="Installed flows keep working. A new pod, service or policy may not take effect.",
        confirm=(
            _search_ovs_log("See what OVS refused.", "error reply"),
            _search_controller_log("See what ovn-controller sent.", "OpenFlow error|error parsing"),
        ),
        remedy=(
            Step("For a parse error, correct the policy or other object that the rule comes from."),
            restart_ovnkube(
                "Otherwise restart ovnkube-node, so that all flows are sent again. This remedy is untested."
            ),
        ),
        hop=None,
    ),
    Reason.OVSTunnelTrafficDropped: Runbook(
        meaning="Geneve packets keep arriving from an address that has no tunnel port, or with an unmapped option.",
        impact="Pod traffic from the sending node is dropped.",
        confirm=(
            _search_ovs_log("Find the sender in tun_src.", "tunnel port not found|Invalid Geneve"),
            Step("List the peers that this node knows.", "ovs-vsctl --columns=name,options find Interface type=geneve"),
            on_cluster("Compare them with the nodes' addresses.", "{kubectl} get nodes -o wide"),
        ),
        remedy=(
            Step("If the sender's ovn-encap-ip is not the address that it sends from, correct that on the sender."),
            restart_ovnkube("Otherwise restart ovnkube-node here, to rebuild the tunnels. This remedy is untested."),
        ),
        hop=None,
    ),
    Reason.OVSUpcallsLost: Runbook(
        meaning="The kernel handed new flows to ovs-vswitchd faster than it could take them.",
        impact="The first packets of some new connections are lost. Established flows are not affected.",
        confirm=(
            Step("Run this twice: is 'lost' still growing?", "ovs-appctl dpctl/show | grep lookups"),
            Step("See whether ovs-vswitchd is busy or starved.", "top -H -b -n 1 -p $(pidof ovs-vswitchd)"),
        ),
        remedy=(
            Step("Give OVS more CPU, or move the workload that opens so many connections. This remedy is untested."),
        ),
        hop=None,
    ),
    Reason.OVSOverloaded: Runbook(
        meaning="An OVS or OVN daemon stalled for seconds, hit its flow limit, or dropped packets that it had queued.",
        impact="New connections and new pods are slow, and some may time out.",
        confirm=(
            _search_ovs_log(
                "A long poll with little CPU time means starved or blocked; with much, busy.",
                "nreasonably long|to quiesce|dynamic limit|queue overflow",
            ),
            Step("Compare the number of flows with their limit.", "ovs-appctl upcall/show"),
            Step("See what the node is short of: CPU (r, id), memory (si, so) or disk (wa).", "vmstat 1 5"),
        ),
        remedy=(
            Step("Reserve more CPU and memory for the system, or take load off the node. This remedy is untested."),
        ),
        hop=None,
    ),
    Reason.OVNOpenFlowDisconnected: Runbook(
        meaning="ovn-controller has lost its OpenFlow connection to br-int and has not got it back.",
        impact="Flows cannot change, so new pods get no network. If OVS has restarted, br-int has no flows at all.",
        confirm=(
            _search_controller_log("Look for a later 'connected'.", "[|]rconn"),
            Step("See whether br-int answers, and has flows.", "ovs-ofctl -O OpenFlow15 dump-aggregate br-int"),
        ),
        remedy=(
            restart_ovnkube(
                "If br-int answers, restart ovnkube-node, whose mount may be stale. This remedy is untested."
            ),
            *restart_ovs("If it does not, restart Open vSwitch."),
        ),
        hop=None,
    ),
    Reason.OVNControllerUnconfigured: Runbook(
        meaning="ovn-controller keeps finding no system-id, or no tunnel type and address, in the OVS database.",
        impact="The node does not register as a chassis, so none of its ports is bound.",
        confirm=(_SHOW_SETTINGS, list_ovnkube_pods("ovnkube-node sets these at start. See whether it runs.")),
        remedy=(restart_ovnkube("Fix what stops ovnkube-node, then restart it. This remedy is untested."),),
        hop=None,
    ),
    Reason.OVNVersionMismatch: Runbook(
        meaning="ovn-controller has paused because its version differs from ovn-northd's.",
        impact="Installed flows keep working. New pods, services and policies do not take effect on this node.",
        confirm=(
            _search_controller_log("Read both versions.", "mismatch with northd"),
            on_cluster("See whether an upgrade is stuck.", "{kubectl} -n {ovn_namespace} get daemonsets,deployments"),
        ),
        remedy=(Step("Finish the upgrade or roll it back, so that both run one release. This remedy is untested."),),
        hop=None,
    ),
    Reason.OVNChassisConflict: Runbook(
        meaning="Another chassis record holds this node's tunnel address, or competes with this node for a port.",
        impact="The node cannot register, or the port is bound elsewhere, and its traffic is lost.",
        confirm=(
            _search_controller_log(
                "Find the other chassis.", "constraint violation|encap ip|Changing chassis|Not claiming"
            ),
            _SHOW_SETTINGS,
            _LIST_NODES,
        ),
        remedy=(
            Step(
                "If the other chassis is a node that no longer exists, delete it with 'ovn-sbctl chassis-del' where "
                "the southbound database runs. If two nodes share a system-id, give one a new id. "
                "These remedies are untested.",
                disruptive=True,
            ),
        ),
        hop=None,
    ),
    Reason.OVNBridgeMappingMissing: Runbook(
        meaning="OVN's network 'physnet' is mapped to no bridge on this node, or to one that does not exist.",
        impact="Nothing joins br-int to the gateway bridge, so traffic between OVN and the node's network is lost.",
        confirm=(
            Step(
                "It should hold physnet and a bridge.", "ovs-vsctl get Open_vSwitch . external_ids:ovn-bridge-mappings"
            ),
            Step("That bridge should be listed.", "ovs-vsctl list-br"),
        ),
        remedy=(restart_ovnkube("Restart ovnkube-node, which sets the mapping at start. This remedy is untested."),),
        hop=None,
    ),
    Reason.CNIRequestFailed: Runbook(
        meaning=(
            "A pod's network could not be set up, for a cause that has no reason of its own. The error comes from "
            "OVN-Kubernetes, from Multus, or from the plugin of an additional network, and the summary says which."
        ),
        impact="The pod stays in ContainerCreating. Running pods are not affected.",
        confirm=(
            on_cluster(
                "Read the whole error in the pod's Events. Its last words are the cause.",
                "{kubectl} -n {namespace} describe pod {pod}",
            ),
            on_cluster(
                "If it names an additional network, see that its definition exists and fits this node.",
                "{kubectl} -n {namespace} get network-attachment-definitions -o yaml",
            ),
        ),
        remedy=(Step("Correct what the error names. The kubelet tries again by itself, so no restart is needed."),),
        hop=None,
    ),
}
