"""The gateway bridge and its uplink."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks.runbook import Place, Runbook, Step, restart_ovnkube

_CUT_OFF = "The node and its pods cannot reach services or anything beyond the node."
_SHOW_BRIDGE = Step("Confirm the bridge's state and addresses.", "ip addr show {bridge}")
_REBUILD = (
    Step(
        "See why its set-up failed. Which of these units builds it depends on the installation.",
        "journalctl -b -u ovs-configuration -u nmstate-configuration -u nmstate -u microshift-ovs-init"
        " -n 50 --no-pager",
        only="openshift",
    ),
    Step("Reboot, which builds the bridge again (untested).", "systemctl reboot", disruptive=True, only="openshift"),
    restart_ovnkube("Restart ovnkube-node, which builds the bridge (untested).")._replace(only="upstream"),
)

RUNBOOKS = {
    Reason.GatewayBridgeMissing: Runbook(
        "The OVS bridge that joins OVN to the physical network (br-ex, or breth0 upstream) does not exist.",
        _CUT_OFF,
        (Step("Confirm which bridges there are.", "ovs-vsctl list-br"),),
        _REBUILD,
        hop=Place.BRIDGE,
    ),
    Reason.GatewayBridgeDown: Runbook(
        "The gateway bridge's own interface is down, which also took its routes away.",
        _CUT_OFF,
        (_SHOW_BRIDGE,),
        (
            Step("Bring it up.", "ip link set {bridge} up"),
            restart_ovnkube("Once the default route is back, restart ovnkube-node to restore the others."),
        ),
        hop=Place.BRIDGE,
    ),
    Reason.UplinkDetached: Runbook(
        "The gateway bridge has no working physical port, often after NetworkManager activated another profile.",
        _CUT_OFF,
        (Step("Confirm the bridge's ports.", "ovs-vsctl list-ports {bridge}"),),
        (
            Step(
                "Put the uplink back. If /etc/nmstate/openshift/applied exists, NMState built the bridge: bring up "
                "the uplink's own profile instead (untested).",
                "nmcli connection up ovs-if-phys0",
                disruptive=True,
                only="openshift",
            ),
            Step(
                "Put the uplink back.",
                "ovs-vsctl --may-exist add-port {bridge} {uplink}",
                disruptive=True,
                only="upstream",
            ),
            restart_ovnkube(
                "ovnkube then exits and starts again, to write the flows for the uplink's new port number. "
                "If it does not, restart it."
            ),
        ),
        hop=Place.BRIDGE,
    ),
    Reason.UplinkDown: Runbook(
        "The gateway bridge's physical port is down, or has no carrier.",
        _CUT_OFF,
        (Step("Confirm its state.", "ip link show {uplink}"),),
        (
            Step(
                "Bring it up. With NO-CARRIER, look at the cable, switch port or hypervisor.", "ip link set {uplink} up"
            ),
        ),
        hop=Place.BRIDGE,
    ),
    Reason.UplinkHoldsAddress: Runbook(
        "The node's address is on the physical port, though that is in the gateway bridge.",
        "The kernel sends past the bridge while replies come in through it, so connections fail or flap.",
        (Step("Confirm who holds the address.", "ip -br addr show"),),
        (
            Step(
                "Find the profile that set it, and turn its autoconnect off.", "nmcli connection show", only="openshift"
            ),
            Step(
                "Once the bridge has it, take it off the port.", "ip addr del {address} dev {uplink}", disruptive=True
            ),
        ),
        hop=Place.BRIDGE,
    ),
    Reason.GatewayMACMismatch: Runbook(
        "The gateway bridge's MAC differs from the one in the Node's l3-gateway-config, as after a bond failover.",
        "The bridge's flows and OVN's gateway router match on the old MAC, so service and egress traffic is lost.",
        (_SHOW_BRIDGE,),
        (
            restart_ovnkube(
                "ovnkube follows a new MAC by itself, except with a DPU and in releases from before December 2023. "
                "If the mismatch lasts over a minute, restart it."
            ),
        ),
        hop=Place.BRIDGE,
    ),
    Reason.MasqueradeAddressMissing: Runbook(
        "The gateway bridge has lost the link-local address that the host uses towards services, or it is dadfailed.",
        "The service route goes with it, and the host may not reach services.",
        (_SHOW_BRIDGE,),
        (
            Step(
                "If it is marked dadfailed, remove it first, since ovnkube-node adds only an address that is absent.",
                "ip -6 address flush dev {bridge} dadfailed",
            ),
            restart_ovnkube("If it is not back within two minutes, restart ovnkube-node, which adds it."),
        ),
        hop=Place.BRIDGE,
    ),
}
