"""What ovn-controller is told, and what it can reach. It writes the warnings itself."""

import uuid
from contextlib import ExitStack

from lab.faults import switch
from lab.faults.fault import VIP, WITH_PEERS, Fault
from lab.faults.provoking import keep_provoking
from lab.node import Node
from lab.waiting import wait_until


def disconnect(node: Node, undo: ExitStack) -> None:
    """It is sent to a port where nothing listens. The database itself stays up."""
    _configure(node, undo, "ovn-remote", "tcp:127.0.0.1:9643")
    wait_until(lambda: not node.ovn.controller_is_connected(), "ovn-controller to lose its connection")


def cut_openflow(node: Node, undo: ExitStack) -> None:
    management = node.path("/run/openvswitch/br-int.mgmt")
    # It backs off for up to 8 s, and has three connections.
    undo.callback(wait_until, lambda: _openflow_connections(node) >= 3, "ovn-controller to reach br-int")
    undo.callback(management.rename(management.with_suffix(".moved")).rename, management)
    node.run("ovs-appctl", "bridge/reconnect", "br-int")


def remove_tunnel_address(node: Node, undo: ExitStack) -> None:
    _configure(node, undo, "ovn-encap-ip", None)


def take_peers_tunnel_address(node: Node, undo: ExitStack) -> None:
    """As when a new machine gets the address of one that was deleted, whose chassis is left."""
    switch.add_peer(node, undo)
    node.ip(f"address add {switch.peer_address(node)} dev lo")
    undo.callback(node.ip, f"address delete {switch.peer_address(node)} dev lo")
    _configure(node, undo, "ovn-encap-ip", str(switch.peer_address(node)))


def use_foreign_tunnel_address(node: Node, undo: ExitStack) -> None:
    """As when the node got a new address, and OVS kept the old."""
    _configure(node, undo, "ovn-encap-ip", str(node.plan.families[0].machines[98]))


def change_chassis_id(node: Node, undo: ExitStack) -> None:
    _configure(node, undo, "system-id", str(uuid.uuid4()))


def remove_bridge_mapping(node: Node, undo: ExitStack) -> None:
    """A young ovn-controller deletes no patch port, in case it has not heard of everything yet."""
    node.run("ovn-appctl", "-t", "ovn-controller", "debug/ignore-startup-delay")
    _configure(node, undo, "ovn-bridge-mappings", None)


def mismatch_versions(node: Node, undo: ExitStack) -> None:
    """ovn-northd writes its true version again when it is back."""
    node.ovn.northd.stop()
    undo.callback(node.ovn.northd.start)
    node.run("ovn-sbctl", "set", "SB_Global", ".", "options:northd_internal_version=99.03.0-20.99.0-99.9")
    _configure(node, undo, "ovn-match-northd-version", "true")


def add_unparsable_policy(node: Node, undo: ExitStack) -> None:
    rule = [node.name, "to-lport", 1001, "ip4.src == $deleted_address_set"]
    node.ovn.nbctl(["acl-add", *rule, "drop"])
    undo.callback(node.ovn.nbctl, ["acl-del", *rule])
    keep_provoking(undo, lambda: node.run("ovn-appctl", "-t", "ovn-controller", "recompute"))


def _openflow_connections(node: Node) -> int:
    return node.controller_log.path.read_text().rpartition("br-int.mgmt: connection closed")[2].count("mgmt: connected")


def _configure(node: Node, undo: ExitStack, key: str, value: str | None) -> None:
    def write(quoted: str | None) -> None:
        removal = ["remove", "Open_vSwitch", ".", "external_ids", key]
        node.ovs.vsctl(["set", "Open_vSwitch", ".", f"external_ids:{key}={quoted}"] if quoted else removal)

    earlier = node.run("ovs-vsctl", "--if-exists", "get", "Open_vSwitch", ".", f"external_ids:{key}").stdout.strip()
    undo.callback(write, earlier)
    write(value and f'"{value}"')


FAULTS = {
    "ovn-controller-disconnected": Fault(
        "ovn-controller cannot reach the southbound database", "OVNControllerDisconnected", disconnect
    ),
    "openflow-cut": Fault("ovn-controller cannot reach br-int", "OVNOpenFlowDisconnected", cut_openflow),
    "encap-ip-missing": Fault("OVS loses its tunnel address", "OVNControllerUnconfigured", remove_tunnel_address),
    "encap-ip-taken": Fault(
        "OVS gets another chassis's tunnel address", "OVNChassisConflict", take_peers_tunnel_address
    ),
    "encap-ip-wrong": Fault(
        "OVS gets a tunnel address that no machine has",
        "EncapAddressWrong",
        use_foreign_tunnel_address,
        WITH_PEERS,
        symptoms=("TunnelsUnreachable",),
    ),
    "version-mismatch": Fault(
        "ovn-northd is stopped, and was of another release", "OVNVersionMismatch", mismatch_versions, has_own_test=True
    ),
    "bridge-mapping-missing": Fault(
        "physnet is mapped to no bridge", "OVNBridgeMappingMissing", remove_bridge_mapping, symptoms=(VIP,)
    ),
    "policy-unparsable": Fault("A policy names an address set that is gone", "OVSFlowRejected", add_unparsable_policy),
    "chassis-id-mismatch": Fault(
        "OVS gets a new system-id", "ChassisIDMismatch", change_chassis_id, symptoms=("OVNChassisConflict",)
    ),
}
