"""Open vSwitch's ports, tunnels and database. OVS itself writes the warnings."""

import os
import socket
import struct
from contextlib import ExitStack

from lab.addresses import GENEVE_PORT, Address
from lab.faults.fault import Fault
from lab.faults.provoking import keep_provoking, until_logged
from lab.node import Node, health, ovs
from lab.node.ovs import DATABASE_LOG, VSWITCHD_LOG

_ETHERNET_IN_GENEVE = 0x6558
# The kernel refuses a size below what is in use, and others write meanwhile.
_SPARE_BLOCKS = 256


def peer_address(node: Node) -> Address:
    return node.plan.families[0].machines[99]


def add_peer(node: Node, undo: ExitStack) -> None:
    """Register another chassis, to which ovn-controller makes a tunnel. No machine stands behind it."""
    undo.callback(node.ovn.wait_for_flows)
    # One chassis without these features would put the whole cluster on older flows.
    features = node.run("ovn-sbctl", "get", "Chassis", node.plan.chassis_id, "other_config").stdout.strip()
    addition = ["--may-exist", "chassis-add", "peer", "geneve", peer_address(node)]
    ovs.transact(node, ["ovn-sbctl"], [addition, ["set", "Chassis", "peer", f"other_config={features}"]])
    undo.callback(node.run, "ovn-sbctl", "--if-exists", "chassis-del", "peer")
    node.ovs.vsctl(["wait-until", "Interface", "ovn-peer-0", "ofport>0"])


def duplicate_tunnel(node: Node, undo: ExitStack) -> None:
    add_peer(node, undo)
    settings = ["type=geneve", "options:key=flow", "options:csum=true", f'options:remote_ip="{peer_address(node)}"']
    if node.plan.options.tunnels:
        settings.append(f'options:local_ip="{node.plan.address}"')
    node.ovs.vsctl(["add-port", "br-int", "ovn-twin-0"], ["set", "Interface", "ovn-twin-0", *settings])
    undo.callback(node.ovs.vsctl, ["del-port", "ovn-twin-0"])


def send_stray_geneve(node: Node, undo: ExitStack) -> None:
    """The control plane's machine, which is no chassis, sends tunnel packets."""
    add_peer(node, undo)
    address = node.plan.address
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    sender = undo.enter_context(node.control_plane.call(lambda: socket.socket(family, socket.SOCK_DGRAM)))
    packet = struct.pack("!HHI", 0, _ETHERNET_IN_GENEVE, 1 << 8) + bytes(60)
    keep_provoking(undo, lambda: sender.sendto(packet, (str(address), GENEVE_PORT)))


def lower_flow_limit(node: Node, undo: ExitStack) -> None:
    node.ovs.vsctl(["set", "Open_vSwitch", ".", "other_config:flow-limit=1"])
    undo.callback(node.ovs.vsctl, ["remove", "Open_vSwitch", ".", "other_config", "flow-limit"])
    vip = node.plan.families[0].vip
    until_logged(node.path(VSWITCHD_LOG), "reached the dynamic limit", lambda: health.answers_tcp(node, vip, 443))


def fill_database_disk(node: Node, undo: ExitStack) -> None:
    """Shrinks the node's own /var/lib, a tmpfs, to a little more than it holds, and fills the rest."""
    usage = os.statvfs(node.path("/var/lib"))
    node.run("mount", "-n", "-o", f"remount,nr_blocks={usage.f_blocks - usage.f_bfree + _SPARE_BLOCKS}", "/var/lib")
    undo.callback(node.ovs.vsctl, ["remove", "Open_vSwitch", ".", "external_ids", "filler"])
    undo.callback(node.run, "mount", "-n", "-o", f"remount,nr_blocks={usage.f_blocks}", "/var/lib")
    undo.callback(node.path("/var/lib/filler").unlink)
    node.run(
        "dd", "if=/dev/zero", "of=/var/lib/filler", f"bs={usage.f_bsize}", f"count={2 * _SPARE_BLOCKS}", check=False
    )
    write = ("ovs-vsctl", "--no-wait", "set", "Open_vSwitch", ".", f"external_ids:filler={'x' * 2 * usage.f_bsize}")
    until_logged(node.path(DATABASE_LOG), "write failed", lambda: node.run(*write, check=False))


FAULTS = {
    "ovsdb-disk-full": Fault("The disk of OVS's database is full", "OVSDatabaseWriteFailed", fill_database_disk),
    "tunnel-duplicated": Fault("Two tunnels lead to one address", "OVSPortFailed", duplicate_tunnel),
    "stray-geneve": Fault("Tunnel packets come from an unknown address", "OVSTunnelTrafficDropped", send_stray_geneve),
    "flow-limit": Fault("The datapath has no room for more flows", "OVSOverloaded", lower_flow_limit),
}
