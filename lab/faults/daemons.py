"""The daemons of OVS and OVN."""

import resource
import signal
from contextlib import ExitStack

import psutil

from lab.faults.fault import API, ROUTER, VIP, Fault
from lab.node import Node
from lab.node.ovs import DATABASE_LOG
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


def freeze_controller(node: Node, undo: ExitStack) -> None:
    node.ovn.controller.freeze()
    undo.callback(node.ovn.controller.thaw)


def crash_ovsdb(node: Node, undo: ExitStack) -> None:
    """Under OVS's own monitor process, which logs the crash and starts the server again."""
    database = node.ovs.database
    database.stop()
    undo.callback(database.start)
    monitor = node.popen(*database.command, "--monitor")
    undo.callback(monitor.wait)
    wait_until(database.ready, "ovsdb-server to start")
    undo.callback(node.run, "ovs-appctl", "-t", "ovsdb-server", "exit")
    (server,) = psutil.Process(monitor.pid).children()
    server.rlimit(resource.RLIMIT_CORE, (0, 0))
    server.send_signal(signal.SIGSEGV)
    wait_until(lambda: ", restarting" in node.path(DATABASE_LOG).read_text(), "the monitor to log the crash")
    wait_until(database.ready, "ovsdb-server to start again")
    node.wait_until_healthy()


FAULTS = {
    "vswitchd-killed": Fault("ovs-vswitchd is killed", "OVSDown", kill_vswitchd, symptoms=(ROUTER, VIP, API)),
    "vswitchd-frozen": Fault("ovs-vswitchd is frozen", "OVSStalled", freeze_vswitchd, symptoms=(ROUTER, VIP, API)),
    "ovsdb-killed": Fault("ovsdb-server is killed", "OVSDown", kill_ovsdb),
    "ovsdb-crashed": Fault("ovsdb-server crashes, and is started again", "OVSCrashed", crash_ovsdb),
    "ovn-controller-killed": Fault("ovn-controller is killed", "OVNControllerDown", kill_controller),
    "ovn-controller-frozen": Fault("ovn-controller is frozen", "OVNControllerStalled", freeze_controller),
}
