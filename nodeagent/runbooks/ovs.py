"""The OVS and OVN daemons, and the node's identity in OVN."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import (
    Place,
    Runbook,
    Step,
    list_ovnkube_pods,
    on_cluster,
    restart_controller,
    restart_ovnkube,
    restart_ovs,
)

_CONTROLLER_LOG = on_cluster(
    "Read ovn-controller's last lines.",
    "{kubectl} -n {ovn_namespace} logs -c ovn-controller --tail=50"
    " $({kubectl} -n {ovn_namespace} get pod -l app={controller_app} --field-selector spec.nodeName={node} -o name)",
)
_PROCESS_STATE = Step(
    "See its state: T is stopped, D waits for a disk, R is busy.", "ps -o pid,stat,pcpu,wchan -C {daemon}"
)

RUNBOOKS = {
    Reason.OVSDown: Runbook(
        "ovs-vswitchd or ovsdb-server is not running.",
        "Without ovs-vswitchd no new connection crosses OVS, the node's own included. Without ovsdb-server traffic "
        "flows, but no pod can start.",
        (
            Step("Find out why it ended.", "journalctl -u {daemon} -n 30 --no-pager", only="openshift"),
            list_ovnkube_pods("See the state of the ovs-node pod.")._replace(only="upstream"),
        ),
        (*restart_ovs("Start Open vSwitch again. Use the console: ssh may depend on it."),),
        hop=Place.OVN,
    ),
    Reason.OVSStalled: Runbook(
        "ovs-vswitchd or ovsdb-server is running but does not answer on its socket.",
        "Connections that the kernel has cached go on; new connections and new pods wait.",
        (_PROCESS_STATE,),
        (
            Step("If it is stopped, let it continue.", "pkill -CONT -x {daemon}"),
            *restart_ovs("If it is starved, take load off the node. Otherwise restart it, from the console."),
        ),
        hop=Place.OVN,
    ),
    Reason.OVNControllerDown: Runbook(
        "ovn-controller is not running.",
        "Installed flows keep working, but new pods, services and policies do not take effect on this node.",
        (list_ovnkube_pods("See whether its container is crashing."), _CONTROLLER_LOG),
        (restart_controller("Restart the ovnkube-node pod, which runs it."),),
        hop=Place.OVN,
    ),
    Reason.OVNControllerStalled: Runbook(
        "ovn-controller is running but does not answer on its socket, or somebody has paused it.",
        "Installed flows keep working, but new pods, services and policies wait.",
        (_PROCESS_STATE,),
        (
            Step("If it was paused, let it go on.", "ovn-appctl -t ovn-controller debug/resume"),
            restart_controller("Otherwise, if it is not merely busy, restart the ovnkube-node pod, which runs it."),
        ),
        hop=Place.OVN,
    ),
    Reason.OVNControllerDisconnected: Runbook(
        "ovn-controller has no connection to the southbound database.",
        "Installed flows keep working, but new pods, services and policies do not take effect on this node.",
        (
            Step("See which database it is told to use.", "ovs-vsctl get Open_vSwitch . external_ids:ovn-remote"),
            _CONTROLLER_LOG,
        ),
        (
            Step("If the database is remote, check the path to port 9642, the certificates and this node's clock."),
            restart_ovnkube("If it is local (unix:), restart the ovnkube-node pod, which runs it."),
        ),
        hop=Place.OVN,
    ),
    Reason.ChassisIDMismatch: Runbook(
        "Open vSwitch's system-id differs from the chassis id on the Node, as after a reinstall or a lost conf.db.",
        "OVN binds this node's ports to a chassis that no longer exists, so new pods and tunnels fail.",
        (Step("Confirm the id.", "ovs-vsctl get Open_vSwitch . external_ids:system-id"),),
        (
            restart_ovnkube("Restart ovnkube-node, which publishes the id at start."),
            Step("If the annotation is refused as immutable, drain and delete the Node, then reboot it (untested)."),
        ),
        hop=Place.OVN,
    ),
    Reason.DuplicateChassisID: Runbook(
        "Two Nodes have one chassis id, usually from a cloned disk. Only `fleet` and `inspect` can see this.",
        "OVN takes the two for one machine, and traffic for either's pods goes astray.",
        (Step("Compare the id on each of them.", "ovs-vsctl get Open_vSwitch . external_ids:system-id"),),
        (
            Step(
                "Drain and delete the newer Node, remove /etc/openvswitch/system-id.conf and conf.db on it, and "
                "reboot it (untested).",
                disruptive=True,
            ),
        ),
        hop=None,
    ),
    Reason.DuplicateInterfaceID: Runbook(
        "Two OVS interfaces carry the same iface-id. One is usually left over from an earlier sandbox.",
        "ovn-controller binds only one of them, so that pod may get no traffic.",
        (
            Step(
                "List them, with the sandbox of each.",
                "ovs-vsctl --columns=name,external_ids find Interface external_ids:iface-id={iface_id}",
            ),
        ),
        (
            Step(
                "Delete the one whose sandbox is gone.", "ovs-vsctl del-port br-int {stale_interface}", disruptive=True
            ),
        ),
        hop=None,
    ),
}
