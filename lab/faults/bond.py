"""An uplink that is a bond of two links."""

from contextlib import ExitStack

from lab.faults.fault import IN_THE_GUEST, Fault
from lab.node import Node
from lab.node.gateway import BRIDGE, UPLINK

BOND, SPARE = "bond0", "eth1"
_FAR_END = "eth1-switch"


def bond_uplink(node: Node, undo: ExitStack) -> None:
    """The second member is a backup that leads nowhere."""
    undo.callback(node.ovs.vsctl, ["--if-exists", "del-port", BOND], ["--may-exist", "add-port", BRIDGE, UPLINK])
    node.ovs.vsctl(["del-port", UPLINK])
    node.ip(f"link add {BOND} type bond mode active-backup miimon 100", f"link add {SPARE} type veth peer {_FAR_END}")
    undo.callback(node.ip, f"link delete {BOND}", f"link delete {SPARE}", f"link set {UPLINK} up")
    node.ip(
        *(f"link set {link} addrgenmode none" for link in (BOND, _FAR_END)),
        f"link set {UPLINK} down",
        *(f"link set {member} master {BOND}" for member in (UPLINK, SPARE)),
        *(f"link set {link} up" for link in (_FAR_END, BOND)),
    )
    node.ovs.vsctl(["add-port", BRIDGE, BOND])


def lose_member(node: Node, undo: ExitStack) -> None:
    if not node.path(f"/sys/class/net/{BOND}").exists():
        bond_uplink(node, undo)
    undo.callback(node.ip, f"link set {_FAR_END} up")
    node.ip(f"link set {_FAR_END} down")


FAULTS = {
    "uplink-bonded": Fault("The uplink is a bond", None, bond_uplink, IN_THE_GUEST, has_own_test=True),
    "bond-member-lost": Fault(
        "One of a bond's two members loses its link", "UplinkDegraded", lose_member, IN_THE_GUEST
    ),
}
