"""The daemons of OVS and OVN."""

from contextlib import ExitStack

from lab.node import Node
from lab.waiting import wait_until


def kill_vswitchd(node: Node, undo: ExitStack) -> None:
    node.ovs.vswitchd.kill()
    undo.callback(node.restart_vswitchd)


def freeze_vswitchd(node: Node, undo: ExitStack) -> None:
    node.ovs.vswitchd.freeze()
    undo.callback(node.ovs.vswitchd.thaw)


def kill_ovsdb(node: Node, undo: ExitStack) -> None:
    node.ovs.database.kill()
    undo.callback(node.ovs.database.start)


def kill_controller(node: Node, undo: ExitStack) -> None:
    node.ovn.controller.kill()
    undo.callback(node.ovn.controller.start)


def disconnect_controller(node: Node, undo: ExitStack) -> None:
    """It is sent to a port where nothing listens. The database itself stays up."""

    def point_at(remote: str) -> None:
        node.ovs.vsctl(["set", "Open_vSwitch", ".", f'external_ids:ovn-remote="{remote}"'])

    undo.callback(point_at, node.ovn.remote)
    point_at("tcp:127.0.0.1:9643")
    wait_until(lambda: not node.ovn.controller_is_connected(), "ovn-controller to lose its connection")
